"""Builds the example plant for each board, in a folder of the caller's choosing."""

from dataclasses import dataclass
from pathlib import Path

from firmware_stub.toolchain import ARDUINO, flash_and_ram, require_tools, run_tool
from protocol.errors import UsageError
from protocol.links import DEFAULT_BAUD

LIBRARY = Path(__file__).parent / "Tickwise"
MICROPYTHON = Path(__file__).parent / "micropython"
ALONE = Path(__file__).parent / "boards" / "alone.c"
STRICT = ("-Wall", "-Wextra", "-Werror")
AVR = ("-mmcu=atmega328p", "-Os", "-ffunction-sections", "-fdata-sections")
CORTEX_M = ("-mcpu=cortex-m3", "-mthumb", "-Os", "-ffreestanding")

_BOARDS = Path(__file__).parent / "boards"
_EXAMPLE = LIBRARY / "examples" / "MountainCar"
_ROOTS = "tickwise_begin", "tickwise_poll", "tickwise_fault", "tickwise_clear_fault", "plant", "memory"
_CORE = ARDUINO / "cores" / "arduino"
_CORE_SOURCES = (
    "main.cpp", "abi.cpp", "HardwareSerial.cpp", "HardwareSerial0.cpp", "Print.cpp",
    "hooks.c", "wiring.c",
)  # fmt: skip
_ARDUINO_FLAGS = (
    *AVR, "-DF_CPU=16000000L", "-DARDUINO=10819", "-DARDUINO_AVR_UNO", "-DARDUINO_ARCH_AVR",
    "-DDECIMAL_DIG=__DECIMAL_DIG__", f"-I{_CORE}", f"-I{ARDUINO}/variants/standard", "-fno-exceptions",
)  # fmt: skip


@dataclass(frozen=True)
class Options:
    period_us: int = 10_000
    """0 for lockstep."""
    baud: int = DEFAULT_BAUD
    policy: Path | None = None
    """An exported header, which then drives the plant in place of a controller."""
    relay: bool = False
    """Whether the board runs only the policy, for a plant at the other end of its line."""


@dataclass(frozen=True)
class Image:
    command: tuple[str | Path, ...]
    """Runs it. It reads its serial port on standard input, and writes to that or to standard output."""
    sizes: dict[str, tuple[int, int]]
    """The bytes of flash and of RAM that its parts take."""


def build(board: str, folder: Path, options: Options = Options()) -> Image:  # noqa: B008
    require_tools(board)
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if options.policy:
        header = options.policy.read_bytes()
        if not (options.relay or (b"POLICY_DIMENSIONS (2)" in header and b"POLICY_ACTIONS (3)" in header)):
            raise UsageError(f"{options.policy} is not a policy for mountain car; name its plant with --task")
        (folder / "policy.h").write_bytes(header)
    return {"uno": _uno, "cortex-m": _cortex_m, "host": _host, "micropython": _micropython}[board](
        folder, options
    )


def _flags(options: Options) -> tuple[str, ...]:
    paths = ("-I.", f"-I{LIBRARY / 'src'}", f"-I{_EXAMPLE}")
    return *STRICT, *paths, f"-DPERIOD_US={options.period_us}UL", f"-DBAUD={options.baud}UL"


def _compile_c(options: Options) -> tuple[str | Path, ...]:
    driver = ALONE if options.policy else LIBRARY / "src" / "tickwise.c"
    sources = (_BOARDS / "relay.c",) if options.relay else (driver, _EXAMPLE / "mountain_car.c")
    return "-std=c99", "-pedantic", *_flags(options), *sources


def _host(folder: Path, options: Options) -> Image:
    run_tool("cc", "-O2", *_compile_c(options), _BOARDS / "host.c", "-o", "host", folder=folder)
    return Image((folder / "host",), {})


def _micropython(folder: Path, options: Options) -> Image:
    return Image(("micropython", MICROPYTHON / "mountain_car.py", str(options.period_us)), {})


def _cortex_m(folder: Path, options: Options) -> Image:
    image = folder / "cortex-m.elf"
    link = ("-nostdlib", "-T", str(_BOARDS / "cortex_m.ld"), "-lgcc", "-o", str(image))
    run_tool(
        "arm-none-eabi-gcc", *CORTEX_M, *_compile_c(options), _BOARDS / "cortex_m.c", *link, folder=folder
    )
    command = (
        "qemu-system-arm", "-M", "lm3s6965evb", "-display", "none", "-monitor", "none", "-nic", "none",
        "-chardev", "stdio,id=port,signal=off", "-serial", "chardev:port", "-kernel", image,
    )  # fmt: skip
    return Image(command, {"the whole image": flash_and_ram("arm-none-eabi-size", image)})


def _uno(folder: Path, options: Options) -> Image:
    image, ours, ino = folder / "uno.elf", _compile_c(options), str(_EXAMPLE / "MountainCar.ino")
    sketch = ("-std=gnu++11", *_flags(options), "-include", "Arduino.h", "-x", "c++", ino)
    core = [_CORE / name for name in _CORE_SOURCES]
    run_tool("avr-gcc", "-c", *AVR, *ours, folder=folder)
    run_tool("avr-gcc", "-c", *_ARDUINO_FLAGS, *sketch, "-o", "sketch.o", folder=folder)
    run_tool("avr-gcc", "-c", *_ARDUINO_FLAGS, "-w", "-std=gnu++11", *core, folder=folder)
    objects = [f"{source.stem}.o" for source in (*ours, *core) if isinstance(source, Path)]
    run_tool("avr-gcc", *AVR, "-Wl,--gc-sections", "sketch.o", *objects, "-lm", "-o", image, folder=folder)
    sizes = {} if options.policy else {"the library": _library_on_uno(folder, options)}
    return uno_image(image, folder, sizes)


def uno_image(elf: Path, folder: Path, sizes: dict[str, tuple[int, int]] | None = None) -> Image:
    emulator = folder / "uno_emulator"
    run_tool(
        "cc", "-O2", *STRICT, _BOARDS / "uno_emulator.c", "-lsimavr", "-lm", "-o", emulator, folder=folder
    )
    return Image((emulator, elf), (sizes or {}) | {"the whole image": flash_and_ram("avr-size", elf)})


def _library_on_uno(folder: Path, options: Options) -> tuple[int, int]:
    """All of it that a plant with no rig can link, the compiler's helpers, and mountain car's memory."""
    linked = folder / "footprint.o"
    parts = (
        str(_BOARDS / "footprint.c"),
        "tickwise.o",
        "-nostdlib",
        "-r",
        "-lgcc",
        "-Wl,--gc-sections",
        *(f"-Wl,-u,{name}" for name in _ROOTS),
    )
    run_tool("avr-gcc", *AVR, *_flags(options), *parts, "-o", linked, folder=folder)
    return flash_and_ram("avr-size", linked)
