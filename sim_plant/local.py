"""A plant in the controller's own process, behind the same messages and rules as any other."""

from collections import deque

from protocol.errors import TickwiseError, UsageError
from protocol.links import Link
from protocol.messages import Encoder, decode
from protocol.plant_session import PlantSession
from sim_plant.device import PlantDevice
from sim_plant.faults import Faults
from sim_plant.plant import Plant, call_if_there


class LocalLink(Link):
    """The plant runs in lockstep, and its clock stands still, so nothing is ever repeated or timed out."""

    def __init__(self, plant: Plant, seed: int, faults: Faults = Faults()) -> None:  # noqa: B008
        super().__init__(plant.spec.name)
        if hasattr(plant, "actuate"):
            raise UsageError(
                f"{plant.spec.name} has actuate(), so it is taken to be hardware, which trials would drive "
                "with no clock and several copies at once; use controller demo"
            )
        self._device = PlantDevice(plant, seed, faults.noise)
        self._session = PlantSession(
            self._device, 0.0, float, delay_ticks=faults.delay_ticks, step_seconds=self._device.step_seconds
        )
        self._replies: deque[bytes] = deque()
        self._encode = Encoder().encode
        self._device.go_safe()

    def send(self, payload: bytes, to: bytes = b"") -> None:
        if reply := self._session.receive(decode(payload)):
            self._replies.append(self._encode(reply))

    def receive(self, timeout: float) -> bytes | None:
        if self._replies:
            return self._replies.popleft()
        if self._session.deadline == 0 and (message := self._session.advance()):
            return self._encode(message)
        if timeout and (fault := self._device.fault()):
            raise TickwiseError(f"the plant latched a fault: {fault}")
        return None

    def close(self) -> None:
        self._session.release()
        call_if_there(self._device.plant, "close")
