import pytest

from tests.check.bench import Time


@pytest.fixture
def bench_time(monkeypatch):
    """The check keeps the bench's time, so it takes none, and no load can change what it finds."""
    Time.now = 0.0
    for module in (
        "controller.check.moving",
        "controller.check.still",
        "protocol.connection",
        "protocol.waiting",
    ):
        monkeypatch.setattr(f"{module}.clock", lambda: Time.now)
    monkeypatch.setattr("protocol.waiting._MARGIN", 0.0)
