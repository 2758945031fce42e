"""A user's ONNX model as a backbone."""

from pathlib import Path

import numpy as np

from visword.errors import ViswordError
from visword.features.backbones.preprocessing import preprocess_imagenet
from visword.features.backbones.weights import compute_file_digest
from visword.images.pixels import resize_image
from visword.numerics.arrays import FloatArray, PixelArray
from visword.runtime.config import RuntimeConfig
from visword.runtime.onnx_sessions import check_device, load_session


class OnnxBackbone:
    """A model that takes float32 of shape (1, 3, size, size).

    Args:
        config: Selects the device. If its `model` ends in `.onnx`, that replaces `path`.
        path: The ONNX file.
        size: Input side in pixels, if the model does not fix it.
        imagenet: Whether the input is standardized with ImageNet's statistics, or else scaled to [0, 1].
    """

    def __init__(self, config: RuntimeConfig, *, path: str, size: int = 224, imagenet: bool = True) -> None:
        self._path = Path(config.model if config.model and config.model.endswith(".onnx") else path)
        self.digest = compute_file_digest(self._path)
        check_device(config.device)
        self._session = load_session(self._path, config.device, config.inference_threads)
        self._input = self._session.get_inputs()[0]
        self._side = self._input.shape[-1] if isinstance(self._input.shape[-1], int) else size
        self._imagenet = imagenet

    def embed_image(self, pixels: PixelArray) -> list[FloatArray]:
        """Return the model's first output for RGB `pixels` (height, width, 3), as a list of one array."""
        side = self._side
        if self._imagenet:
            tensor = preprocess_imagenet(pixels, side)
        else:
            tensor = resize_image(pixels, side, side) / np.float32(255)
        try:
            return [self._session.run(None, {self._input.name: tensor.transpose(2, 0, 1)[None]})[0][0]]
        except Exception as error:
            raise ViswordError(
                f"{self._path} does not take float32 of shape (1, 3, {side}, {side}): {error}"
            ) from error
