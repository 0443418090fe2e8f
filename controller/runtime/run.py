"""A run on a real link, from the plant's hello to the last save."""

import contextlib
import dataclasses
import math
import signal
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from controller.display.units import pace
from controller.learners import default_learner, make_learner
from controller.learners.base import Learner
from controller.metrics.summary import Summary, counters, identity, summarise
from controller.numerics.compiling import on_compile
from controller.runtime.agent import Agent
from controller.runtime.loop import ControlLoop
from controller.runtime.options import RunOptions
from controller.runtime.worker.handle import Worker
from controller.runtime.worker.housekeeping import Housekeeping
from controller.storage.checkpoint import Checkpoint, History, make_header, save_learner
from controller.storage.locations import claim, new_save_path, runs_folder
from controller.storage.outputs import refuse_to_overwrite
from controller.storage.recording import start_recording
from protocol import realtime
from protocol.capacity import overload
from protocol.command_line import stop_signals
from protocol.connection import Connection
from protocol.errors import TickwiseError, UsageError
from protocol.links import open_link
from protocol.links.endpoint import listening_address
from protocol.messages import Hello


@dataclass
class Run:
    """`say` takes the lines that come before the first tick. `watch` may raise to end the run."""

    options: RunOptions
    say: Callable[[str], None] = lambda _: None
    watch: Callable[[], None] = lambda: None
    _stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def play(self, worker: Worker) -> Summary:
        """If the run began and then failed, the summary's `error` says why."""
        with self._stack:
            saved = self._open_files()
            connection, hello = self._connect()
            learner, before = self._learner(hello, saved)
            self._on_signals((early := threading.Event()).set)
            loop, housekeeping, path = self._prepare(worker, connection, learner, before)
            self._on_signals(lambda: setattr(loop, "stopping", True))
            loop.stopping |= early.is_set()
            errors, o = [], self.options
            try:
                with realtime.no_garbage_collection():
                    loop.run(o.episodes or o.enough_episodes or math.inf, o.steps or math.inf)
            except TickwiseError as error:
                errors.append(str(error))
            finally:
                connection.leave()
                loop.agent.finish()
                news = counters(loop) | {"link": "closed", "notes": housekeeping.last_notes()}
                try:
                    figures = worker.finish(news)
                except TickwiseError as error:
                    figures, errors = {}, errors or [str(error)]
                path = path and _save_somewhere(learner, path, housekeeping.history(), errors)
            if not figures:
                raise TickwiseError("; ".join(errors + [f"what was learned is saved to {path}"] * bool(path)))
            errors += filter(None, [figures.pop("error")])
            ending = {"checkpoint": path and str(path), "error": "; ".join(errors) or None}
            return summarise(learner, figures, counters(loop), with_maps=o.json) | ending

    def _on_signals(self, act: Callable[[], None]) -> None:
        """From here to the last save, a signal interrupts nothing: it only calls `act`."""
        for number in stop_signals():
            self._stack.callback(signal.signal, number, signal.signal(number, lambda *_: act()))

    def _open_files(self) -> Checkpoint | None:
        """Whatever can be refused without the plant is refused before waiting for it."""
        o = self.options
        if o.telemetry not in (None, "off"):
            listening_address(str(o.telemetry), bool(o.key) or o.insecure)
        if o.record:
            refuse_to_overwrite(Path(o.record))
        if o.checkpoint and not o.frozen:
            self._stack.enter_context(claim(Path(o.checkpoint)))
        resumes = o.checkpoint and Path(o.checkpoint).exists()
        if resumes and o.init_from:
            if Path(o.init_from).exists() and Path(o.init_from).samefile(str(o.checkpoint)):
                raise UsageError("--init-from never changes its file, so --checkpoint must name another")
            self.say(f"{o.checkpoint} exists, so --init-from is not used")
        source = o.checkpoint if resumes or (o.frozen and not o.init_from) else o.init_from
        if o.frozen and not source:
            raise UsageError("--frozen runs a learned policy; name its file with --init-from")
        return Checkpoint.read(source) if source else None

    def _connect(self) -> tuple[Connection, Hello]:
        o = self.options
        for refusal in realtime.claim_processor(o.cpu, o.fifo):
            self.say(refusal)
        on_network = o.link.startswith(("tcp://", "ipc://"))
        key = o.key if on_network or o.telemetry in (None, "off") else None  # Else it is for the telemetry.
        connection = Connection(self._stack.enter_context(open_link(o.link, baud=o.baud, key=key)), o.spin)
        self._stack.callback(connection.leave)
        hello = connection.greet(o.wait, self.say, self.watch)
        spec = hello.spec()
        self.say(
            f"{spec.name} at {o.link}, {pace(hello.rate_hz)}: "
            f"{spec.describe_states()}, {spec.actions} actions"
        )
        if warning := overload(spec, hello.rate_hz, connection.link.baud):
            self.say(warning)
        if o.episodes and not spec.episodic:
            raise UsageError(f"{spec.name} has no episodes; give --steps in place of --episodes")
        return connection, hello

    def _learner(self, hello: Hello, saved: Checkpoint | None) -> tuple[Learner, History]:
        o, spec = self.options, hello.spec()
        with on_compile(lambda: self.say("compiling the learner; this is done once, and takes some seconds")):
            if saved:
                learner = saved.fitted_to(spec, o.learner).build(o.settings)
            else:
                if not o.learner:
                    self.say("chose {}, since {}".format(*default_learner(spec)))
                learner = make_learner(spec, o.learner, o.settings, o.seed)
        was = saved.history if saved else History()
        if saved:
            self.say(f"going on from {saved.name}, after {was.ticks:,} steps and {was.episodes:,} episodes")
            if was.link and (was.plant_name, was.link, was.rate_hz) != (spec.name, o.link, hello.rate_hz):
                self.say(f"it was learned on {was.plant_name} at {was.link}, {pace(was.rate_hz)}")
        room = f", for up to {learner.dictionary_capacity:,} points" if learner.dictionary_capacity else ""
        self.say(f"{learner.name} has reserved {learner.memory_bytes / 1e6:.3g} MB{room}")
        return learner, dataclasses.replace(was, plant_name=spec.name, link=o.link, rate_hz=hello.rate_hz)

    def _prepare(
        self, worker: Worker, connection: Connection, learner: Learner, before: History
    ) -> tuple[ControlLoop, Housekeeping, Path | None]:
        o = self.options
        path = Path(o.checkpoint) if o.checkpoint and not o.frozen else None
        if not path and o.autosave and not o.frozen:
            runs_folder().mkdir(parents=True, exist_ok=True)
            self._stack.enter_context(claim(path := new_save_path(before.plant_name, runs_folder())))
        if path:
            save_learner(
                learner, path, before
            )  # A place that cannot be written is found before the plant moves.
            self.say(f"saving to {path} every {o.save_every:g} s")
        if o.record:
            start_recording(Path(o.record), learner, before, o.frozen)
        run: dict[str, Any] = {
            "rate_hz": before.rate_hz,
            "address": o.link,
            "memory_bytes": learner.memory_bytes,
        }
        orders = {
            "run": identity(learner)
            | run
            | {"episode_limit": o.episodes or o.enough_episodes, "step_limit": o.steps},
            "header": make_header(learner, before),
            "checkpoint": path and str(path),
            "record": o.record and str(o.record),
            "telemetry": {"address": o.telemetry, "key": o.key and str(o.key), "insecure": o.insecure},
            "display": o.progress,
        }
        try:
            shared = worker.begin(learner, bool(path), orders)
        except TickwiseError:
            if o.record:
                Path(o.record).unlink()  # It holds no tick, and would block the next try.
            raise
        loop = ControlLoop(connection, Agent(learner, o.frozen, before.delay_ticks), shared.journal)
        loop.housekeeping = housekeeping = Housekeeping(
            loop, worker, before, o.save_every if path else None, self.watch
        )
        for refusal in realtime.lock_memory() if o.lock_memory else ():
            self.say(refusal)
        return loop, housekeeping, path


def _save_somewhere(learner: Learner, path: Path, history: History, errors: list[str]) -> Path | None:
    """At `path`, or else wherever there is room."""
    spare = [
        new_save_path(history.plant_name, folder) for folder in (runs_folder(), Path(tempfile.gettempdir()))
    ]
    for place in (path, *spare):
        try:
            save_learner(learner, place, history)
        except TickwiseError as error:
            errors += [str(error)] * (place == path)
        else:
            return place
    return None
