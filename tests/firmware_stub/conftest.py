import pytest

from tests.firmware_stub.c_plant import CBoard
from tests.firmware_stub.micro_plant import MicroBoard


@pytest.fixture(params=[CBoard, MicroBoard], ids=["c", "micropython"])
def board(request):
    """Makes a `Board`, so that each test runs on both libraries."""
    return request.param
