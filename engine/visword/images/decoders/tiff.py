"""TIFF of any bit depth through tifffile: pages, and ImageJ, OME and volumetric stacks."""

import functools
import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from visword.images.decoders.color_profiles import convert_to_srgb
from visword.images.decoders.request import FrameRequest, NotIndexableError
from visword.images.decoders.slides import decode_slide
from visword.images.decoders.stills import apply_orientation, convert_pillow_image, open_pillow_image
from visword.images.decoders.tiff_pages import SampleConverter, create_converter, group_channel_pages
from visword.images.decoders.tiff_slides import is_label_page, open_slide
from visword.images.intensity import sample_indices
from visword.images.pixels import DecodedImage, check_image_size
from visword.numerics.arrays import NumericArray

_DIRECT_PHOTOMETRICS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_MAX_VOLUME_VALUES = 1 << 30

logging.getLogger("tifffile").setLevel(logging.CRITICAL)


class _Plane(NamedTuple):
    """An image that is stored like `page`. `read` returns (height, width, `channel_count`)."""

    page: tifffile.TiffPage
    channel_count: int
    read: Callable[[], NumericArray]

    @property
    def layout(self) -> Hashable:
        """Planes with equal layouts share a display range."""
        return self.page.shaped, self.page.dtype, self.page.photometric, self.channel_count


def decode_tiff(file: BinaryIO, request: FrameRequest) -> Iterator[DecodedImage]:
    """Yield the planes of `file`, or the tiles of its slide, for `request`."""
    is_ndpi = getattr(file, "name", "").lower().endswith(".ndpi")  # only the suffix tells that its offsets have 64 bits
    name = "image.ndpi" if is_ndpi else "image.tif"
    # Metadata may name companion files, which must not be opened.
    with tifffile.TiffFile(file, name=name, _multifile=False, is_mmstack=False, is_ndtiff=False) as tiff:
        check_image_size(1, 1, len(tiff.pages))
        if slide := open_slide(tiff):
            yield from decode_slide(slide, request)
            return
        planes = _list_planes(tiff)
        check_image_size(1, 1, len(planes))
        by_layout = defaultdict(list)
        for plane in planes:
            by_layout[plane.layout].append(plane)

        @functools.cache
        def get_converter(layout: Hashable) -> SampleConverter:
            similar = by_layout[layout]
            samples = (similar[index].read() for index in sample_indices(len(similar)))
            return create_converter(similar[0].page, similar[0].channel_count, samples)

        for index in request.select_frames(len(planes)):
            page, channel_count, read = plane = planes[index]
            check_image_size(page.imagewidth, page.imagelength * max(1, channel_count // 4))
            if page.photometric in _DIRECT_PHOTOMETRICS:
                pixels = get_converter(plane.layout)(samples := read())
                pixels = convert_to_srgb(pixels, page.tags.valueof("InterColorProfile"))
                decoded = apply_orientation(pixels, int(page.tags.valueof("Orientation", 1)))
                decoded.samples = samples
            else:  # Pillow converts the other color models: palette, CMYK, YCbCr, Lab
                image = open_pillow_image(file)
                image.seek(page.index)
                decoded = convert_pillow_image(image)
            decoded.frame = index if len(planes) > 1 else None
            yield decoded


def _list_planes(tiff: tifffile.TiffFile) -> list[_Plane]:
    if not len(tiff.pages):
        raise ValueError("it has no page; it may be truncated")
    if (tiff.is_imagej or tiff.is_ome or tiff.is_shaped) and tiff.pages.first.photometric in _DIRECT_PHOTOMETRICS:
        is_composite = not tiff.is_imagej or (tiff.imagej_metadata or {}).get("mode") == "composite"
        if any(series.is_truncated or (is_composite and "C" in series.axes) for series in tiff.series):
            return [plane for series in tiff.series for plane in _list_series_planes(series, is_composite)]
    all_pages = [page.aspage() for page in tiff.pages]
    # Reduced pages are pyramid levels or previews of another page.
    pages = [page for page in all_pages if not (page.is_reduced or page.is_mask)] or all_pages
    if len(pages) > 1 and not (pages := [page for page in pages if not is_label_page(page)]):
        raise NotIndexableError("a slide's label or overview, which may name the patient")
    read_page = functools.lru_cache(1)(_read_page)
    return [
        _Plane(page, page.samplesperpixel, lambda page=page, depth=depth: read_page(page)[depth])  # type: ignore[misc]
        for page in pages
        for depth in range(page.imagedepth)
    ]


def _list_series_planes(series: tifffile.TiffPageSeries, is_composite: bool) -> list[_Plane]:
    keyframe = series.keyframe
    check_image_size(1, 1, page_count := series.size // keyframe.size)

    def read_page(index: int) -> NumericArray:
        if not series.is_truncated:
            return _read_page(page)[0] if (page := series[index]) else np.zeros(keyframe.shaped[2:], keyframe.dtype)
        # The pixels of all planes follow those of the only page, as ImageJ writes a stack above 4 GB.
        handle = keyframe.parent.filehandle
        handle.seek(keyframe.dataoffsets[0] + index * keyframe.nbytes)
        array = handle.read_array(np.dtype(keyframe.dtype).newbyteorder(keyframe.parent.byteorder), keyframe.size)
        return _move_samples_last(array, keyframe)[0]

    def read_channels(indices: list[int]) -> NumericArray:
        return np.concatenate(list(map(read_page, indices)), axis=-1)

    return [
        _Plane(keyframe, len(indices) * keyframe.samplesperpixel, functools.partial(read_channels, indices))
        for indices in group_channel_pages(series, page_count, is_composite=is_composite)
    ]


def _read_page(page: tifffile.TiffPage | tifffile.TiffFrame) -> NumericArray:
    keyframe = page.keyframe
    assert keyframe
    if keyframe.size > _MAX_VOLUME_VALUES:
        raise ValueError(f"a page of {keyframe.size:,} values exceeds the limit of {_MAX_VOLUME_VALUES:,}; split it")
    return _move_samples_last(page.asarray(maxworkers=1), keyframe)


def _move_samples_last(array: NumericArray, page: tifffile.TiffPage) -> NumericArray:
    """Return the `array` of `page` as (depth, height, width, samples)."""
    return np.moveaxis(array.reshape(page.shaped), 0, -1).reshape(*page.shaped[1:4], -1)
