"""A serial cable for tests: two ptys, and a thread that carries bytes between them."""

import contextlib
import threading
import time

from protocol.links.ports import make_pty


class Wire:
    """`to_controller` and `to_plant` turn the bytes that were read into the pieces to pass on."""

    def __init__(self, folder, to_controller=lambda data: [data], to_plant=lambda data: [data], every=0.0):
        self.plant_end, self.controller_end = folder / "plant", folder / "controller"
        self.to_controller, self.to_plant, self._every = to_controller, to_plant, every
        self._plant, self._controller = make_pty(self.plant_end), make_pty(self.controller_end)
        self._open = True
        self._threads = [threading.Thread(target=self._carry, args=(way,)) for way in (True, False)]
        for thread in self._threads:
            thread.start()

    def _carry(self, to_controller):
        while self._open:
            source, target = (self._plant, self._controller)[:: 1 if to_controller else -1]
            with contextlib.suppress(OSError, ValueError):
                if source and (data := source.read(0.02)) and target:
                    for piece in (self.to_controller if to_controller else self.to_plant)(data):
                        target.write(piece)
            if not source or (to_controller and self._every):
                time.sleep(self._every or 0.01)

    def unplug(self):
        port, self._controller = self._controller, None
        time.sleep(0.1)  # Until no thread is using it.
        port.close()

    def plug_in(self):
        self._controller = make_pty(self.controller_end)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._open = False
        for thread in self._threads:
            thread.join()
        for port in filter(None, (self._plant, self._controller)):
            port.close()
