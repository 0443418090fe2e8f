"""A log gives the same rows however it was saved, and one that would be misread is refused by its cause."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from controller.logs import table
from controller.logs.log import Log
from protocol.controller_session import NO_ACTION, NO_REWARD
from protocol.errors import UsageError
from protocol.messages import FIRST, TERMINATED, TRUNCATED
from protocol.spec import Spec

SPEC = Spec(
    "wheel", low=(-3000, 300), high=(3000, 1300), drives=[(-1, 1)], follows=[(0, 1)],
    names=("speed", "setpoint", "drive"), units=("rpm", "rpm", ""),
)  # fmt: skip
TITLES = ["time", "speed", "setpoint", "drive"]
VALUES = [[i / 100, -20.5 + 101.25 * i, 1250.0, 1 - i / 8] for i in range(12)]


def text(separator=",", number=str, titles=TITLES, values=VALUES, line=str):
    rows = [titles] * bool(titles) + [list(map(number, row)) for row in values]
    return "".join(line(separator.join(row)) + "\n" for row in rows)


def changed(column, change):
    return [[change(x) if i == column else x for i, x in enumerate(row)] for row in VALUES]


def german(x):
    return f"{x:,.3f}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def read(content, spec=SPEC, step=0.01, **columns):
        (tmp_path / "log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return Log(tmp_path / "log.csv", spec, columns, step)

    return read


def test_a_lines_drive_leads_to_the_next_line(read):
    log = read(text())
    assert log.rows["state"].tolist() == [row[1:3] for row in VALUES]
    assert log.rows["action"][:, 0].tolist() == [0, *(row[3] for row in VALUES[:-1])]
    assert log.rows["flags"].tolist() == [FIRST, *[NO_REWARD] * 10, NO_REWARD | TRUNCATED]
    assert (log.step_seconds, log.has_rewards, log.notes) == (pytest.approx(0.01), False, [])


FORMS = {
    "Excel in English": "\ufeff" + text(number=lambda x: f'"{x:,.3f}"').replace("\n", ",,\r\n"),
    "Excel in German": ("sep=;\n" + text(";", german, ["Time", "Speed (rpm)", "Setpoint", "Drive"])).encode(
        "cp1252"
    ),
    "Excel as Unicode text": text("\t").encode("utf-16"),
    "accounting": text(number=lambda x: f"({-x})" if x < 0 else str(x)),
    "a title, gaps and totals": "Wheel test, Monday\n,,,\n"
    + text(line=lambda line: line + "\n")
    + "Total,1,2,3\n",
    "other columns, in another order": text(
        titles=["DRIVE", "note", "set point", "speed_rpm", "t"],
        values=[[d, "ok", s, v, t] for t, v, s, d in VALUES],
    ),
    "old Mac line ends": text().replace("\n", "\r"),
    "aligned with spaces": text(" ", lambda x: f"{x:>12}"),
    "Arduino's monitor": b"\xff\0\xf8ets Jan  8\r\n"
    + text(line=lambda line: f"14:02:11.347 -> {line}\r").encode(),
    "Arduino's plotter": "ready\n"
    + "".join(f"time:{t},speed:{v},setpoint:{s},drive:{d}\n" for t, v, s, d in VALUES),
    "a message between lines": text().replace("\n0.05,", "\nsetpoint reached\n0.05,"),
    "a comment for a header": "# " + text(),
    "milliseconds": text(titles=["millis", *TITLES[1:]], values=changed(0, lambda t: round(1000 * t) + 52)),
    "a clock with no unit": text(values=changed(0, lambda t: round(1e6 * t))),
    "times of day": text(values=changed(0, lambda t: f"14:02:{t:06.3f}")),
    "dates": text(values=changed(0, lambda t: f"2024-03-01 14:02:{t:06.3f}")),
    "no clock": text(titles=TITLES[1:], values=[row[1:] for row in VALUES]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_rows(read, form):
    clean, saved = read(text()).rows, read(FORMS[form]).rows
    for name in clean.dtype.names:
        np.testing.assert_allclose(saved[name], clean[name], atol=1e-6, err_msg=name)


def test_flags_find_columns_by_title_or_number_and_convert_them(read):
    in_counts = changed(3, lambda drive: 256 * drive)
    titled = read(
        text(titles=["t", "v (1/min)", "aim", "pwm"], values=in_counts),
        speed="v",
        setpoint="aim",
        drive="pwm/256",
    )
    bare = read(
        "0,1\n" + text(titles=[], values=in_counts), time="1", speed="2", setpoint="3", drive="4*0.00390625"
    )
    assert titled.rows.tobytes() == bare.rows.tobytes() == read(text()).rows.tobytes()


@pytest.mark.parametrize(
    "damage", ["0.05,48", "5.75,1250.0,0.375", "0.05,nan,1250,0.3", '0.05,"4\xff', "0.05,1,2,30.06,1,2,3"]
)
@pytest.mark.parametrize("clock", [{}, {"time": ""}])
def test_a_damaged_line_is_a_lost_state(read, damage, clock):
    lines = text().splitlines()
    log = read("\n".join([*lines[:6], damage, *lines[7:]]), **clock)
    assert log.rows["steps"].tolist() == [0, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1]
    assert log.rows["state"][:, 0].tolist() == [row[1] for row in VALUES[:5] + VALUES[6:]]
    assert log.notes == ["damaged lines that were left out: 1, from line 7 on"]


def test_a_missing_drive_is_marked_and_one_past_its_range_is_clipped(read):
    log = read(text(values=changed(3, lambda drive: {1: 1.7, 0.5: ""}.get(drive, drive))))
    assert (log.rows["action"][1], np.flatnonzero(log.rows["flags"] & NO_ACTION).tolist()) == (1, [5])
    assert log.notes == ["drive was clipped to its range of -1 to 1 on 1 lines"]


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("time", lambda i: i % 6 / 100),
        ("time", lambda i: i / 100 + 60 * (i >= 6)),
        ("step", lambda i: i % 6),
        ("episode", lambda i: {0: "run A", 6: "run B"}.get(i, "")),
        ("truncated", lambda i: i == 5),
    ],
)
def test_episodes_are_told_apart(read, title, cell):
    rows = read(
        text(titles=[title, *TITLES[1:]], values=[[cell(i), *row[1:]] for i, row in enumerate(VALUES)])
    ).rows
    assert rows["steps"].tolist() == [0, 1, 1, 1, 1, 1] * 2
    assert (rows["flags"][5] & TRUNCATED, rows["flags"][6], rows["action"][6]) == (TRUNCATED, FIRST, 0)


def test_with_nothing_else_a_repeated_header_begins_an_episode(read):
    assert np.flatnonzero(read(2 * FORMS["no clock"]).rows["steps"] == 0).tolist() == [0, 12]


def test_a_clock_that_jitters_or_is_coarser_than_a_step_loses_no_state(read):
    chance = random.Random(0)
    for clock in (lambda i: f"{i / 200:.2f}", lambda i: 5 * i + chance.randrange(2)):
        log = read(text(values=[[clock(i), 1, 400, 0] for i in range(400)]), step=0.005)
        assert (log.step_seconds, log.rows["steps"].max()) == (pytest.approx(0.005, rel=0.01), 1)


def test_an_empty_column_of_rewards_is_none(read):
    assert not read(text(titles=[*TITLES, "reward"], values=[[*row, ""] for row in VALUES])).has_rewards


def test_numbered_actions_rewards_and_endings(read):
    content = "state,action,reward,terminated\n0,1,,0\n1,0,-1,0\n2,,5,TRUE\n0,0,,0\n"
    rows = read(content, Spec("steps", 2, states=3)).rows
    assert [rows[name][:3].tolist() for name in ("action", "reward")] == [[0, 1, 0], [0, -1, 5]]
    assert rows["flags"][2] == TERMINATED
    with pytest.raises(UsageError, match="line 4 has 2 for state, and not a whole number from 0 to 1"):
        read(content, Spec("steps", 2, states=2))


def test_an_angle_that_counts_past_a_turn_is_wrapped_and_one_in_degrees_is_refused(read):
    spec = replace(SPEC, low=(-math.pi, 300), high=(math.pi, 1300), wraps=(0,))
    angles = read(text(values=changed(1, lambda v: v / 100)), spec).rows["state"][:, 0]
    assert angles == pytest.approx([math.remainder(row[1] / 100, math.tau) for row in VALUES])
    with pytest.raises(UsageError, match="convert its units"):
        read(text(), spec)


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ("", {}, "it is empty"),
        (b"PK\x03\x04", {}, "save it as CSV"),
        (text(values=[]), {}, "no lines of numbers"),
        (text(values=VALUES[:1]), {"time": ""}, "holds no step"),
        (text(titles=[]), {}, "no column for speed; it has no header.*--column speed=TITLE"),
        (
            text(titles=["t", "\x1b[2Jv", "setpoint", "drive"]),
            {},
            r"no column for speed; its columns are t, \?\[2Jv",
        ),
        (text(titles=["speed", *TITLES[1:]]), {}, "2 columns for speed"),
        (text(), {"sped": "2"}, "--column knows speed, setpoint, drive, time,.* and not sped"),
        (text(), {"reward": "gain"}, "no column for reward"),
        (text(), {"drive": "9"}, "12 of its 12 lines have no number for column 9"),
        (text(), {"drive": "4/0"}, "scales by 0"),
        (
            text(titles=["t", "speed [rad/s]", "setpoint", "drive"]),
            {},
            r"speed \[rad/s\] is not in the plant's rpm",
        ),
        (text(values=changed(2, lambda s: s / 60)), {}, "line 2 has 20.8.* runs from 300 to 1300"),
        (text(values=changed(3, lambda d: 100 * d)), {}, "line 2 has 100.0 for drive.*FACTOR"),
        (text(values=changed(3, lambda d: 255 if d == 1 else -1)), {}, "line 2 has 255 for drive.*FACTOR"),
        (text(values=changed(0, lambda t: 0)), {}, "time never rises"),
        (
            text(values=changed(1, lambda v: "ovf" if v > 500 else v)),
            {},
            "6 of its 12 lines.*line 8: 0.06 . ovf",
        ),
        (text(";", values=[[1, "1,250", 400, 0]] * 3), {}, "line 2 has 1,250, whose comma may mark"),
        (text(number=german), {}, "a cell too many or too few"),
    ],
)
def test_what_would_be_misread_is_refused_by_its_cause(read, content, columns, cause):
    with pytest.raises(UsageError, match=f"cannot learn from .*log.csv: .*{cause}"):
        read(content, **columns)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_BYTES", 100)
    with pytest.raises(UsageError, match="over the limit"):
        read(text())


@pytest.mark.filterwarnings("error")
def test_seeded_damage_is_refused_or_gives_finite_rows(read):
    chance, read_whole = random.Random(0), 0
    for _ in range(300):
        content = bytearray(text(titles=[*TITLES, "reward"], values=[[*row, -1] for row in VALUES]).encode())
        for _ in range(chance.randrange(1, 6)):
            at = chance.randrange(len(content))
            content[at : at + chance.randrange(4)] = chance.choice(
                [b"", b",", b"\n", b"e99", b"e999", b'"', b"-", b"\xff"]
            )
        try:
            rows = read(bytes(content)).rows
        except UsageError:
            continue
        read_whole += 1
        assert all(np.isfinite(rows[name]).all() for name in rows.dtype.names)
    assert read_whole > 100
