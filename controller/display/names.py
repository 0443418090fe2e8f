"""What a plant's signals are called in telemetry and in commands."""

from collections.abc import Iterable

from protocol.spec import Spec

_RESERVED = ("reward", "timestamp", "topic")


def distinct(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """A name that is taken gains an underscore."""
    seen, own = set(taken), []
    for name in names:
        while name in seen:
            name += "_"
        seen.add(name)
        own.append(name)
    return own


def given_names(spec: Spec) -> list[str]:
    """Of each dimension and then each drive, or the action. Where the plant gives none, it is numbered."""
    states = ["state"] if spec.discrete else [f"state_{i}" for i in range(spec.dimensions)]
    usual = states + ([f"drive_{i}" for i in range(len(spec.drives))] or ["action"])
    return [name or other for name, other in zip(spec.names, usual, strict=False)] + usual[len(spec.names) :]


def signal_names(spec: Spec) -> list[str]:
    return distinct(given_names(spec), _RESERVED)


def state_names(spec: Spec) -> list[str]:
    return signal_names(spec)[: spec.dimensions]
