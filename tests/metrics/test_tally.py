import numpy as np
import pytest

from controller.metrics.curve import Outline
from controller.metrics.histogram import HISTOGRAM, Histogram
from controller.metrics.tally import Tally
from controller.runtime.journal import Journal
from protocol.messages import FIRST, TERMINATED, TRUNCATED, WATCHDOG
from protocol.spec import Spec
from tests.runtime.scripted import at, rows_in

SPEC = Spec("tally", 8, (0,), (1,))


def rows_for(readings):
    journal = Journal(SPEC, bytearray(Journal.bytes_for(SPEC, len(readings))))
    for reading in readings:
        journal.write(0.0, reading, 0)
    return rows_in(journal)


def test_percentiles_are_good_to_one_percent():
    times, histogram = np.random.default_rng(0).lognormal(4, 1.5, 50_000), Histogram(np.zeros((), HISTOGRAM))
    histogram.add(times)
    expected = {"p50": np.median(times), "p99": np.percentile(times, 99), "max": times.max()}
    assert histogram.figures() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("episodic", [True, False])
def test_the_figures_do_not_depend_on_batches_or_on_who_counted_and_the_outline_is_bounded(episodic):
    flags, rewards = {0: FIRST, 19: TERMINATED}, 10 ** np.random.default_rng(0).uniform(-9, 9, 40_000)
    rows = rows_for(
        [at(t, flags.get(t % 20 if episodic else t and 1, 0), reward=r) for t, r in enumerate(rewards)]
    )
    whole, pieces, outline = Tally(episodic, None), Tally(episodic, None), Outline()
    whole.add(rows)
    for start in range(0, 40_000, 250):
        before, pieces = pieces, Tally(episodic, None)
        pieces.take_over(before.totals, before.entries + b"torn")
        for entry in pieces.add(rows[start : start + 77]) + pieces.add(rows[start + 77 : start + 250]):
            outline.add(entry["return"])
    figures, stride = pieces.close(), outline.stride
    entries = figures["episodes"] or figures["windows"]
    assert figures == whole.close()
    assert (len(entries), entries[-1]["steps"], figures["cut"]) == (
        (2000, 19, 0) if episodic else (399, 100, 0)
    )
    assert len(outline.points()) <= 256
    assert outline.points()[3] == pytest.approx(
        np.mean([e["return"] for e in entries[3 * stride : 4 * stride]])
    )


def test_a_window_that_holds_a_watchdog_stop_or_a_restart_is_cut():
    flags = {0: FIRST, 150: TRUNCATED | WATCHDOG, 151: FIRST, 350: FIRST}
    (tally := Tally(False, None)).add(rows_for([at(tick, flags.get(tick, 0)) for tick in range(510)]))
    assert ["cut" in window for window in tally.close()["windows"]] == [False, True, False, True, False]
