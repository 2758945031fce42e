"""A banded perceptual hash: the signs of an icon's 16 × 16 lowest DCT coefficients."""

import numpy as np

from visword.images.previews import ICON_SIDE
from visword.numerics.arrays import FloatArray, IntArray

BAND_COUNT = 16  # a near-duplicate is retrieved if one band is equal
BAND_BITS = 16
_SIGN_THRESHOLD = 0.5  # at 0, rounding error would decide the sign of absent frequencies
_BIT_VALUES = 1 << np.arange(BAND_BITS)
_ROWS, _COLUMNS = np.indices((BAND_BITS, BAND_COUNT))
# Each band takes one coefficient from every row and every column.
_BAND_COEFFICIENTS = (_ROWS * BAND_COUNT + (_COLUMNS + 5 * _ROWS) % BAND_COUNT).T
_DCT_BASIS = np.cos(np.pi * np.outer(np.arange(BAND_BITS), np.arange(ICON_SIDE) + 0.5) / ICON_SIDE).astype(np.float32)


def decode_icons(*icons: bytes) -> FloatArray:
    """Return the stored `icons` as gray levels (n, 32, 32)."""
    return np.frombuffer(b"".join(icons), np.uint8).reshape(-1, ICON_SIDE, ICON_SIDE).astype(np.float32)


def generate_orientations(icons: FloatArray) -> FloatArray:
    """Return the eight rotations and reflections (8 n, 32, 32) of `icons` (n, 32, 32), the identity first."""
    return np.concatenate(
        [array[:, ::y_step, ::x_step] for array in (icons, icons.mT) for y_step in (1, -1) for x_step in (1, -1)]
    )


def compute_band_hashes(icons: FloatArray) -> IntArray:
    """Return (n, `BAND_COUNT`) hashes of `icons` (n, 32, 32): the band's index, followed by its sign bits."""
    signs = (_DCT_BASIS @ icons @ _DCT_BASIS.T).reshape(len(icons), -1) > _SIGN_THRESHOLD
    return signs[:, _BAND_COEFFICIENTS] @ _BIT_VALUES + (np.arange(BAND_COUNT) << BAND_BITS)


def compute_hash_terms(icons: FloatArray) -> list[str]:
    """Return the distinct band hashes of `icons` (n, 32, 32) in hexadecimal."""
    return [f"{value:x}" for value in dict.fromkeys(compute_band_hashes(icons).ravel().tolist())]
