"""Image ids, and the paths and names from which they are derived."""

import hashlib
import os
import re
from collections.abc import Callable
from typing import Self

from visword.errors import InputError

ID_LENGTH = 16  # hexadecimal digits
_UPLOAD_DIGEST_LENGTH = 12
_MAX_UPLOAD_NAME_LENGTH = 200


class ImageId(str):
    """A validated id. Unlike a plain string, it is never interpreted as a path."""

    def __new__(cls, text: str) -> Self:
        if not is_image_id(text):
            raise InputError(f'"{text[:100]}" is not an image\'s id; expected {ID_LENGTH} hexadecimal digits')
        return super().__new__(cls, text)


def compute_image_id(path: str, frame: int | None = None) -> str:
    """Return the id of `frame` of a new file at `path`, unless another image has it. Frame 0 has the file's own id.

    An id is a hash, so it needs no escaping in a query, and the order of ids is effectively random.
    """
    key = os.fsencode(path) + (b"\0%d" % frame if frame else b"")
    return hashlib.blake2b(key, digest_size=ID_LENGTH // 2).hexdigest()


def is_image_id(text: str) -> bool:
    """Return whether `text` has the form of an id."""
    return re.fullmatch(rf"[0-9a-f]{{{ID_LENGTH}}}", text) is not None


def canonicalize_path(path: str | os.PathLike[str], resolve: Callable[[str], str] = os.path.realpath) -> str:
    """Return `path` with its directory passed through `resolve`. A symbolic link to a file keeps its own name."""
    directory, name = os.path.split(os.fspath(path))
    return os.path.join(resolve(directory), name)


def build_content_name(data: bytes) -> str:
    """Return the name of an image that was added as `data`, without a path or a name."""
    return f"image-{hashlib.sha256(data).hexdigest()[:ID_LENGTH]}"


def build_upload_name(data: bytes, filename: str | None) -> str:
    """Return the name of the upload `data`. It is never a local path, whatever the client's `filename` is."""
    base_name = re.split(r"[\\/]", filename or "")[-1][-_MAX_UPLOAD_NAME_LENGTH:]
    return f"upload:{hashlib.sha256(data).hexdigest()[:_UPLOAD_DIGEST_LENGTH]}/{base_name or 'image'}"


def get_group_key(image_id: str, group: str | None) -> str:
    """Return a key that the images of `group` share. An image without a group gets its own, from `image_id`."""
    return f"group {group}" if group else image_id
