"""The extractor interface."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from visword.errors import InputError
from visword.features.backbones.base import Backbone
from visword.numerics.arrays import FloatArray, NumericArray, PixelArray

DEFAULT_INPUT_SIDE = 256


@dataclass
class Features:
    """The output of an extractor for one image: local descriptors, a global descriptor, or both.

    Attributes:
        descriptors: (n, d) local descriptors.
        positions: (n, 2) x and y of each local descriptor, from 0 to 1.
        whole: The global descriptor, (d,) or (blocks, d), where the norm of a block is its weight.
    """

    descriptors: FloatArray
    positions: FloatArray
    whole: FloatArray | None = None

    @classmethod
    def from_global_descriptor(cls, vector: NumericArray) -> "Features":
        """Return features that consist of `vector`, flattened, and no local descriptors."""
        return cls(np.empty((0, 0), np.float32), np.empty((0, 2), np.float32), np.ravel(vector))


ExtractorFunction = Callable[..., Features | tuple[ArrayLike, ...] | ArrayLike]


@dataclass(frozen=True)
class Extractor:
    """An extractor function with its properties. See `extractor` for the attributes."""

    function: ExtractorFunction
    side: int = DEFAULT_INPUT_SIDE
    keypoints: bool = False
    backbone: Callable[..., Backbone] | None = None

    def __call__(self, pixels: PixelArray, /, *arguments: object, **options: object) -> Features:
        output = self.function(pixels, *arguments, **options)
        if isinstance(output, Features):
            features = output
        elif isinstance(output, tuple):
            features = Features(*map(np.asarray, output))
        elif (array := np.asarray(output)).ndim == 2:
            features = Features(array, np.full((len(array), 2), 0.5))
        else:
            features = Features.from_global_descriptor(array)
        arrays = [array for array in (features.descriptors, features.positions, features.whole) if array is not None]
        if (
            features.descriptors.ndim != 2
            or features.positions.shape != (len(features.descriptors), 2)
            or not all(array.dtype.kind in "buif" and np.isfinite(array).all() for array in arrays)
        ):
            raise InputError(
                f"the extractor {self.function.__name__} must return finite numbers: a vector, descriptors (n, d), "
                f"or descriptors and positions (n, 2); got shapes {[array.shape for array in arrays]}"
            )
        return features


def extractor(
    *, side: int = DEFAULT_INPUT_SIDE, keypoints: bool = False, backbone: Callable[..., Backbone] | None = None
) -> Callable[[ExtractorFunction], Extractor]:
    """Mark a function as an extractor, which a recipe can name as `module:function`.

    The function takes (height, width, 3) uint8 RGB pixels and the channel's options as keywords. It returns a vector,
    descriptors (n, d), a tuple of descriptors and positions (n, 2), or `Features`.

    Args:
        side: Pixels per axis that the function needs. Decoders may downscale a larger image to this.
        keypoints: Whether positions are repeatable keypoints, which the `geometry` re-ranker requires.
        backbone: Loader of a network, called once with the `RuntimeConfig` and the channel's options. The function
            then takes the pixels and the loaded backbone instead of the options.
    """
    return lambda function: Extractor(function, side, keypoints, backbone)


def compute_grid_positions(row_count: int, column_count: int) -> FloatArray:
    """Return the (`row_count` × `column_count`, 2) cell centers of a grid in row-major order, as x, y from 0 to 1."""
    y, x = np.mgrid[:row_count, :column_count]
    return np.column_stack([(x.ravel() + 0.5) / column_count, (y.ravel() + 0.5) / row_count]).astype(np.float32)
