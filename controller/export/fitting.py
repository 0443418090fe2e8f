"""Making a policy fit a board: in fixed point, and by distilling it into the widest network that will do."""

from controller.export.budget import Budget
from controller.export.chooser_teacher import ChooserTeacher
from controller.export.distilling import Teacher, distil
from controller.export.header import Header
from controller.export.network import Network
from controller.export.rig_teacher import RigTeacher
from controller.export.simulation import Simulation
from controller.learners.base import Learner
from controller.learners.rig import RigLearner
from protocol.errors import UsageError

WIDTHS = range(32, 1, -1)


def fit(learner: Learner, exact: Header, budget: Budget, simulation: Simulation | None) -> Header:
    """A header within the budget, whose `notes` say how it was made and what that cost."""

    def header_of(network: Network) -> Header:
        teacher.write(
            header := Header(exact.spec, exact.learner_name, exact.prefix, exact.step_seconds), network
        )
        return header

    if learner.spec.discrete:
        raise UsageError(f"a table of actions takes {budget.describe(exact)}, and cannot be made smaller")
    teacher: Teacher = (
        RigTeacher(learner, simulation)
        if isinstance(learner, RigLearner)
        else ChooserTeacher(learner, simulation)
    )
    if teacher.own and budget.admits(header_of(teacher.own)):
        network, how = teacher.own.rounded(), "the same network"
    else:
        for width in WIDTHS:
            if budget.admits(
                narrowest := header_of(Network.blank(teacher.shape[0], width, teacher.shape[1]))
            ):
                break
        else:
            least = budget.describe(narrowest)
            raise UsageError(f"the budget is {budget.describe()}, and the smallest network takes {least}")
        network, how = distil(teacher, width), f"distilled into two layers of {width}"
    header = header_of(network)
    header.notes = f"It is {how}, in 16-bit fixed point, and takes at most {budget.describe(header)}."
    header.notes += f" {teacher.describe_cost(network)}"
    return header
