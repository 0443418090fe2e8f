"""Sets up a Python for each platform in a folder of its own. Nothing outside that folder changes."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
VERSION = "3.11"


def _need(**programs):
    if missing := [source for program, source in programs.items() if not shutil.which(program)]:
        sys.exit(f"this needs {' and '.join(missing)}")


def _run(*command, **options):
    subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL, **options)


def _install_wheels(target, *platforms):
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    _run(
        sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--only-binary=:all:", *wanted,
        "--python-version", VERSION, *(f"--platform={name}" for name in platforms), "--target", target,
    )  # fmt: skip


def _write_launcher(folder, variables, *command):
    """It is written last, so a set-up that broke off is done again."""
    exports = "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in variables.items())
    (folder / "python").write_text(f'#!/bin/sh\n{exports}exec {shlex.join(map(str, command))} "$@"\n')
    (folder / "python").chmod(0o755)


def windows(folder):
    """conda-forge's Python for Windows, with the wheels that pip would install there."""
    _need(wine="Debian's wine and wine64", micromamba="micromamba")
    home = folder / "home"
    _run(
        "micromamba", "create", "--quiet", "--yes", "--platform", "win-64", "--prefix", home,
        "--channel", "conda-forge", f"python={VERSION}",
    )  # fmt: skip
    _install_wheels(home / "Lib/site-packages", "win_amd64")
    variables = {
        "WINEPREFIX": folder / "wine",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",  # Microsoft's C library, and no browser or .NET.
        "WINEPATH": f"Z:{home / 'Library/bin'}",
        "PYTHONPATH": f"Z:{ROOT}",
        "NUMBA_CACHE_DIR": f"Z:{folder / 'compiled'}",
    }
    _run("wine", "wineboot", "--init", env=os.environ | variables)
    _run("wine", "winecfg", "-v", "win10", env=os.environ | variables)
    _write_launcher(folder, variables, "wine", home / "python.exe")


def arm(folder):
    """Debian's Python for arm64, unpacked and not installed, on a Raspberry Pi 4's processor."""
    _need(**{"qemu-aarch64-static": "Debian's qemu-user-static", "apt-get": "Debian 12"})
    root, apt = folder / "root", folder / "apt"
    for part in ("lists/partial", "archives/partial"):
        (apt / part).mkdir(parents=True, exist_ok=True)
    settings = (
        "APT::Architecture=arm64", "APT::Architectures=arm64", "Debug::NoLocking=true", f"Dir::State={apt}",
        f"Dir::Cache={apt}", "Dir::State::status=/dev/null",
    )  # fmt: skip
    apt_get = "apt-get", "-qq", *(f"-o{setting}" for setting in settings)
    _run(*apt_get, "update")
    _run(*apt_get, "install", "--download-only", "--no-install-recommends", f"python{VERSION}", "libstdc++6")
    for package in (apt / "archives").glob("*.deb"):
        _run("dpkg-deb", "--extract", package, root)
    _install_wheels(folder / "wheels", *(f"manylinux{libc}_aarch64" for libc in ("2014", "_2_27", "_2_28")))
    variables = {
        "PYTHONHOME": root / "usr",
        "PYTHONPATH": f"{ROOT}:{folder / 'wheels'}",
        "NUMBA_CACHE_DIR": folder / "compiled",
    }
    emulator = "qemu-aarch64-static", "-cpu", "cortex-a72", "-L", root, "-0", folder / "python"
    _write_launcher(folder, variables, *emulator, root / f"usr/bin/python{VERSION}")


PLATFORMS = {"windows": windows, "arm": arm}


def python_for(platform):
    """A script that runs that platform's Python on this clone. Its child processes run there too."""
    folder = ROOT / ".venv-platforms" / platform
    if not (folder / "python").exists():
        print(f"{platform}: setting up {folder}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        PLATFORMS[platform](folder)
    return folder / "python"
