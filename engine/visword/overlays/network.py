"""The network that segments overlays. `training/` makes it from generated images."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from visword.numerics.arrays import FloatArray, PixelArray
from visword.runtime.onnx_sessions import load_session

OUTPUT_STRIDE = 2
_INPUT_MULTIPLE = 16


class OverlayLogits(NamedTuple):
    """The log-odds, per 2 × 2 pixels, of a line of text, of a glyph's stroke, and of a drawn mark."""

    lines: FloatArray
    strokes: FloatArray
    marks: FloatArray


def predict_overlays(pixels: PixelArray) -> OverlayLogits:
    """Run the network on RGB `pixels`. It knows text from about 5 to 50 pixels high."""
    import cv2

    height, width = pixels.shape[:2]
    padded = cv2.copyMakeBorder(pixels, 0, -height % _INPUT_MULTIPLE, 0, -width % _INPUT_MULTIPLE, cv2.BORDER_REPLICATE)
    session = load_session(Path(__file__).with_name("network.onnx"), "cpu", 1)
    (logits,) = session.run(None, {"pixels": np.array(cv2.split(padded), np.float32)[None]})[0]
    return OverlayLogits(*logits[:, : -(-height // OUTPUT_STRIDE), : -(-width // OUTPUT_STRIDE)])
