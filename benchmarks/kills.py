"""Kill a saving controller at random moments, and see how old its checkpoint is each time.

python -m benchmarks.kills [KILLS]
"""

import os
import random
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from controller.metrics.telemetry import Subscriber
from controller.storage.checkpoint import Checkpoint
from tests.helpers import Background, children_of, free_address, plant_on

SAVE_EVERY = 0.1


def kills(count: int, folder: Path, *flags: str) -> Iterator[float]:
    """Yields the checkpoint's age at each kill, in seconds. Raises if it won't open, or has lost ground."""
    rng, path, before = random.Random(0), folder / "saved", 0
    with plant_on("zeromq", folder, "puddle-world", "--rate", 500) as link:
        for _ in range(count):
            viewer = Subscriber(address := free_address())
            words = ("--checkpoint", path, "--save-every", f"{SAVE_EVERY}s", "--telemetry", address)
            with Background("controller", "run", "--link", link, *words, *flags) as run:
                run.wait_for("telemetry at")
                while not (message := viewer.receive(0.1)) or message[1].get("ticks", 0) < 100:
                    assert run.process.poll() is None, run.said
                time.sleep(rng.uniform(0, 3 * SAVE_EVERY))
                seen = Checkpoint.read(path).history.ticks
                time.sleep(rng.uniform(0, SAVE_EVERY))
                for pid in (*children_of(run.process.pid), run.process.pid):  # The writer dies first.
                    os.kill(pid, signal.SIGKILL)
                killed_at = time.time()
                run.finish(-signal.SIGKILL)
            viewer.close()
            saved = Checkpoint.read(path)
            saved.build()
            assert saved.history.ticks >= seen >= before
            before = saved.history.ticks
            yield killed_at - path.stat().st_mtime


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        ages = list(kills(int(sys.argv[1]) if sys.argv[1:] else 100, Path(folder)))
    print(f"{len(ages)} kills, saving every {SAVE_EVERY} s: all opened; the oldest was {max(ages):.3f} s old")
    return max(ages) >= 2 * SAVE_EVERY  # By then a second save would have been lost.


if __name__ == "__main__":
    sys.exit(main())
