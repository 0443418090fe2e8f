"""Plants written in Python, and the loop that ticks them."""

from sim_plant.server import serve
from sim_plant.tasks import TaskOptions, load_task

__all__ = ["TaskOptions", "load_task", "serve"]
