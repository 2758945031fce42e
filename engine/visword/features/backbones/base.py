"""The backbone interface."""

from typing import Protocol

from visword.numerics.arrays import FloatArray, PixelArray


class Backbone(Protocol):
    """A network with its preprocessing."""

    digest: str  # SHA-256 of the weights; a collection refuses descriptors from other weights

    def embed_image(self, pixels: PixelArray) -> list[FloatArray]:
        """Return the network's outputs, without a batch axis, for RGB `pixels` (height, width, 3)."""
