"""Conversion from an embedded ICC profile to sRGB."""

import functools
import io
from typing import TYPE_CHECKING

import numpy as np

from visword.numerics.arrays import PixelArray

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_COLOR_SPACE_SLICE = slice(16, 20)  # of a profile's header


def convert_to_srgb(pixels: PixelArray, profile: bytes | None) -> PixelArray:
    """Convert RGB or CMYK `pixels` from the color space of `profile`. Without a usable one they are returned."""
    if not profile or not (transform := load_transform(profile, mode := "CMYK" if pixels.shape[2] == 4 else "RGB")):
        return pixels
    from PIL import Image

    return np.asarray(transform.apply(Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())))


@functools.lru_cache(16)
def load_transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """Return the transform of Pillow's `mode` from `profile`, or None if that is sRGB, corrupt or for another mode."""
    from PIL import ImageCms

    if profile[_COLOR_SPACE_SLICE].strip() != mode.encode():
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if (source.profile.profile_description or "").lower().startswith("srgb"):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
