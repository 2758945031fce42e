"""Rendering a DICOM file's frames to RGB, with one display range per file or series where the header has none."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np
from pydicom.pixels import apply_color_lut

from visword.images.decoders.color_profiles import convert_to_srgb
from visword.images.decoders.dicom.file import DicomFile
from visword.images.decoders.dicom.frames import FrameReader
from visword.images.decoders.dicom.luts import FrameTransform, apply_presentation, find_padding
from visword.images.decoders.dicom.series import Series, find_series
from visword.images.decoders.file_cache import get_cached
from visword.images.intensity import (
    MAX_AIR_VALUE,
    DisplayRange,
    convert_to_rgb,
    estimate_photographic_range,
    estimate_range,
    sample_indices,
    sample_values,
)
from visword.numerics.arrays import FloatArray, NumericArray, PixelArray

_MIN_VISIBLE_LEVELS = 2
_MIN_VISIBLE_FRACTION = 0.001  # of the pixels; fewer may be defective ones
_MAX_DIM_8_BIT_VALUE = 15  # such data is a label map
_PROJECTION_MODALITIES = ("CR", "DX", "MG", "IO", "PX")  # whose series have unrelated exposures


class Renderer:
    """Renders the frames that `reader` reads from `file`."""

    def __init__(self, file: DicomFile, reader: FrameReader) -> None:
        self._file = file
        self._reader = reader

    def render_frame(self, stored: NumericArray, index: int) -> PixelArray:
        """Return RGB pixels for the `stored` values of the frame `index`."""
        file = self._file
        if self._reader.photometric == "PALETTE COLOR":
            stored = apply_color_lut(stored, file.create_dataset())[..., :3]
            white_level = 255 if stored.dtype == np.uint8 or self._has_8_bit_palette else 2**16 - 1
            return convert_to_srgb(convert_to_rgb(stored, (0, white_level)), file.get("ICCProfile"))
        if stored.ndim == 3:
            pixels = convert_to_rgb(stored, None if stored.dtype == np.uint8 else self._color_range)
            return convert_to_srgb(pixels, file.get("ICCProfile"))
        transform, padding = FrameTransform(file, index), find_padding(file, stored)
        gray = transform.apply_voi(stored) if transform.has_voi else None
        if gray is None or not (_is_visible(gray, padding) or self._is_voi_usable):
            gray = transform.apply_range(stored, self._display_range)
        gray = apply_presentation(file, gray)
        if padding is not None:
            np.copyto(gray, 0, where=padding)
        return convert_to_rgb(gray)

    def sample_modality_values(self) -> Iterator[FloatArray]:
        """Yield values of evenly spaced frames in the modality's units, without padding."""
        for index, stored in self._read_sampled_frames():
            padding = find_padding(self._file, stored)
            values = sample_values(stored if padding is None else stored[~padding])
            yield FrameTransform(self._file, index).apply_modality(values)

    @functools.cached_property
    def _is_voi_usable(self) -> bool:
        """Whether the header's windows show anything. A blank frame beside visible ones is right, as is a CT's air."""

        def check_frames() -> bool:
            for index, stored in self._read_sampled_frames():
                transform, padding = FrameTransform(self._file, index), find_padding(self._file, stored)
                if transform.has_voi and _is_visible(transform.apply_voi(stored), padding):
                    return True
            low, high = estimate_range(self.sample_modality_values())
            is_blank = all(np.ptp(values) == 0 for values in self.sample_modality_values() if values.size)
            return is_blank or (self._file.get("Modality") == "CT" and low < high < MAX_AIR_VALUE)

        return get_cached(self._file.stream, "DICOM window", check_frames)

    @functools.cached_property
    def _display_range(self) -> DisplayRange:
        if self._reader.frame_count > 1:
            return get_cached(self._file.stream, "DICOM range", self._estimate_file_range)
        is_slice = self._reader.bits_stored > 8 and self._file.get("Modality") not in _PROJECTION_MODALITIES
        series = find_series(self._file) if is_slice else None
        return _estimate_series_range(series) if series else self._estimate_file_range()

    @functools.cached_property
    def _color_range(self) -> DisplayRange:
        return estimate_photographic_range((stored for _, stored in self._read_sampled_frames()), is_color=True)

    @functools.cached_property
    def _has_8_bit_palette(self) -> bool:
        dataset = self._file.create_dataset()
        return apply_color_lut(np.arange(2 ** min(16, self._reader.bits_stored)), dataset).max() <= 255

    def _estimate_file_range(self) -> DisplayRange:
        low, high = estimate_range(self.sample_modality_values())
        is_8_bit = self._reader.bits_stored == 8 and not self._reader.is_signed
        limits = FrameTransform(self._file, 0).apply_modality(np.array([0, _MAX_DIM_8_BIT_VALUE, 255]))
        return (float(limits[0]), float(limits[2])) if is_8_bit and limits[1] < high <= limits[2] else (low, high)

    def _read_sampled_frames(self) -> Iterator[tuple[int, NumericArray]]:
        for index in sample_indices(self._reader.frame_count):
            with contextlib.suppress(ValueError):  # decoding that frame reports the truncation
                yield index, self._reader.read_frame(index)


def _is_visible(gray: PixelArray, padding: NumericArray | None) -> bool:
    """Return whether `gray` has more than one level, apart from its `padding` and a few pixels."""
    levels = gray[::4, ::4].ravel() if padding is None else gray[::4, ::4][~padding[::4, ::4]]
    if not levels.size:
        return False
    tail_count = int(_MIN_VISIBLE_FRACTION * levels.size)
    levels = np.sort(levels, kind="stable")  # a radix sort
    return int(levels[-1 - tail_count]) - int(levels[tail_count]) >= _MIN_VISIBLE_LEVELS


@functools.lru_cache(64)
def _estimate_series_range(series: Series) -> DisplayRange:
    samples: list[FloatArray] = []
    for index in sample_indices(len(series.paths)):
        with (
            contextlib.suppress(Exception),
            open(series.paths[index], "rb") as stream,
        ):  # ingestion reports an unreadable file
            file = DicomFile(stream)
            samples += Renderer(file, FrameReader(file)).sample_modality_values()
    return estimate_range(samples)
