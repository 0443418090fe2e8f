"""The compilers and emulators that each board needs."""

import os
import shutil
import subprocess
from pathlib import Path

from firmware_stub.tidying import die_with_parent
from protocol.errors import TickwiseError

ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")

# By board: each Debian package, and a program or file that it installs.
_NEEDS: dict[str, dict[str, str | Path]] = {
    "uno": {
        "gcc": "cc",
        "libc6-dev": Path("/usr/include/stdio.h"),
        "gcc-avr": "avr-gcc",
        "avr-libc": Path("/usr/lib/avr/include/avr/io.h"),
        "arduino-core-avr": ARDUINO,
        "libsimavr-dev": Path("/usr/include/simavr/sim_avr.h"),
        "libelf-dev": Path("/usr/include/libelf.h"),
    },
    "cortex-m": {"gcc-arm-none-eabi": "arm-none-eabi-gcc", "qemu-system-arm": "qemu-system-arm"},
    "host": {"gcc": "cc"},
    "micropython": {"micropython": "micropython"},
    "sketch": {"arduino-builder": "arduino-builder"},
}
BOARDS = "uno", "cortex-m", "host", "micropython"


def missing_tools(board: str) -> str | None:
    """What to install before this board can be built and run, if anything."""
    needs = _NEEDS[board].items()
    packages = [
        name for name, sign in needs if not (sign.exists() if isinstance(sign, Path) else shutil.which(sign))
    ]
    if not packages:
        return None
    advice = (
        f"{board} needs tools that are missing. On Debian or Ubuntu: sudo apt install {' '.join(packages)}"
    )
    return advice + " (Debian 12 has none, but conda-forge does)" * (board == "micropython")


def require_tools(*boards: str) -> None:
    if advice := [words for board in boards if (words := missing_tools(board))]:
        raise TickwiseError("\n".join(advice))


def run_tool(*command: str | Path, folder: Path) -> str:
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"TMPDIR": str(folder)}, preexec_fn=die_with_parent,
        capture_output=True, text=True, errors="replace",
    )  # fmt: skip
    if done.returncode:
        raise TickwiseError(f"{command[0]} failed:\n{(done.stderr.strip() or done.stdout.strip())}")
    return done.stdout


def flash_and_ram(size_tool: str, image: Path) -> tuple[int, int]:
    """In bytes, without the stack."""
    text, data, bss = map(int, run_tool(size_tool, image, folder=image.parent).splitlines()[1].split()[:3])
    return text + data, data + bss
