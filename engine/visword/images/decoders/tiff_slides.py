"""The pyramid of a whole-slide TIFF: Aperio SVS, Hamamatsu NDPI, Philips, Leica, Ventana, OME or a generic one."""

import math
import re
from collections.abc import Iterator

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, RESUNIT

from visword.images.decoders.slides import Level, Slide
from visword.images.decoders.tiff_pages import SampleConverter, create_converter, group_channel_pages
from visword.images.intensity import sample_indices
from visword.images.pixels import MAX_PIXELS, check_image_size
from visword.numerics.arrays import NumericArray, PixelArray

_SLIDE_FLAGS = {"svs", "ndpi", "philips", "scn", "bif", "qpi"}
_LABEL_PATTERN = re.compile(r"(?<![a-z])(label|macro|overview|thumbnail)(?![a-z=])", re.IGNORECASE)
_MAX_LABEL_DESCRIPTION_LENGTH = 200
_MIN_LEVEL_FACTOR, _MAX_LEVEL_ASPECT_ERROR = 1.8, 0.03
_MAX_MICROGRAPH_PIXELS = 25_000_000  # a larger tiled image at a microscope's resolution is no single photograph
_RESOLUTION_PATTERN = re.compile(r'\bMPP ?= ?([\d.]+)|PhysicalSizeX="([\d.]+)"|ScanRes="([\d.]+)"')
_MAGNIFICATION_PATTERN = re.compile(r"\b(?:AppMag|mag) ?= ?(\d+)")
_RESOLUTION_AT_1X = 10  # micrometers per pixel
_PLAUSIBLE_RESOLUTIONS = (0.05, 4)
_MICROMETERS_PER_UNIT = {RESUNIT.INCH: 25_400, RESUNIT.CENTIMETER: 10_000}


def is_label_page(page: tifffile.TiffPage) -> bool:
    """Return whether `page` is described as a slide's label or macro image, which may name the patient."""
    names = (page.description, str(page.tags.valueof("PageName", "")))
    return any(len(name) <= _MAX_LABEL_DESCRIPTION_LENGTH and _LABEL_PATTERN.search(name) for name in names)


def open_slide(tiff: tifffile.TiffFile) -> Slide | None:
    """Return the slide in `tiff`, or None if it holds ordinary images."""
    if not (tiff.is_ndpi or any(getattr(page, "is_tiled", False) for page in tiff.pages[:3])):
        return None
    all_series = [series for series in tiff.series if not is_label_page(series.keyframe)]
    if not (tiled := [series for series in all_series if series.keyframe.is_tiled or tiff.is_ndpi]):
        return None
    base = max(tiled, key=lambda series: series.keyframe.imagewidth * series.keyframe.imagelength)
    page = base.keyframe
    candidates = {id(level.keyframe): level for series in (base, *tiled) for level in series.levels}
    levels = [level for level in candidates.values() if _is_level_of(page, level.keyframe)]
    resolution, pixel_count = _read_resolution(tiff, page), page.imagewidth * page.imagelength
    has_label = len(all_series) < len(tiff.series)
    is_large = pixel_count > (_MAX_MICROGRAPH_PIXELS if resolution else MAX_PIXELS)
    if not (len(levels) > 1 or has_label or is_large or _SLIDE_FLAGS & tiff.flags):
        return None
    sources = [_SegmentSource(level) for level in sorted(levels, key=lambda level: -level.keyframe.imagewidth)]
    convert = create_converter(page, sources[0].channel_count, sources[-1].sample_segments())
    return Slide([source.create_level(convert) for source in sources], resolution)


def _is_level_of(base: tifffile.TiffPage, page: tifffile.TiffPage) -> bool:
    aspect_ratio = page.imagewidth / page.imagelength * base.imagelength / base.imagewidth
    is_reduced = (
        page.imagewidth < base.imagewidth / _MIN_LEVEL_FACTOR and abs(aspect_ratio - 1) < _MAX_LEVEL_ASPECT_ERROR
    )
    return page is base or (is_reduced and (page.dtype, page.samplesperpixel) == (base.dtype, base.samplesperpixel))


class _SegmentSource:
    """The tiles or strips of the central plane of `series`, with all its channels."""

    def __init__(self, series: tifffile.TiffPageSeries) -> None:
        self._keyframe = keyframe = series.keyframe
        planes = group_channel_pages(series, len(series), is_composite=True)
        self._pages = [page for index in planes[len(planes) // 2] if (page := series[index])]
        self.channel_count = len(self._pages) * keyframe.samplesperpixel
        self._height = keyframe.tilelength or min(keyframe.rowsperstrip, keyframe.imagelength)
        self._width = keyframe.tilewidth or keyframe.imagewidth
        self._column_count = math.ceil(keyframe.imagewidth / self._width)
        self._segment_count = math.ceil(keyframe.imagelength / self._height) * self._column_count
        if keyframe.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
            raise ValueError(f"a slide with the color model {keyframe.photometric!r} is not read; convert it to RGB")

    def create_level(self, convert: SampleConverter) -> Level:
        def read_segment(row: int, column: int) -> PixelArray | None:
            array = self._read_segment(row * self._column_count + column)
            return None if array is None else convert(array)

        return Level(self._keyframe.imagewidth, self._keyframe.imagelength, self._width, self._height, read_segment)

    def sample_segments(self) -> Iterator[NumericArray]:
        return (array for array in map(self._read_segment, sample_indices(self._segment_count)) if array is not None)

    def _read_segment(self, index: int) -> NumericArray | None:
        keyframe, parts = self._keyframe, []
        check_image_size(self._width, self._height)
        for page in self._pages:
            for plane in range(keyframe.shaped[0]):
                segment = plane * self._segment_count + index
                if not page.databytecounts[segment]:
                    return None
                page.parent.filehandle.seek(page.dataoffsets[segment])
                data = page.parent.filehandle.read(page.databytecounts[segment])
                if len(data) < page.databytecounts[segment]:
                    raise ValueError("the slide is truncated; copy it again")
                array, _, _ = keyframe.decode(data, segment, jpegtables=page.jpegtables, jpegheader=keyframe.jpegheader)
                assert array is not None
                parts.append(array[0])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def _read_resolution(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> float | None:
    description = f"{page.description} {tiff.pages.first.description}"
    candidates = [float(match[match.lastindex or 0]) for match in _RESOLUTION_PATTERN.finditer(description)]
    if page.resolution[0] and page.resolutionunit in _MICROMETERS_PER_UNIT:
        candidates.append(_MICROMETERS_PER_UNIT[RESUNIT(page.resolutionunit)] / page.resolution[0])
    candidates += [_RESOLUTION_AT_1X / max(1, int(text)) for text in _MAGNIFICATION_PATTERN.findall(description)]
    low, high = _PLAUSIBLE_RESOLUTIONS
    return next((value for value in candidates if low <= value <= high), None)
