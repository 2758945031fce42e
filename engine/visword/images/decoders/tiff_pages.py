"""Conversion of the samples of TIFF pages to RGB."""

from collections.abc import Callable, Iterable

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from visword.images.intensity import (
    compose_channels,
    convert_to_rgb,
    estimate_channel_ranges,
    estimate_photographic_range,
)
from visword.numerics.arrays import NumericArray, PixelArray

SampleConverter = Callable[[NumericArray], PixelArray]  # takes (height, width, channels)


def create_converter(page: tifffile.TiffPage, channel_count: int, samples: Iterable[NumericArray]) -> SampleConverter:
    """Return one conversion for all planes that are stored like `page` and have `channel_count` channels.

    `samples` are some of those planes. They are read only if a range must be estimated.
    """
    is_one_page = channel_count == page.samplesperpixel
    has_alpha = is_one_page and channel_count in (2, 4) and any(page.extrasamples)
    is_gray = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
    is_padded = is_one_page and channel_count == 4 and not is_gray and page.dtype == np.uint8
    if not (has_alpha or is_padded or channel_count == 1 or (channel_count == 3 and is_one_page)):
        ranges = estimate_channel_ranges(samples)
        return lambda array: compose_channels(array, ranges)
    color_count = 3 if channel_count >= 3 else 1
    display_range = None
    if page.bitspersample < 8:
        display_range = (0.0, 2.0**page.bitspersample - 1)
    elif page.dtype != np.uint8:
        colors = (array[..., :color_count] for array in samples)
        display_range = estimate_photographic_range(colors, is_color=color_count > 1)

    def convert_samples(array: NumericArray) -> PixelArray:
        pixels = convert_to_rgb(array if has_alpha else array[..., :color_count], display_range)
        return ~pixels if page.photometric == PHOTOMETRIC.MINISWHITE else pixels

    return convert_samples


def group_channel_pages(series: tifffile.TiffPageSeries, page_count: int, *, is_composite: bool) -> list[list[int]]:
    """Return the indices, among the `page_count` pages of `series`, of each plane's channels.

    Without `is_composite`, each channel is a plane.
    """
    axes = series.axes[: len(series.axes) - len(series.keyframe.shape)]
    shape = series.shape[: len(axes)]
    if not (is_composite and "C" in axes and series.keyframe.samplesperpixel == 1 and np.prod(shape) == page_count):
        return [[index] for index in range(page_count)]
    indices = np.moveaxis(np.arange(page_count).reshape(shape), axes.index("C"), -1)
    return indices.reshape(-1, indices.shape[-1]).tolist()
