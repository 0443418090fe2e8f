"""From LLVM's IR to machine code, in a process of its own, since llvmlite lets in one thread at a time."""

import json
import subprocess
import sys
from typing import Any

import llvmlite.binding as llvm

from controller.children import spawn
from protocol.errors import TickwiseError


def object_code(bitcode: bytes, machine: dict[str, Any]) -> bytes:
    """`machine` holds the options of a target machine."""
    with spawn(__name__, json.dumps(machine), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        code, complaint = process.communicate(bitcode)
    if process.returncode:
        cause = complaint.decode(errors="replace").strip()[-200:] or f"status {process.returncode}"
        raise TickwiseError(f"the compiler's second process failed: {cause}")
    return code


def main() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    options = json.loads(sys.argv[1])
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(**options)
    tuning = llvm.create_pipeline_tuning_options(options["opt"])
    tuning.loop_vectorization, tuning.slp_vectorization = True, False  # As numba has them.
    builder, module = llvm.create_pass_builder(machine, tuning), llvm.parse_bitcode(sys.stdin.buffer.read())
    builder.getModulePassManager().run(module, builder)
    sys.stdout.buffer.write(machine.emit_object(module))
