"""Downloading and verifying model weights."""

import functools
import hashlib
import logging
from pathlib import Path
from typing import NamedTuple

from visword.errors import ViswordError

WEIGHTS_FILENAME = "model.safetensors"

logger = logging.getLogger(__name__)


class HubWeights(NamedTuple):
    """A safetensors file on the Hugging Face Hub, at a pinned revision."""

    repository: str
    revision: str
    sha256: str
    megabytes: int


@functools.cache
def compute_file_digest(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the model file at `path`."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ViswordError(f"cannot read the model {path}: {error.strerror}. Give its location with --model") from error


def download_weights(weights: HubWeights, cache_directory: Path) -> Path:
    """Download `weights` into `cache_directory` unless they are there, verify their checksum, and return the path."""
    from huggingface_hub import hf_hub_download

    logger.info("Preparing %s, once (%d MB to download)", weights.repository, weights.megabytes)
    next_step = (
        f"Check the network and retry, give a directory that holds its {WEIGHTS_FILENAME} with --model FOLDER "
        "(or VISWORD_MODEL), or use --recipe salient, which needs no model"
    )
    try:
        path = Path(
            hf_hub_download(weights.repository, WEIGHTS_FILENAME, revision=weights.revision, cache_dir=cache_directory)
        )
    except Exception as error:  # the hub client propagates its HTTP library's exceptions
        raise ViswordError(f"cannot download {weights.repository} ({type(error).__name__}). {next_step}") from error
    if compute_file_digest(path) != weights.sha256:
        path.resolve().unlink()
        raise ViswordError(f"the download of {weights.repository} has the wrong checksum. {next_step}")
    return path
