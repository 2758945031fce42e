"""Cutting a whole-slide image into tiles of tissue, with memory that does not grow with its size."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cachetools
import cv2
import numpy as np

from visword.images.decoders.request import FrameRequest
from visword.images.pixels import TILE_SIDE, DecodedImage, check_image_size, resize_image
from visword.metadata.boxes import Box
from visword.numerics.arrays import PixelArray

TILE_RESOLUTION = 0.5  # micrometers per pixel, or 20×. A slide is reduced by a whole factor, and never enlarged.
MIN_TISSUE_FRACTION = 0.1  # of a tile

_MIN_OVERVIEW_TILE_SIDE = 4  # pixels of a tile in the level by which background is skipped without being read
_LEVEL_TOLERANCE = 1.05
_SEGMENT_CACHE_BYTES = 192 << 20  # a few rows of the segments of a slide 100,000 pixels wide
_MAX_BLACK_LEVEL, _MIN_GLASS_LEVEL, _MAX_GLASS_CHROMA = 20, 205, 14
_MIN_TISSUE_DEVIATION = 2.0  # gray levels; tinted glass is uniform


class Level(NamedTuple):
    """One resolution of a slide. `read_segment` returns the RGB pixels that are stored at a row and a column."""

    width: int
    height: int
    segment_width: int
    segment_height: int
    read_segment: Callable[[int, int], PixelArray | None]


class Slide(NamedTuple):
    """The `levels` of a slide, finest first, and its `resolution` in micrometers per pixel if that is known."""

    levels: list[Level]
    resolution: float | None


def decode_slide(slide: Slide, request: FrameRequest) -> Iterator[DecodedImage]:
    """Yield the tissue tiles of `slide` for `request`. A tile's frame is its row-major index in the whole grid."""
    grid = _TileGrid(slide)
    has_tissue = False
    for frame in range(request.start, grid.row_count * grid.column_count):
        # Rows alternate among partitions, because tissue may fill only one half of a slide.
        is_requested = frame // grid.column_count % request.partition_count == request.partition_index
        if is_requested and (pixels := grid.read_tissue(frame)) is not None:
            has_tissue = True
            yield DecodedImage(pixels, (TILE_SIDE, TILE_SIDE), frame, tile=grid.get_box(frame))
    if not (has_tissue or request.start or request.partition_count > 1):
        raise ValueError("the slide shows no tissue")


class _TileGrid:
    def __init__(self, slide: Slide) -> None:
        self._base = base = slide.levels[0]
        self._extent = TILE_SIDE * max(1, round(TILE_RESOLUTION / (slide.resolution or TILE_RESOLUTION)))
        self.row_count, self.column_count = math.ceil(base.height / self._extent), math.ceil(base.width / self._extent)
        check_image_size(TILE_SIDE, TILE_SIDE, self.row_count * self.column_count)
        self._level = self._select_level(slide.levels, TILE_SIDE)
        self._overview = self._select_level(slide.levels, _MIN_OVERVIEW_TILE_SIDE)
        for level in (self._level, self._overview):
            check_image_size(level.segment_width, level.segment_height)
        self._segments: cachetools.LRUCache[tuple[int, int, int], PixelArray | None] = cachetools.LRUCache(
            _SEGMENT_CACHE_BYTES, lambda pixels: 1 if pixels is None else min(pixels.nbytes, _SEGMENT_CACHE_BYTES)
        )

    def get_box(self, frame: int) -> Box:
        y, x = (index * self._extent for index in divmod(frame, self.column_count))
        return Box(x, y, min(self._extent, self._base.width - x), min(self._extent, self._base.height - y))

    def read_tissue(self, frame: int) -> PixelArray | None:
        """Return the tile `frame`, or None if it is background."""
        if self._overview is not self._level and not _measure_tissue(self._read_tile(self._overview, frame)):
            return None
        pixels = resize_image(self._read_tile(self._level, frame), TILE_SIDE, TILE_SIDE)
        is_tissue = _measure_tissue(sample := np.ascontiguousarray(pixels[::4, ::4])) >= MIN_TISSUE_FRACTION
        return pixels if is_tissue and cv2.meanStdDev(sample)[1].max() >= _MIN_TISSUE_DEVIATION else None

    def _select_level(self, levels: list[Level], tile_side: int) -> Level:
        """Return the coarsest of `levels` in which a tile has at least `tile_side` pixels."""
        min_width = self._base.width * tile_side / self._extent / _LEVEL_TOLERANCE
        return min((level for level in levels if level.width >= min_width), key=lambda level: level.width)

    def _read_tile(self, level: Level, frame: int) -> PixelArray:
        """Return the tile `frame` at the resolution of `level`. What the slide lacks is white."""
        scale = level.width / self._base.width
        left, top, side = (round(value * scale) for value in (*self.get_box(frame)[:2], self._extent))
        right, bottom = min(left + side, level.width), min(top + side, level.height)
        pixels = np.full((side, side, 3), 255, np.uint8)
        for row, column in itertools.product(
            range(top // level.segment_height, math.ceil(bottom / level.segment_height)),
            range(left // level.segment_width, math.ceil(right / level.segment_width)),
        ):
            if (key := (level.width, row, column)) not in self._segments:
                self._segments[key] = level.read_segment(row, column)
            if (segment := self._segments[key]) is not None:
                y, x = row * level.segment_height, column * level.segment_width
                part = segment[max(0, top - y) : bottom - y, max(0, left - x) : right - x]
                pixels[max(0, y - top) :, max(0, x - left) :][: part.shape[0], : part.shape[1]] = part
        return pixels


def _measure_tissue(pixels: PixelArray) -> float:
    """Return the fraction of RGB `pixels` that is neither glass nor black."""
    red, green, blue = cv2.split(pixels)
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    is_glass = (darkest >= _MIN_GLASS_LEVEL) & (brightest - darkest <= _MAX_GLASS_CHROMA)
    return np.count_nonzero(~is_glass & (brightest > _MAX_BLACK_LEVEL)) / red.size
