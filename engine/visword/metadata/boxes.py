"""Rectangles in an image, in pixels and in normalized coordinates."""

import re
from typing import NamedTuple

from visword.errors import InputError

Region = tuple[int, int, int, int]  # a `Box`, or a caller's plain tuple of the same values


class Box(NamedTuple):
    """A rectangle in the original image's pixels."""

    x: int
    y: int
    width: int
    height: int


class NormalizedBox(NamedTuple):
    """A rectangle in fractions of the image's width and height."""

    left: float
    top: float
    right: float
    bottom: float


def parse_box(text: str) -> Box:
    """Parse `text` of the form `X,Y,W,H`."""
    if not re.fullmatch(r"( *[+-]?\d{1,9} *,){3} *[+-]?\d{1,9} *", text):
        raise InputError(f'region must be four whole numbers X,Y,W,H, got "{text[:50]}"')
    return Box(*map(int, text.split(",")))


def normalize_box(region: Region, image_size: tuple[int, int]) -> NormalizedBox:
    """Convert `region`, which must lie inside an image of `image_size` (width, height) pixels."""
    (x, y, width, height), (image_width, image_height) = region, image_size
    if min(x, y) < 0 or min(width, height) < 1 or x + width > image_width or y + height > image_height:
        raise InputError(
            f"region {x},{y},{width},{height} is not inside the image, which is {image_width} × {image_height} pixels"
        )
    return NormalizedBox(x / image_width, y / image_height, (x + width) / image_width, (y + height) / image_height)


def denormalize_box(box: NormalizedBox, image_size: tuple[int, int]) -> Box:
    """Convert `box` to at least one pixel of an image of `image_size` (width, height)."""
    left, top, right, bottom = (round(edge * side) for edge, side in zip(box, image_size * 2, strict=True))
    return Box(left, top, max(1, right - left), max(1, bottom - top))
