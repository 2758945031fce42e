"""Conversion of any sample type and number of channels to 8-bit RGB, and the choice of a display range."""

import colorsys
from collections.abc import Iterable, Sequence

import numpy as np

from visword.numerics.arrays import FloatArray, NumericArray, PixelArray

DisplayRange = tuple[float, float]  # the values that become black and white

SAMPLED_FRAME_COUNT = 16
SOFT_TISSUE_RANGE = (-160.0, 239.0)  # Hounsfield units; the window 40/400 that most CT series carry
MAX_AIR_VALUE = -500  # Hounsfield units

_MAX_SAMPLED_VALUES = 1 << 16  # per frame
_TAIL_MARGIN = 0.1  # of the range between the 0.1st and the 99.9th percentile
_WHITE_LEVELS = (1, 2**8 - 1, 2**12 - 1, 2**16 - 1, 2**32 - 1)
_MIN_GRAY_FRACTION, _MIN_COLOR_FRACTION = 0.6, 0.25  # of a white level, which dimmer data is stretched to
_SOFT_TISSUE_PEAK = (-20, 120)
_AIR_RANGE, _MIN_AIR_FRACTION, _MIN_SOFT_TISSUE_FRACTION = (-1100, -800), 0.01, 0.3


def sample_indices(count: int) -> list[int]:
    """Return the frames, among `count`, from which a file's display range is estimated."""
    return np.linspace(0, count - 1, min(count, SAMPLED_FRAME_COUNT)).round().astype(int).tolist()


def sample_values(array: NumericArray) -> FloatArray:
    """Return evenly spaced finite values of `array`, as a vector."""
    values = array.ravel()[:: array.size // _MAX_SAMPLED_VALUES | 1].astype(np.float64)
    return values[np.isfinite(values)]


def estimate_range(samples: Iterable[FloatArray]) -> DisplayRange:
    """Return the range of `samples` without their outliers, or the soft-tissue window if they are a CT's."""
    values = np.concatenate([np.empty(0), *samples])
    if not values.size:
        return 0.0, 1.0
    if _is_hounsfield(values):
        return SOFT_TISSUE_RANGE
    minimum, maximum = float(values.min()), float(values.max())
    if minimum == maximum:
        return min(0.0, minimum), maximum or 1.0
    # The background may fill most of an image, so it counts once.
    values = np.append(values[values > minimum], minimum)
    low, high = np.percentile(values, [1, 99], method="nearest")
    if low == high:
        return minimum, maximum
    inliers = values[np.abs(values - (low + high) / 2) <= 1.5 * (high - low)]
    low, high = np.percentile(inliers, [0.1, 99.9], method="nearest")
    margin = _TAIL_MARGIN * (high - low)
    return float(max(inliers.min(), low - margin)), float(min(inliers.max(), high + margin))


def estimate_photographic_range(arrays: Iterable[NumericArray], *, is_color: bool) -> DisplayRange:
    """Return the range of the bit depth that `arrays` fill, such as 12 of 16 bits, or else that of their values."""
    low, high = estimate_range(map(sample_values, arrays))
    white_level = next((level for level in _WHITE_LEVELS if high <= level), np.inf)
    if low >= 0 and high >= white_level * (_MIN_COLOR_FRACTION if is_color else _MIN_GRAY_FRACTION):
        return 0, white_level
    return min(0, low) if is_color else low, high


def rescale_intensity(values: NumericArray, low: float, high: float) -> PixelArray:
    """Map `values` linearly from [`low`, `high`] to [0, 255], with clipping. NaN becomes 0."""
    import cv2

    gain = 255 / ((high - low) or 1)
    if values.dtype in (np.uint8, np.int8, np.uint16, np.int16):
        return cv2.addWeighted(values, gain, values, 0, -low * gain, dtype=cv2.CV_8U).reshape(values.shape)
    scaled = np.subtract(values, low, dtype=np.float32 if values.dtype == np.float32 else np.float64, order="C")
    scaled *= gain
    return np.rint(np.fmax(scaled, 0, out=scaled).clip(max=255, out=scaled), out=scaled).astype(np.uint8)


def convert_to_rgb(array: NumericArray, display_range: DisplayRange | None = None) -> PixelArray:
    """Convert a gray, gray-alpha, RGB or RGBA `array` (height, width[, channels]) to 8-bit RGB over white.

    Without a `display_range`, 8-bit values are kept, and that of others is estimated.
    """
    import cv2

    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4 or not array.size or array.dtype.kind not in "buif":
        raise ValueError(f"expected numbers of shape (height, width) or (height, width, 1 to 4), got {array.shape}")
    channel_count = array.shape[2]
    rgb = _convert_to_uint8(array[..., : 3 if channel_count > 2 else 1], display_range)
    if channel_count <= 2:
        rgb = cv2.cvtColor(rgb, cv2.COLOR_GRAY2RGB)
    if channel_count in (2, 4):
        alpha = array[..., -1:]
        if alpha.any():  # an all-zero alpha channel is padding
            opaque_level = next((level for level in _WHITE_LEVELS if alpha.max() <= level), _WHITE_LEVELS[-1])
            alpha = cv2.cvtColor(rescale_intensity(alpha, 0, opaque_level), cv2.COLOR_GRAY2RGB)
            rgb = cv2.bitwise_not(cv2.multiply(cv2.bitwise_not(rgb), alpha, scale=1 / 255))
    return rgb


def estimate_channel_ranges(arrays: Iterable[NumericArray]) -> list[DisplayRange]:
    """Return a range for each channel of `arrays` (height, width, channels)."""
    samples = [list(map(sample_values, np.moveaxis(array, -1, 0))) for array in arrays]
    return list(map(estimate_range, zip(*samples, strict=True)))


def compose_channels(array: NumericArray, ranges: Sequence[DisplayRange]) -> PixelArray:
    """Blend the channels of `array` (height, width, channels) in evenly spaced hues, scaled by their `ranges`."""
    darkness = np.ones((*array.shape[:2], 3), np.float32)  # screen blending, in which no channel saturates the others
    for index, display_range in enumerate(ranges):
        color = np.array(colorsys.hsv_to_rgb(index / len(ranges), 1, 1), np.float32) / 255
        darkness *= 1 - rescale_intensity(array[..., index], *display_range)[..., None] * color
    return rescale_intensity(darkness, 1, 0)


def _convert_to_uint8(array: NumericArray, display_range: DisplayRange | None) -> PixelArray:
    if not display_range and array.dtype == np.uint8:
        return np.ascontiguousarray(array)
    return rescale_intensity(array, *display_range or estimate_photographic_range([array], is_color=array.shape[2] > 1))


def _is_hounsfield(values: FloatArray) -> bool:
    """Return whether `values` have the peaks of air and of soft tissue."""
    air_count = np.count_nonzero((values >= _AIR_RANGE[0]) & (values <= _AIR_RANGE[1]))
    soft_tissue_count = np.count_nonzero((values >= _SOFT_TISSUE_PEAK[0]) & (values <= _SOFT_TISSUE_PEAK[1]))
    has_air = air_count > _MIN_AIR_FRACTION * values.size
    return bool(has_air and soft_tissue_count > _MIN_SOFT_TISSUE_FRACTION * np.count_nonzero(values > MAX_AIR_VALUE))
