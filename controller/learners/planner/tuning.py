"""Every number of the planner that was tuned. docs/planner.md says what the heuristics among them earn."""

from typing import NamedTuple


class DiscreteTuning(NamedTuple):
    successors_a_slice: int = 1500  # How many are looked at in one slice,
    usual_successors: int = 4  # if a pair has this many.
    most_sweeps: int = 4  # In one slice, on a small plant.
    doubt: float = 1.6  # The weight of a pair's imagined step on a wholly random plant, in real steps².
    prior_randomness: float = 0.05  # The share of pairs taken to be random before any has been tried twice.
    doubting_tries: float = 100.0  # Doubt grows with the mean tries of a pair, up to this many.
    untried_gap: float = 1e-3  # In reward units: how far below the worst tried action an untried one is put.


class Tuning(NamedTuple):
    """For continuous states. A width is the lattice's, and a range is what the plant has covered."""

    # Sharing out the slices.
    fit_every: int = 4  # One slice in this many fits the dynamics,
    replay_every: int = 8  # and one in this many replays steps. The rest are rollouts.
    fit_ns: int = 4000  # The arithmetic of a fitting slice,
    fit_ns_a_dimension: int = 8000  # and how much more each state dimension adds.
    steps_a_slice: int = 48  # Replayed in one slice.
    nodes_a_slice: int = 8192  # Cleared in one slice, after a new layout.

    # Keeping steps.
    rivals: int = 3  # A step that makes room is the most visited of itself and this many others.
    least_range: float = 2e-3  # Of a dimension that has hardly moved, as a share of its size,
    least_range_low: float = 1e-9  # but at least this share of its bounds,
    least_range_high: float = 1e-3  # and at most this.

    # Noticing that the plant has changed.
    change_memory: float = 100.0  # In steps: how far back surprises are counted.
    change_error: float = 3.0  # An error counts if it is over this many deviations of the usual noise,
    least_change: float = 0.2  # and over this share of a step's usual motion.
    noise_memory: float = 2000.0  # In steps: how slowly the usual noise rises.
    familiar: float = 0.75  # Surprises count only in places whose fine novelty is below this.
    change_share: float = 0.4  # The share of surprising steps at which it has changed.
    settling_steps: int = 500  # After a change, how long surprises are put down to it.
    stale_weight: float = 1e-4  # In the fit, of a step from before then.

    # The dynamics.
    trend_length: float = 1.5  # Of the broad kernel that all actions share, in ranges.
    own_length: float = 1.0  # Of each action's own kernel.
    broad_points: int = 32  # The most dictionary points for either.
    candidates: int = 600  # Steps offered to the dictionary in a round.
    threshold_rise: float = 1.5  # Multiplies ν after a round that filled a kernel's quota,
    threshold_fall: float = 0.8  # and after one that didn't.
    most_threshold: float = 0.7
    surprise: float = 4.0  # In deviations of the noise: a larger error is a surprise, and counts for less,
    least_weight: float = 0.01  # down to this weight.
    reward_ridge: float = 1.0  # The least on an action's reward, which leaves the tables first claim on it.

    # Walls.
    wall_touches: int = 3  # Steps that must end on an extreme to make it a wall. On a bound, one is enough.
    at_bound: float = 1e-6  # In ranges: how near to a bound that is.
    least_free_share: float = 0.05  # Of steps that move between the extremes; with less it is a switch.
    rebound_doubt: float = 100.0  # In noise variances: pulls a rebound towards 1 until it stands out.
    most_rebound: float = 0.8  # A dimension that keeps more than this at a wall is taken to be untouched.

    # The lattice.
    coarsest_cells: float = 2.5  # Along an axis of the coarsest grid.
    finest_alone: int = 128  # Cells of the finest grid over one dimension alone.
    fine_amplitude: float = 0.7  # Of the finest grid, beside 1 for the coarsest.
    alone_amplitude: float = 0.4  # Of the coarsest grid over one dimension,
    fine_alone_amplitude: float = 0.3  # and of the finest beside that.
    margin: float = 0.3  # In ranges: the room that a layout leaves on each side,
    margin_past_bounds: float = 0.02  # and at most past a bound.
    overhang: float = 0.1  # In widths: how far the plant may go outside the box before a new layout.
    headroom: float = 0.03  # While exploring, a new layout comes this far before the edge.
    handover: int = 4000  # The most rollouts that a new table is given before it replaces the one in use.

    # Rewards and endings.
    first_rate: float = 0.7  # The step size when a step is first seen,
    replay_rate: float = 0.3  # and when it is replayed.
    ending_replays: float = 0.125  # The share of replays that are of endings,
    recent_replays: float = 0.125  # and of the newest steps,
    recent_steps: int = 32  # which are this many.
    overshoot: float = 2.0  # Up to this many steps past an ending are taken to end as well.
    least_blame: float = 0.5  # An action is itself blamed if it ends the episode on this share of its tries,
    blamed_endings: int = 3  # at least this many times,
    blame_ratio: float = 4.0  # and this many times as often as some other action.

    # Rollouts.
    present_starts: float = 0.25  # The share that start near the plant's present state,
    present_reach: float = 0.006  # within this many widths.
    rare_starts: float = 0.5  # The share that start near the less visited of two kept states, not just any,
    kept_reach: float = 0.09  # within this many widths.
    longest_hold: int = 8  # A rollout first holds one random action for up to this many steps.
    random_actions: float = 0.05  # The chance of a random action after that.
    least_going: float = 0.02  # It stops once its chance of going on is less.
    trace: float = 0.8  # λ
    caution: float = 0.25  # Extra noise where only failure tells states apart, in effects of the actions.

    # Values.
    value_rate: float = 0.7  # The step size at a node that has never been updated.
    stiffness: float = 0.1  # It falls as 1 / √(1 + this × the node's update count).
    greedy_memory: float = 4000.0  # In rollouts: how long update counts last in the greedy table,
    optimistic_memory: float = 500.0  # and in the optimistic one.

    # Optimism. Each time is that to fade by a factor of e.
    optimistic_rollouts: float = 0.75  # Their share, while exploring.
    longest_episode: float = 500.0  # In steps: a longer one counts as several.
    exploring_episodes: float = 2.5  # The time of exploring,
    goal_episodes: float = 1.0  # or this once a goal is found,
    failure_episodes: float = 5.0  # or this if only failure is.
    least_optimism: float = 0.05  # Below this, exploring is over.
    frontier: float = 5.0  # How unknown a state is, for each width that it lies past all seen.
    broad_fade: float = 3.0  # How fast visits wear off the novelty that exploring seeks.
    usual_novelty: float = 0.02  # The novelty gain holds the mean novelty of real steps near this,
    gain_rate: float = 0.05  # by moving at this rate,
    most_gain: float = 1000.0  # up to this.
    least_tries: float = 0.5  # While exploring, each action is tried 1 + this × √steps times.
    bonus: float = 4.0  # The reward bonus in a new place, in root mean square errors of predicted rewards.
    bonus_steps: float = 1000.0  # Its time, once exploring is over.
    least_bonus: float = 0.01  # Below this share it is over.
    fine_fade: float = 0.15  # How fast visits wear it off.
    error_rate: float = 1e-3  # The least step size of that mean square.


BROAD_NOVELTY = (1, 1, 0.5, 0.25, 0.1, 0.03, 0.01, 0.003)
"""What it counts for in exploring to be new on each grid, from the coarsest to the finest."""
FINE_NOVELTY = (0, 0, 0, 0, 0, 0, 0.5, 0.5)
"""The same for the reward bonus."""
FIRST_THRESHOLDS = (1e-4, 1e-2, 1e-3)
"""The ALD test's ν at the start, for the trend, the detail and each action's own kernel."""
LEAST_THRESHOLDS = (1e-4, 2e-3, 1e-4)
