"""The modality, VOI and presentation transformations of a monochrome frame (DICOM PS3.3 C.11)."""

from typing import NamedTuple

import numpy as np
import pydicom
from pydicom.multival import MultiValue
from pydicom.uid import ExplicitVRBigEndian

from visword.images.decoders.dicom.file import DicomFile
from visword.images.intensity import DisplayRange, rescale_intensity
from visword.numerics.arrays import NumericArray, PixelArray

_MIN_USED_LUT_FRACTION = 0.25  # of the declared output range; some files declare 16 bits for 12


class Lut(NamedTuple):
    """`entries` for the input values from `first_value`, with an output of up to `white_level`."""

    entries: NumericArray
    first_value: int
    white_level: int

    def map_values(self, values: NumericArray) -> NumericArray:
        """Return the entries of `values`. Those outside the table get its first or last."""
        return self.entries.take(np.rint(values).astype(np.intp) - self.first_value, mode="clip")


class FrameTransform:
    """The transformations of the frame `index` of `file`, from its functional groups (C.7.6.16) or the top level."""

    def __init__(self, file: DicomFile, index: int) -> None:
        rescale = file.get_group("PixelValueTransformationSequence", index)
        voi = file.get_group("FrameVOILUTSequence", index)
        is_signed = bool(file.get("PixelRepresentation"))
        self._modality_lut = _parse_lut(file, rescale.get("ModalityLUTSequence"), is_signed=is_signed)
        self._slope = parse_number(rescale.get("RescaleSlope")) or 1.0
        self._intercept = parse_number(rescale.get("RescaleIntercept")) or 0.0
        is_signed = not self._modality_lut and (is_signed or self._intercept < 0)
        self._voi_lut = _parse_lut(file, voi.get("VOILUTSequence"), is_signed=is_signed)
        self._function = voi.get("VOILUTFunction")
        self._window = self._parse_window(parse_number(voi.get("WindowCenter")), parse_number(voi.get("WindowWidth")))

    @property
    def has_voi(self) -> bool:
        """Whether the header gives a window or a VOI LUT."""
        return bool(self._voi_lut or self._window)

    def apply_modality(self, stored: NumericArray) -> NumericArray:
        """Return the `stored` values in the modality's units."""
        return self._modality_lut.map_values(stored) if self._modality_lut else stored * self._slope + self._intercept

    def apply_voi(self, stored: NumericArray) -> PixelArray:
        """Return the gray levels of the `stored` values under the header's VOI LUT or window."""
        if lut := self._voi_lut:
            return rescale_intensity(lut.map_values(self.apply_modality(stored)), 0, lut.white_level)
        assert self._window
        if self._function == "SIGMOID":
            low, high = self._window
            return rescale_intensity(np.tanh((2 * self.apply_modality(stored) - low - high) / (high - low)), -1, 1)
        return self.apply_range(stored, self._window)

    def apply_range(self, stored: NumericArray, display_range: DisplayRange) -> PixelArray:
        """Return the gray levels of the `stored` values for `display_range`, which is in the modality's units."""
        if self._modality_lut:
            return rescale_intensity(self.apply_modality(stored), *display_range)
        return rescale_intensity(stored, *((limit - self._intercept) / self._slope for limit in display_range))

    def _parse_window(self, center: float | None, width: float | None) -> DisplayRange | None:
        if center is None or width is None or width <= 0:
            return None
        if self._function in ("LINEAR_EXACT", "SIGMOID") or width < 1:  # LINEAR is undefined below 1
            return center - width / 2, center + width / 2
        return center - width / 2, center + width / 2 - (1 if width > 1 else 0.5)


def apply_presentation(file: DicomFile, gray: PixelArray) -> PixelArray:
    """Return `gray` after the presentation LUT or shape of `file`. MONOCHROME1 with INVERSE is one inversion."""
    if lut := _parse_lut(file, file.get("PresentationLUTSequence"), is_signed=False):
        return rescale_intensity(lut.map_values(gray * ((len(lut.entries) - 1) / 255)), 0, lut.white_level)
    is_inverse = file.get("PhotometricInterpretation") == "MONOCHROME1" or file.get("PresentationLUTShape") == "INVERSE"
    return ~gray if is_inverse else gray


def find_padding(file: DicomFile, stored: NumericArray) -> NumericArray | None:
    """Return where the `stored` values of `file` are padding, or None if it declares none (C.7.5.1.1.2)."""
    prefix = {"FloatPixelData": "Float", "DoubleFloatPixelData": "DoubleFloat"}.get(file.pixel_keyword, "")
    limits = [parse_number(file.get(f"{prefix}PixelPadding{name}")) for name in ("Value", "RangeLimit")]
    if limits[0] is None:
        return None
    values = np.array([limit for limit in limits if limit is not None])
    if not prefix:  # the VR is often US for signed data, or the reverse
        values = values.astype(np.int64).astype(stored.dtype)
    return stored == values[0] if len(values) == 1 else (stored >= values.min()) & (stored <= values.max())


def parse_number(value: object, index: int = 0) -> float | None:
    """Return the item `index` of the attribute `value`, or None unless that is a finite number."""
    items = value if isinstance(value, MultiValue | list) else [value]
    if value is None or index >= len(items):
        return None
    try:
        number = float(str(items[index]).replace(",", "."))
    except ValueError:
        return None
    return number if np.isfinite(number) else None


def _parse_lut(file: DicomFile, sequence: pydicom.Sequence | None, *, is_signed: bool) -> Lut | None:
    if not sequence or not (data := sequence[0].get("LUTData")):
        return None
    count, first_value, bit_count = sequence[0].LUTDescriptor
    count = count % 2**16 or 2**16
    if not isinstance(data, bytes):
        data = np.array(data, ndmin=1).astype("<u2").tobytes()
    elif file.syntax == ExplicitVRBigEndian:
        data = np.frombuffer(data, np.uint16).byteswap().tobytes()
    entries = np.frombuffer(data, np.uint8 if bit_count <= 8 and len(data) < 2 * count else "<u2")[:count]
    white_level, maximum = 2**bit_count - 1, int(entries.max())
    if not _MIN_USED_LUT_FRACTION * white_level <= maximum <= white_level:
        white_level = 2 ** maximum.bit_length() - 1
    return Lut(entries, first_value - 2**16 if is_signed and first_value >= 2**15 else first_value, white_level)
