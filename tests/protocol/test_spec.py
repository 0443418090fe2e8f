import dataclasses
import json
import math

import pytest

from protocol.errors import UsageError
from protocol.messages import Hello, decode, encode
from protocol.spec import Spec

INF = math.inf
SPEC = Spec(
    "rig", low=(-INF, 0, -1), high=(INF, INF, 1), wraps=(2,), drives=[[0, 12]], follows=[(0, 1)],
    limits={1: (-INF, 5), 0: (-2, 2)}, names=("angle", "aim", "a\x1b[2J", "volts"), units=("°", "°", ""),
)  # fmt: skip


def test_what_is_given_is_made_plain_and_uniform():
    assert SPEC.limits == ((0, -2, 2), (1, -INF, 5))
    assert (SPEC.names[2], SPEC.units, SPEC.bounded) == ("a?[2J", ("°", "°", "", ""), False)


def test_a_spec_comes_back_from_json_and_from_a_hello():
    assert Spec.from_json(json.loads(json.dumps(SPEC.as_json(), allow_nan=False))) == SPEC
    assert decode(encode(Hello.of(SPEC, 1, 0.01, 10))).spec() == SPEC


@pytest.mark.parametrize("values", [None, [], {}, {"name": "a", "low": 3}, {"name": "a", "limits": [[1]]}])
def test_misshapen_json_is_refused(values):
    with pytest.raises(UsageError, match="not valid"):
        Spec.from_json(values)


@pytest.mark.parametrize(
    ("period", "step", "seconds"), [(0.02, None, 0.02), (0.001, 5.0, 5.0), (0, 0.004, 0.004), (0, None, None)]
)
def test_a_step_covers_the_tick_unless_the_plant_says_otherwise(period, step, seconds):
    assert decode(encode(Hello.of(SPEC, 1, period, 10, step))).step_seconds == seconds


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"actions": 3}, "both"), ({"drives": ()}, "no drives"), ({"drives": [(0, 1)] * 9}, "limit is 8"),
        ({"drives": [(0, INF)]}, "finite"), ({"drives": (0, 1)}, "sequence of .low, high"),
        ({"wraps": (0,)}, "needs finite bounds"), ({"low": (math.nan, 0, 0)}, "rising"),
        ({"follows": [(0, 3)]}, "dimension 3"), ({"follows": [(0, 0)]}, "not itself"),
        ({"limits": {-1: (0, 1)}}, "dimension -1"), ({"limits": {0: (1, 0)}}, "rising"),
        ({"names": ("a",)}, "1 names"), ({"units": "abc"}, "sequence of strings"),
        ({"names": ("é" * 33,) * 4}, "64 bytes"),
    ],
)  # fmt: skip
def test_a_spec_that_is_not_valid_says_why(change, said):
    with pytest.raises(UsageError, match=said):
        dataclasses.replace(SPEC, **change)


def test_other_drives_or_setpoints_are_a_misfit_and_other_names_are_not():
    assert SPEC.misfit(dataclasses.replace(SPEC, names=(), limits=())) is None
    assert SPEC.misfit(dataclasses.replace(SPEC, drives=[(0, 24)])) == (
        "a drive in [0, 24] in place of a drive in [0, 12]"
    )
    assert "setpoints" in SPEC.misfit(dataclasses.replace(SPEC, follows=()))
