"""Starting child processes on each platform, and the pipes of Python workers."""

import contextlib
import os
import pickle
import subprocess
import sys
from typing import IO, TypedDict

# The values of Win32's process creation flags. `subprocess` defines them on Windows only.
CREATE_NEW_PROCESS_GROUP = 0x00000200
CREATE_NO_WINDOW = 0x08000000
_SINGLE_THREAD_VARIABLES = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class DetachOptions(TypedDict, total=False):
    start_new_session: bool
    creationflags: int


def get_detach_options(platform: str = sys.platform) -> DetachOptions:
    """Return the `Popen` arguments on `platform` for a child that survives Ctrl-C and the closing of the terminal."""
    if platform == "win32":  # Windows ignores `start_new_session`
        return {"creationflags": CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW}
    return {"start_new_session": True}


def start_worker(module_name: str) -> subprocess.Popen[bytes]:
    """Start `main()` of `module_name` in a detached, single-threaded interpreter, with pipes for pickled messages."""
    # Not `multiprocessing`, which would import the caller's script again in every worker.
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {module_name} import main; main()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _SINGLE_THREAD_VARIABLES | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        **get_detach_options(),  # Ctrl-C interrupts the parent, which then terminates its workers
    )


def stop_worker(process: subprocess.Popen[bytes]) -> None:
    """Kill `process`, and close its pipes."""
    process.kill()
    with contextlib.suppress(OSError, ValueError):
        process.communicate()


def open_worker_output() -> IO[bytes]:
    """Return the pipe to a worker's parent. What libraries print goes to standard error from then on."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return output


def send_message(pipe: IO[bytes] | None, message: object) -> None:
    """Write `message` to `pipe`, from which `pickle.load` reads it."""
    assert pipe
    pickle.dump(message, pipe)
    pipe.flush()
