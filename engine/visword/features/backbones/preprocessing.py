"""Input normalization of networks."""

import numpy as np

from visword.images.pixels import resize_image
from visword.numerics.arrays import FloatArray, PixelArray

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255


def preprocess_imagenet(pixels: PixelArray, side: int) -> FloatArray:
    """Resize RGB `pixels` to (`side`, `side`, 3) without cropping, and standardize them with ImageNet's statistics."""
    rows = resize_image(pixels, side, side).reshape(side, -1)  # NumPy broadcasts slowly along an axis of length 3
    return ((rows - np.tile(_IMAGENET_MEAN, side)) / np.tile(_IMAGENET_STD, side)).reshape(side, side, 3)
