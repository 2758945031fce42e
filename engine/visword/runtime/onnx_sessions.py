"""ONNX Runtime sessions."""

import functools
import os
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from visword.errors import ViswordError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_LOG_SEVERITY_ERROR = 3


def check_device(device: str) -> None:
    """Raise an error if the installed onnxruntime does not support `device`. There is no fallback to the CPU."""
    if device != "cpu" and _PROVIDERS[device] not in _import_onnxruntime().get_available_providers():
        raise ViswordError(
            "this onnxruntime cannot use a GPU; run `pip uninstall onnxruntime && pip install onnxruntime-gpu`, "
            "or use --device cpu"
        )


def _import_onnxruntime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


@functools.cache
def load_session(path: Path, device: str, thread_count: int) -> "InferenceSession":
    """Load the model at `path` on `device`, with `thread_count` threads per run (0 means one per core)."""
    onnxruntime = _import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_SEVERITY_ERROR
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.force_spinning_stop", "1")  # frees the cores for Solr
    try:
        session = onnxruntime.InferenceSession(path, options, providers=[_PROVIDERS[device]])
    except Exception as error:  # onnxruntime's exceptions have no common base class
        raise ViswordError(f"{path} cannot be loaded as an ONNX model: {error}") from error
    if _PROVIDERS[device] not in session.get_providers():
        raise ViswordError("no working CUDA device was found; check the driver, or use --device cpu")
    session.disable_fallback()  # otherwise `run` switches to the CPU when the provider fails
    return session
