"""Builds a user's own sketch for the Uno, with the Arduino IDE's builder."""

import codecs
import re
import shutil
from pathlib import Path

from firmware_stub.build import ALONE, LIBRARY, Image, uno_image
from firmware_stub.toolchain import ARDUINO, require_tools, run_tool
from protocol.errors import UsageError

_BUILDER = "/usr/share/arduino-builder"
_INCLUDES_A_POLICY = re.compile(rb'^\s*#\s*include\s*["<]policy\.h[">]', re.MULTILINE)


def main_file(sketch: Path) -> Path:
    """Of a sketch's folder, or of one of its files."""
    folder = (sketch.parent if sketch.is_file() else sketch).resolve()
    if not folder.is_dir():
        raise UsageError(f"there is no folder {sketch}")
    found = sorted(folder.glob("*.ino"))
    if (named := folder / f"{folder.name}.ino") in found:
        return named
    if len(found) != 1:
        raise UsageError(f"{sketch} is not a sketch: it has no {named.name}")
    return found[0]


def _source(file: Path) -> bytes:
    """Without the byte order mark that Windows editors add, which the builder would leave in mid-file."""
    return file.read_bytes().removeprefix(codecs.BOM_UTF8)


def calls_policy(sketch: Path) -> bool:
    """Whether the sketch includes the exported header itself, and so needs no other driver for it."""
    files = [
        file for file in main_file(sketch).parent.iterdir() if file.suffix in (".ino", ".cpp", ".c", ".h")
    ]
    return any(_INCLUDES_A_POLICY.search(_source(file)) for file in files)


def build_sketch(sketch: Path, folder: Path, policy: Path | None = None) -> Image:
    """Other libraries come from the core and from ~/Arduino/libraries."""
    main, folder = main_file(sketch), folder.resolve()
    require_tools("uno", "sketch")
    if folder.is_relative_to(main.parent):
        raise UsageError("the folder to build in must be outside the sketch's")
    library, output = folder / "tickwise-libraries" / LIBRARY.name, folder / "tickwise-sketch"
    copy = folder / "tickwise-source" / main.stem
    for made in (library, output, copy):
        shutil.rmtree(made, ignore_errors=True)
    output.mkdir(parents=True)
    shutil.copytree(LIBRARY, library, copy_function=shutil.copyfile)
    shutil.copytree(main.parent, copy, ignore=shutil.ignore_patterns(".*"), copy_function=shutil.copyfile)
    for file in copy.glob("*.ino"):
        file.write_bytes(_source(file))
    if policy:
        shutil.copyfile(policy, library / "src" / "policy.h")
        if not calls_policy(sketch):
            shutil.copyfile(ALONE, library / "src" / "tickwise.c")
            shutil.copyfile(ALONE.with_name("any_policy.h"), library / "src" / "any_policy.h")
    theirs = Path.home() / "Arduino" / "libraries"
    run_tool(
        "arduino-builder", "-compile", "-fqbn", "arduino:avr:uno", "-hardware", _BUILDER,
        "-hardware", ARDUINO.parents[1], "-tools", _BUILDER, "-libraries", library.parent,
        *(("-built-in-libraries", theirs) if theirs.is_dir() else ()),
        "-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__", "-build-path", output,
        copy / main.name, folder=folder,
    )  # fmt: skip
    return uno_image(output / f"{main.name}.elf", folder)
