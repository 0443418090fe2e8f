"""A run on a real link, from the plant's hello to the last save."""

import contextlib
import gc
import math
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter as clock

from controller.metrics.signals import predictions
from controller.metrics.summary import Summary, counters, given, identity, summarise
from controller.metrics.tally import Tally
from controller.runtime.agent import Advice, make_agent
from controller.runtime.baseline import Baseline, advice_for
from controller.runtime.judge import standing
from controller.runtime.loop import ControlLoop, Stop
from controller.runtime.options import RunOptions, check_episode_limit
from controller.runtime.reward import HostReward
from controller.runtime.run_files import open_source, save_path, save_somewhere
from controller.runtime.start import INSIST, Start, begin_anew, go_on
from controller.runtime.worker.handle import Worker
from controller.runtime.worker.housekeeping import Housekeeping
from controller.runtime.worker.snapshots import Snapshots, layouts
from controller.storage.checkpoint import make_header, save_learner
from controller.storage.history import RewardId
from controller.storage.recording import start_recording
from protocol import realtime
from protocol.capacity import overload
from protocol.command_line import stop_signals
from protocol.connection import Connection
from protocol.errors import TickwiseError, UsageError
from protocol.links import open_link
from protocol.links.endpoint import listening_address
from protocol.messages import Hello
from protocol.text import pace


def _check_addresses(o: RunOptions) -> None:
    if o.telemetry not in (None, "off"):
        listening_address(str(o.telemetry), bool(o.key) or o.insecure)
    if o.commands and o.commands != "off":
        if not (o.key and o.commands.startswith("tcp://")):
            raise UsageError(
                "--commands takes tcp://HOST:PORT and needs --key FILE, since a command can move the plant; "
                "on this machine you can send them with neither"
            )
        listening_address(o.commands, True)


