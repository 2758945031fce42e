"""Features from a user's ONNX model."""

from visword.features.backbones.onnx_runtime import OnnxBackbone
from visword.features.extractor import Features, compute_grid_positions, extractor
from visword.numerics.arrays import PixelArray


@extractor(side=384, backbone=OnnxBackbone)
def extract_onnx(pixels: PixelArray, backbone: OnnxBackbone) -> Features:
    """Run `backbone` on RGB `pixels`.

    A vector, or the first of a sequence of tokens, is the global descriptor. A feature map (d, height, width) gives a
    local descriptor per cell, and their mean as the global one.
    """
    (output,) = backbone.embed_image(pixels)
    if output.ndim == 3 and output[0].size > 1:
        descriptors = output.reshape(len(output), -1).T
        return Features(descriptors, compute_grid_positions(*output.shape[1:]), descriptors.mean(axis=0))
    return Features.from_global_descriptor(output[0] if output.ndim == 2 else output)
