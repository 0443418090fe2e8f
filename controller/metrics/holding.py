"""Whether a run held its rate, and what rate would."""

import math
from typing import Any

from controller.metrics.histogram import percentiles

MOST_FAILED = 0.01
"""A rate is held if under this share of its deadlines are missed or skipped."""
_FEWEST_FAILED = 10  # Fewer may be one stall.
_MARGIN = 1.5  # A slower loop is a colder one, and its round trips take longer.


def failed_share(figures: dict[str, Any]) -> float:
    skipped: int = figures["stalls"]["skipped_deadlines"]
    return float((figures["missed"] + skipped) / max(figures["ticks"] + skipped, 1))


def rate_that_would_hold(figures: dict[str, Any]) -> float | None:
    """None if the run's own rate did. A period must cover a late tick and then a slow round trip."""
    share, rate = failed_share(figures), figures["rate_hz"]
    times = [figures["histograms"][name] for name in ("jitter", "round_trip")]
    if not (rate and all(times)) or share < MOST_FAILED or share * figures["ticks"] < _FEWEST_FAILED:
        return None
    slow = 100 * (1 - MOST_FAILED / 2)
    microseconds = sum(percentiles(bins["us"], bins["counts"], slow)[0] for bins in times)
    if (most := 1e6 / microseconds) > rate and figures["lost"]:  # Then it is the link that loses them.
        return None
    most = min(most, rate) / _MARGIN
    digit = 10 ** (math.floor(math.log10(most)) - 1)
    return float(f"{most // digit * digit:.2g}")
