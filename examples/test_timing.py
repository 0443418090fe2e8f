"""A timing gate to copy into your own test suite. Put your plant and your limits in."""

from controller.testing import assert_budgets, measure


def test_the_controller_fits_its_tick():
    summary = measure("demo mountain-car --learner bayesian-sarsa --rate 1000 --steps 1000")
    # This is judged on CPU time, so it holds on a busy machine. On a quiet one, add such budgets
    # as "round_trip.p99=1ms" and "missed=0.5%".
    assert_budgets(summary, "step.p99=200us")
