import gc
import os

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_runtest_setup():
    """What earlier tests and the compiler left is not searched for garbage again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    """A run with no --checkpoint must not save into the developer's home."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
