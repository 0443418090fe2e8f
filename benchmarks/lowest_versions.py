"""Install the lowest declared version of every dependency in a fresh environment, and run tests there.

python -m benchmarks.lowest_versions [PYTEST ARGUMENT]...
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOOLS = ("hypothesis", "pytest", "pytest-timeout")
# Between them these use every dependency, and compile every learner.
SMOKE = (
    "tests/cli",
    "tests/learners/test_compiling.py",
    "tests/logs",
    "tests/metrics/test_telemetry.py",
    "tests/protocol/test_codec.py",
    "tests/protocol/test_keys.py",
    "tests/report",
    "tests/runtime/test_same_everywhere.py",
    "tests/sim_plant/test_own_plant.py",
    "tests/storage/test_stored_files.py",
)


def lowest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["gym"]
    return ["==".join(re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()) for requirement in declared]


def main(tests):
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, "Scripts" if os.name == "nt" else "bin", "python")
        print("installing", *lowest_versions(), flush=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", *lowest_versions(), *TOOLS]
        subprocess.run([*install, "--editable", ROOT], check=True)
        own_cache = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        return subprocess.run([python, "-m", "pytest", "-q", *tests], cwd=ROOT, env=own_cache).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SMOKE))
