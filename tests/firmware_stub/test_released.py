"""Boards that were flashed with version 0.1.0 keep working. Never make the files in released/ again."""

from pathlib import Path

from protocol.controller_session import ControllerSession
from protocol.framing import Deframer, frame
from protocol.messages import FIRST, TERMINATED, decode, encode
from sim_plant.tasks.mountain_car import MountainCar
from tests.firmware_stub.board import TOKEN

RELEASED = Path(__file__).parent / "released"


def test_the_controller_reads_and_writes_the_bytes_of_a_released_board():
    session, line, readings, actions = ControllerSession(), Deframer(), [], iter([2, 0, 0])
    session.token = TOKEN
    session.start()
    for way, data in map(str.split, (RELEASED / "session.txt").read_text().splitlines()[1:]):
        if way == ">":
            message = session.answer(readings[-1].tick, next(actions), 0) if readings else session.advance(0)
            assert frame(encode(message)).hex() == data
        else:
            line.feed(bytes.fromhex(data))
            readings += filter(None, [session.receive(decode(payload), 0) for payload in line.payloads])
            line.payloads.clear()
    assert (session.spec.misfit(MountainCar.spec), session.hello.step_seconds, line.damaged) == (
        None,
        0.01,
        0,
    )
    assert [(r.state, r.reward, r.action, r.flags) for r in readings] == [
        ((-0.5, 0), 0, 0, FIRST),
        ((-0.25, 0.03125), -1, 2, 0),
        ((0.5, 0.0625), 0, 0, TERMINATED),
        ((-0.5, 0), 0, 0, FIRST),
    ]
