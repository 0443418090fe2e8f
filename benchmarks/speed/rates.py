"""Which tick rates hold, on mountain car over ZeroMQ."""

import numpy as np

from benchmarks.speed.links import SARSA, demo
from benchmarks.speed.peers.tickers import empty_ticker, rtgym_timeouts

ROUNDS, SECONDS = 3, 3


def measure(sheet):
    header = "Learner", "Hz", "tickwise missed", "and skipped", "An empty ticker missed", "rtgym timed out"
    sheet.table("Ticks that failed, %", *header)
    for words, rate, limit in ((SARSA, 1000, 0.5), (SARSA, 5000, 1), (SARSA, 10_000, 2), ((), 2000, 1)):
        rounds, ticks = [], rate * SECONDS
        for _ in range(ROUNDS):
            s = demo(*words, "--rate", rate, "--steps", ticks)
            ours = s["missed"] / s["ticks"], s["stalls"]["skipped_deadlines"] / s["ticks"]
            rounds.append((*ours, empty_ticker(ticks, rate), rtgym_timeouts(ticks // 2, rate)))
        sheet.row(s["learner"], rate, *(figures := 100 * np.median(rounds, axis=0)))
        sheet.target(f"{s['learner']} at {rate:,} Hz: % of ticks missed", figures[0], "under", limit)
