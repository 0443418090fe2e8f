"""The plant's own names and units, for axes and tables."""

from controller.display.names import given_names
from protocol.spec import Spec


def signal_label(spec: Spec, index: int, form: str = "{}", unit: bool = True) -> str:
    """Of a state's dimension, or past those of a drive."""
    name = form.format(given_names(spec)[index])
    return f"{name}, {spec.units[index]}" if unit and any(spec.units[index : index + 1]) else name


def time_axis(timed: bool) -> str:
    return "time, s" if timed else "steps"
