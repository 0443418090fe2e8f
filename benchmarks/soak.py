"""A long run with every fault on, watching the memory of all three processes.

python -m benchmarks.soak [TICKS]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from controller import load_learner
from tests.helpers import Background, children_of, free_address, resident_mb

FAULTS = ("--loss", "2%", "--corrupt", "2%", "--delay", "100us", "--jitter", "200us", "--noise", "0.5%")
SETTLING_SECONDS, ALLOWED_MB = 60, 1.0


def main() -> int:
    ticks = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "saved")
        files = ("--checkpoint", saved, "--record", Path(folder, "ticks"), "--telemetry", free_address())
        words = (
            "demo",
            "mountain-car",
            "--serial",
            "--rate",
            60_000,
            "--steps",
            ticks,
            "--json",
            *files,
            *FAULTS,
        )
        with Background("controller", *words).wait_for("telemetry at") as run:
            time.sleep(SETTLING_SECONDS)
            plant, worker = children_of(run.process.pid)
            processes, samples = {"controller": run.process.pid, "worker": worker, "plant": plant}, []
            # The closing summary lists every episode, so sampling ends just before the run does.
            while int(run.said.rsplit(" s, ", 1)[1].split()[0].replace(",", "")) < ticks - 200_000:
                assert run.process.poll() is None, run.said[-2000:]
                samples.append([resident_mb(pid) for pid in processes.values()])
                time.sleep(1)
            summary = json.loads(run.finish())
        load_learner(saved)  # It refuses arrays with a number that is not sound.
        finite = np.isfinite(summary["maps"]["value"] + summary["maps"]["deviation"]).all()
    growth = np.max(samples, axis=0) - samples[0]
    print(
        {
            key: summary[key]
            for key in ("learner", "ticks", "seconds", "rejected", "lost", "shed", "reconnects")
        }
    )
    print(f"{len(summary['episodes']):,} episodes; every value finite: {finite}")
    print("growth in MB:", ", ".join(f"{name} {mb:.2f}" for name, mb in zip(processes, growth, strict=True)))
    return not (finite and growth.sum() <= ALLOWED_MB)


if __name__ == "__main__":
    sys.exit(main())
