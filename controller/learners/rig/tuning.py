"""The rig learner's tuned numbers. A step is one stride, and a drive runs from -1 to 1."""

from typing import NamedTuple


class Tuning(NamedTuple):
    discount: float = 0.985
    """γ. It is a setting too."""

    # Exploring
    dither: float = 0.2
    """The deviation of the smooth noise on each drive, at its largest."""
    baseline_dither: float = 0.1
    """The share of that which is used where there is a baseline."""
    dither_rate: float = 0.15
    """One over the steps that the noise takes to change."""
    dither_ramp: float = 20.0
    """The ticks over which it swells from nothing."""
    dither_fade: float = 1.0
    """It shrinks as exp(-this * episodes²)."""
    authority_ramp: float = 200.0
    """The steps over which the policy is given each drive's whole range, ..."""
    authority_power: float = 1.5
    """... as this power of the time."""

    # The policy
    overdrive: float = 1.1
    """Stretches the saturation, so that a full drive can be reached."""
    saturates_at: float = 2.0
    """An output beyond this has a price, ..."""
    saturation_price: float = 0.01
    """... which keeps it able to respond."""
    sum_rate: float = 0.05
    """How much of a squashed error goes into its sum each step, ..."""
    sum_keep: float = 0.995
    """... and how much of that sum is kept."""

    # Settling. The noise is what the model leaves unexplained of a step.
    bonus_steepness: float = 10.0
    """At a setpoint, the bonus falls this many times as fast as the reward, ..."""
    bonus_width: float = 2.0
    """... and it is down to a half at this many deviations of the noise."""
    trim_rate: float = 0.02
    """How much of an error goes into the trim each step."""
    trim_band: float = 5.0
    """An error is small within this many deviations of the noise."""
    most_trim: float = 0.5
    """In spreads of the error."""
    settling_travel: float = 2.0
    """Travel costs this many times more where there are setpoints, or chatter would chase the bonus."""

    # What rollouts pay, in units of the reward's spread
    travel_price: float = 0.7
    """For moving every drive across its whole range."""
    wall_price: float = 5.0
    """For a step at a limit. It falls off as a square."""
    first_margin: float = 1.3
    """While the model is new, that price starts this many times further from a declared limit, ..."""
    margin_steps: float = 700.0
    """... for about this many steps."""
    straying_price: float = 0.2
    """For each squared spread that a reading is from the usual, if only failures tell states apart."""
    crash_price: float = 10.0
    """For passing a limit, which ends the rollout."""

    # Where rollouts start, and what disturbs them
    go_on: float = 0.5
    """The chance that one starts where the last ended. If not, it starts from a kept step, ..."""
    start_now: float = 0.05
    """... which is the newest with this chance, ..."""
    start_first: float = 0.4
    """... and its episode's first with this."""
    new_setpoint: float = 0.5
    """The chance that it is given new setpoints."""
    fastest: float = 5.0
    """One that moves at this many times the usual speed has left the data, and does not go on."""
    drive_offset: float = 0.25
    """The deviation of a constant load on each drive, as a share of the drive's own. Sums are for this."""
    drive_noise: float = 0.6
    """The same for white noise, which shakes the policy out of poor optima."""
    roughness_power: float = 2.0
    """Each rollout scales both by a uniform draw to this power, so most are mild."""
    calm_share: float = 0.85
    """Where there are setpoints to settle on, this share of them have neither."""

    # Training
    policy_rate: float = 2e-3
    """Adam's step for the policy at first, ..."""
    rate_halving: float = 2000.0
    """... which is halved after this many real steps, ..."""
    least_policy_rate: float = 5e-4
    """... and never falls below this."""
    critic_rate: float = 2e-3
    outcome_rate: float = 3e-3
    averaging: float = 0.05
    """How fast the candidate follows the policy that is being trained."""
    value_scale: float = 20.0
    """The value that the critic's output of 1 stands for."""
    critic_lambda: float = 0.8
    """λ of the critic's returns, for each step that it learns from."""
    steepest: float = 3.0
    """A gradient at a drive is cut to this. Where a drive is stronger, the policy looks less far ahead."""
    ending_share: float = 0.25
    """Of the steps that the outcome network learns from, how many are endings."""
    least_reach: float = 0.2
    """The stride doubles if a full drive takes a rollout over less than this share of the range."""

    # The model
    fit_slices: float = 3.0
    """Slices of fitting after each update of the policy."""
    kernel_reach: float = 0.5
    """The sum of the kernel's squared inverse lengths, in units of each input's spread."""
    relevance_floor: float = 0.003
    """The least share of it that an input gets."""
    outlier: float = 3.0
    """A step that the model misses by more deviations than this counts for less."""
    noise_prior: float = 0.01
    """A squared error that is added to each reading's, so that none is fitted exactly."""
    hyper_strength: float = 0.2
    """The prior on each weight's variance counts as this many weights, ..."""
    hyper_variance: float = 0.01
    """... of this mean square."""
    alarm_drift: float = 2.5
    """Misses of over this many deviations are evidence that the plant has changed, ..."""
    alarm: float = 60.0
    """... and this much of it raises the alarm."""
    least_miss: float = 0.03
    """A miss of this share of a reading's usual change is no surprise, however exact the model has been."""
    contradiction: float = 2.0
    """A change is real if the old steps' mean squared surprise is this many times the new ones'."""
