"""A C header under construction. Its code is both C99 and C++, and calls no library."""

import re
import textwrap
from typing import Any

import numpy as np

from protocol.errors import TickwiseError, UsageError
from protocol.spec import Spec

_ARITHMETIC_BYTES = 1500  # What an AVR's compiler adds for floats and long products.

_START = """\
#ifndef POLICY_H_INCLUDED
#define POLICY_H_INCLUDED

#include <stdint.h>

/* Tables stay in flash on AVR, where they take other instructions to read. */
#ifdef __AVR__
#include <avr/pgmspace.h>
#define POLICY_FLASH PROGMEM
#define POLICY_FLOAT(entry) pgm_read_float(&(entry))
#define POLICY_UINT8(entry) pgm_read_byte(&(entry))
#define POLICY_UINT16(entry) pgm_read_word(&(entry))
#define POLICY_UINT32(entry) pgm_read_dword(&(entry))
#else
#define POLICY_FLASH
#define POLICY_FLOAT(entry) (entry)
#define POLICY_UINT8(entry) (entry)
#define POLICY_UINT16(entry) (entry)
#define POLICY_UINT32(entry) (entry)
#endif"""


class Header:
    """Add tables and code in the order that C needs them.

    Code names its own things `policy_...` and `POLICY_...`; they get the user's prefix at the end.
    It defines POLICY_ACTIONS or POLICY_DRIVES, and POLICY_DIMENSIONS or POLICY_STATES. Where the rate is
    known, it defines POLICY_RATE_HZ and POLICY_STEP_US.
    """

    def __init__(self, spec: Spec, learner_name: str, prefix: str, step_seconds: float | None) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", prefix):
            raise UsageError(f"the prefix {prefix!r} is not a C name of up to 40 letters, digits and _")
        self.spec, self.learner_name, self.prefix = spec, learner_name, prefix
        self.step_seconds, self.table_bytes = step_seconds, 0
        self.code_bytes, self.cycles = 0, 0
        """Upper estimates for an AVR, to which each writer adds: of its code, and of one choice."""
        self.notes = ""
        """How it differs from the learner's own policy."""
        self.for_avr: Header | None = None
        """A smaller form, which takes this one's place there."""
        self._parts: list[str] = []
        self.define(**{"DRIVES": len(spec.drives)} if spec.drives else {"ACTIONS": spec.actions})
        self.define(**{"STATES": spec.states} if spec.discrete else {"DIMENSIONS": spec.dimensions})
        if step_seconds:
            self.define(RATE_HZ=1 / step_seconds, STEP_US=round(step_seconds * 1e6))

    def define(self, **constants: int | float) -> None:
        """Add `#define POLICY_NAME value` for each."""
        self.code("\n".join(f"#define POLICY_{name} ({_literal(x)})" for name, x in constants.items()))

    def table(self, name: str, values: Any, dtype: type = np.float32) -> None:
        """Add the flat array `policy_NAME`, to be read as `POLICY_FLOAT(policy_NAME[i])` or the like."""
        with np.errstate(over="ignore"):
            flat: Any = np.asarray(values).astype(dtype).reshape(-1)
        if not np.isfinite(flat).all():
            raise TickwiseError(f"the policy's {name} hold numbers beyond float32; scale the rewards down")
        if not flat.size:  # C has no empty arrays.
            flat = np.zeros(1, dtype)
        self.table_bytes += flat.nbytes
        entries = textwrap.fill(", ".join(map(_literal, flat)), 108, break_on_hyphens=False)
        kind = "float" if dtype is np.float32 else f"{flat.dtype.name}_t"
        declaration = f"static const {kind} policy_{name}[{flat.size}] POLICY_FLASH"
        self.code(f"{declaration} = {{\n{textwrap.indent(entries, '  ')}\n}};")

    def code(self, text: str) -> None:
        self._parts.append(text.strip("\n"))

    @property
    def flash_bytes(self) -> int:
        return self.table_bytes + self.code_bytes + _ARITHMETIC_BYTES * (not self.spec.discrete)

    @property
    def signature(self) -> str:
        if self.spec.drives:
            arrays = f"const float state[{self.spec.dimensions}], float drive[{len(self.spec.drives)}]"
            return f"void {self.prefix}_step({self.prefix}_memory *memory, {arrays})"
        state = "uint32_t state" if self.spec.discrete else f"const float state[{self.spec.dimensions}]"
        return f"uint8_t {self.prefix}_action({state})"

    @property
    def rate(self) -> str:
        """A policy is right only at the rate at which it was learned."""
        if not self.step_seconds:
            return "It was learned at no stated rate: call it once for each of the plant's steps."
        return f"Call it at {1 / self.step_seconds:g} Hz, the rate at which it was learned."

    @property
    def text(self) -> str:
        # Only these characters are sure not to end a comment, splice a line or form a trigraph.
        name = re.sub(r"[^A-Za-z0-9 _.:+-]", "_", self.spec.name)
        summary = (
            f'The greedy policy that {self.learner_name} learned on "{name}", from `controller export`. '
            f"The plant has {self.spec.describe_actions()} and {self.spec.describe_states()}. "
            f"The tables take {self.table_bytes:,} bytes. {self.notes}"
        )
        parts, calls = self._parts, [f"    {self.signature};"]
        if self.spec.drives:
            calls.insert(0, f"    void {self.prefix}_reset({self.prefix}_memory *memory);")
        if self.for_avr:
            summary += f"An AVR gets a smaller form. {self.for_avr.notes}"
            parts = ["#ifdef __AVR__", *self.for_avr._parts, "#else", *parts, "#endif"]
        comment = "\n * ".join([*textwrap.wrap(summary, 105), "", self.rate, "", *calls])
        prefixes = {"policy": self.prefix, "POLICY": self.prefix.upper()}
        body = re.sub(
            r"\b(policy|POLICY)(?=_)", lambda found: prefixes[found[0]], "\n\n".join([_START, *parts])
        )
        return f"/* {comment}\n */\n".replace(" \n", "\n") + f"{body}\n\n#endif\n"


def _literal(number: Any) -> str:
    """A float32's text is the shortest that reads back the same."""
    if isinstance(number, float | np.floating):
        return f"{np.float32(number)!s}f"
    return f"{number}U" if isinstance(number, np.uint32) else str(number)
