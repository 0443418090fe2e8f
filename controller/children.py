"""Helper processes that end when their parent does, however it ends."""

import multiprocessing
import os
import subprocess
import sys
import threading
from typing import Any


def spawn(module: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Run `module.main()`. It has its own process group, so Ctrl-C reaches only the parent.

    The child is to end when its standard input does.
    """
    code = f"import sys; sys.path[:] = {sys.path!r}; from {module} import main; main()"
    own_group: dict[str, Any] = {"process_group": 0} if os.name == "posix" else {}
    threads = {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, env=threads | dict(os.environ), **own_group, **options
    )


def exit_with_parent() -> None:
    """For a multiprocessing worker."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
