"""One line of the check's report."""

from collections.abc import Sequence
from typing import NamedTuple

from protocol.spec import Spec

OK, WARN, FAIL, SKIPPED = "ok", "warn", "fail", "skipped"


class Finding(NamedTuple):
    name: str
    verdict: str
    seen: str
    cause: str | None = None
    """The likely cause and its cure, unless all is well."""


def judge(name: str, seen: str, *cases: tuple[object, str, str]) -> Finding:
    """The finding of the first case (condition, verdict, cause) that holds, or else that all is well."""
    for holds, verdict, cause in cases:
        if holds:
            return Finding(name, verdict, seen, cause)
    return Finding(name, OK, seen)


def label(spec: Spec, index: int) -> str:
    """What to call a dimension, or a drive if `index` is past the dimensions."""
    if spec.names and spec.names[index]:
        return spec.names[index]
    if index >= spec.dimensions:
        return f"drive {index - spec.dimensions}"
    return "the state" if spec.discrete else f"dimension {index}"


def quantile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)] if values else 0.0


def spread(values: Sequence[float]) -> dict[str, float] | None:
    return (
        {"p50": quantile(values, 0.5), "p99": quantile(values, 0.99), "max": max(values)} if values else None
    )


def describe_times(micros: Sequence[float]) -> str:
    return ", ".join(f"{key} {value / 1000:,.2f} ms" for key, value in (spread(micros) or {}).items())
