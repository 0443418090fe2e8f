"""Both parsers survive what the fuzzers found, and seeded random and damaged input.

Each line of data/fuzzed_*.hex is one input that reached new code under libFuzzer or atheris.
"""

import random
import subprocess
from pathlib import Path

from tests.firmware_stub.c_plant import compile_with_library
from tests.protocol.fuzz_protocol import one_input


def inputs(corpus, count):
    found = [
        bytes.fromhex(line) for line in (Path(__file__).parents[1] / "data" / corpus).read_text().split()
    ]
    assert len(found) > 20
    draw, made = random.Random(0), []
    for _ in range(count):
        damaged = bytearray(draw.choice(found) + draw.choice(found))
        for _ in range(draw.randrange(4)):
            at = draw.randrange(len(damaged))
            damaged[at : at + draw.randrange(2)] = draw.randbytes(draw.randint(1, 2))
        made += [bytes(damaged), draw.randbytes(draw.randrange(200))]
    return found + made


def test_the_c_library_under_the_address_and_undefined_behaviour_sanitizers(tmp_path):
    flags = "-O1", "-DREPLAY", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    program, cases = compile_with_library("fuzz.c", tmp_path / "replay", *flags), inputs("fuzzed_c.hex", 3500)
    cases += [
        case[:1] + bytes([160 + i % 96]) + case[2:] for i, case in enumerate(cases[::2])
    ]  # With drives.
    stream = b"".join(len(case).to_bytes(2, "little") + case for case in cases)
    done = subprocess.run(program, input=stream, capture_output=True)
    assert (done.stderr.decode(), done.returncode, int(done.stdout or 0)) == ("", 0, len(cases))


def test_the_python_decoder_deframer_and_sessions():
    for case in inputs("fuzzed_python.hex", 2000):
        one_input(case)  # It holds the assertions.
