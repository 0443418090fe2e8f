"""A recording as a result."""

from controller.learners import learner_class
from controller.metrics.policy_maps import maps
from controller.metrics.signals import predictions
from controller.report.results import Result
from controller.storage.checkpoint import Checkpoint
from controller.storage.recording import Recording
from controller.storage.replay import as_recorded, replay
from protocol.command_line import say
from protocol.errors import UsageError
from protocol.text import plain


def recorded_result(path: str, label: str, model: str | None) -> Result:
    """Its maps and predictions are those of the checkpoint `model`, or else of the run's learner, rebuilt."""
    recording = Recording(path)
    if model:
        saved = Checkpoint.read(model)
        if misfit := saved.spec.misfit(recording.start.spec):
            raise UsageError(f"{plain(model)} does not fit {plain(path)}, whose plant has {misfit}")
        learner, (summary, tally) = saved.build(), as_recorded(recording)
        summary["maps"] = maps(learner, tally.trail.states())
    else:
        if "frozen" not in recording.mode and learner_class(recording.start.learner).trains_in_slack:
            say(f"rebuilding the learner of {plain(path)}, which can take as long as the run; see --model")
        learner, _, summary, _ = replay(recording)
    if damaged := recording.damaged_records:
        say(f"damaged records of {plain(path)} that were left out: {damaged:,}")
    return Result(summary | {"predictions": predictions(learner, summary["signals"])}, label)