@contextlib.contextmanager
def _little_garbage_collection() -> Iterator[None]:
    """A user's function may make garbage, so collection stays on, but it looks only at what is new."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@dataclass
class Run:
    """`say` takes the lines that come before the first tick. `watch` may raise to end the run."""

    options: RunOptions
    say: Callable[[str], None] = lambda _: None
    watch: Callable[[], None] = lambda: None
    _stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def play(self, worker: Worker) -> Summary:
        """If the run began and then failed, the summary's `error` says why."""
        o = self.options
        with self._stack, contextlib.ExitStack() as lease:
            _check_addresses(o)  # What can be refused is, before waiting for the plant.
            baseline = Baseline(o.baseline) if o.baseline else None
            reward = HostReward(o.reward) if o.reward else None
            saved, resumes = open_source(o, self._stack, self.say)
            connection, hello = self._connect(lease)
            if saved:
                start = go_on(o, hello, reward, self.say, saved, resumes)
            else:
                start = begin_anew(o, hello, reward, self.say)
            del saved  # It holds the whole file.
            advice = advice_for(start.learner, baseline, hello.step_seconds)
            stop, path = self._stop_on_signals(), save_path(o, start.history.plant_name, self._stack)
            loop, housekeeping = self._prepare(worker, connection, start, path, stop, advice, reward)
            start, errors = start._replace(best=None), []  # The snapshots have it now.
            episodes, steps = o.limits(start.learner.spec, start.learner.name)
            try:
                with _little_garbage_collection() if baseline or reward else realtime.no_garbage_collection():
                    loop.run(episodes or math.inf, steps or math.inf)
            except TickwiseError as error:
                errors.append(str(error))
            finally:
                plant_is_there = connection.session.condition(clock()) in ("up", "resetting")
                lease.close()
                path = self._finish(worker, loop, housekeeping, path, errors)
            worker.hand_over(tally := Tally(start.learner.spec.episodic, hello.rate_hz))
            if errors or loop.paused or not plant_is_there:
                tally.cut_short()
            return summarise(start.learner, start.mode, tally, counters(loop), with_maps=o.json) | {
                "checkpoint": path and str(path),
                "best": standing(housekeeping.snapshots.history()) if path else None,
                "error": "; ".join(errors) or None,
                **given(o.baseline, o.reward),
                **worker.episodes,
                "predictions": predictions(start.learner, worker.episodes["signals"]),
            }

    def _stop_on_signals(self) -> Stop:
        """From here to the last save, a signal interrupts nothing: it only asks the loop to stop."""
        stop = Stop()
        for number in stop_signals():
            before = signal.signal(number, lambda *_: setattr(stop, "requested", True))
            self._stack.callback(signal.signal, number, before)
        return stop

    def _connect(self, lease: contextlib.ExitStack) -> tuple[Connection, Hello]:
        o = self.options
        for refusal in realtime.claim_processor(o.cpu, o.fifo):
            self.say(refusal)
        on_network = o.link.startswith(("tcp://", "ipc://"))
        listens = {o.telemetry, o.commands} - {None, "off"}
        key = o.key if on_network or not listens else None  # Else it is for those alone.
        link = self._stack.enter_context(open_link(o.link, baud=o.baud, key=key, dtr_rts=o.dtr_rts))
        connection = Connection(link, o.spin)
        lease.callback(connection.leave)
        hello = connection.greet(o.wait, self.say, self.watch)
        spec = hello.spec()
        shape = f"{spec.describe_states()}, {spec.describe_actions()}"
        self.say(f"{spec.name} at {o.link}, {pace(hello.rate_hz)}: {shape}")
        if warning := overload(spec, hello.rate_hz, connection.link.baud):
            self.say(warning)
        check_episode_limit(o.episodes, spec)
        return connection, hello

    def _prepare(
        self, worker: Worker, connection: Connection, start: Start, path: Path | None, stop: Stop,
        advice: Advice | None, reward: HostReward | None,
    ) -> tuple[ControlLoop, Housekeeping]:  # fmt: skip
        o, learner = self.options, start.learner
        room = f", for up to {learner.dictionary_capacity:,} points" if learner.dictionary_capacity else ""
        if learner.learns:
            self.say(f"{learner.name} has reserved {learner.memory_bytes / 1e6:.3g} MB{room}")
        if path:  # A place that cannot be written is found before the plant moves.
            save_learner(learner, path, start.history, start.best)
            self.say(f"saving to {path} every {o.save_every:g} s")
        self._start_worker(worker, start, path, reward)
        agent = make_agent(learner, o.frozen, start.history.delay_ticks, advice)
        loop = ControlLoop(connection, agent, worker.shared.journal, stop)
        loop.goal.reward = reward
        snapshots = Snapshots(loop, worker.shared, start.history, start.best if path else None)
        agent.judge = snapshots.judge if path else None
        housekeeping = Housekeeping(loop, worker, snapshots, o.save_every if path else None, self.watch)
        loop.housekeeping, loop.check_plant = housekeeping, self._rate_check(connection, housekeeping)
        for refusal in realtime.lock_memory() if o.lock_memory else ():
            self.say(refusal)
        return loop, housekeeping

    def _start_worker(
        self, worker: Worker, start: Start, path: Path | None, reward: HostReward | None
    ) -> None:
        o, learner = self.options, start.learner
        episodes, steps = o.limits(learner.spec, learner.name)
        run = {"mode": start.mode, "rate_hz": start.history.rate_hz, "address": o.link}
        sizes = {"memory_bytes": learner.memory_bytes, "episode_limit": episodes, "step_limit": steps}
        config = {
            "run": identity(learner) | run | sizes | given(o.baseline, o.reward),
            "header": make_header(learner, start.history),
            "checkpoint": path and str(path),
            "record": o.record and str(o.record),
            "telemetry": {"address": o.telemetry, "key": o.key and str(o.key), "insecure": o.insecure},
            "commands": {
                "address": o.commands,
                "key": o.key and str(o.key),
                "learns": learner.learns and not o.frozen,
            },
            "display": o.progress,
            "json": o.json,
        }
        if o.record:
            start_recording(
                Path(o.record), *start, o.baseline, reward.identity(learner.spec) if reward else RewardId()
            )
        try:
            worker.begin(learner.spec, layouts(learner) if path else [], config)
        except TickwiseError:
            if o.record:
                Path(o.record).unlink()  # It holds no tick, and would block the next try.
            raise

    def _rate_check(self, connection: Connection, housekeeping: Housekeeping) -> Callable[[], None]:
        """For a plant that comes back with another hello."""
        known, snapshots = connection.session.hello, housekeeping.snapshots

        def check() -> None:
            nonlocal known
            if (hello := connection.session.hello) is known or not hello:
                return
            if (difference := snapshots.before.other_step(hello)) and not self.options.any_rate:
                raise TickwiseError(f"the plant came back with {difference}; {INSIST}")
            if hello.rate_hz != snapshots.before.rate_hz:
                housekeeping.notes.waiting.append(f"the plant now runs {pace(hello.rate_hz)}")
            known, snapshots.before = hello, snapshots.before.on_plant(hello, self.options.link)

        return check

    def _finish(
        self,
        worker: Worker,
        loop: ControlLoop,
        housekeeping: Housekeeping,
        path: Path | None,
        errors: list[str],
    ) -> Path | None:
        """Close the worker's outputs, and save. Returns where that was."""
        best = housekeeping.snapshots.finish()
        loop.agent.finish()
        try:
            worker.finish(housekeeping.last_report())
        except TickwiseError as error:
            errors += [str(error)] * (str(error) not in errors)
        return path and save_somewhere(
            loop.agent.learner, path, housekeeping.snapshots.history(), best, errors
        )
