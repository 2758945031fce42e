"""DINOv2-small features: a global descriptor, and a local descriptor per patch."""

import functools
import hashlib

import numpy as np

from visword.features.backbones.dinov2 import DEFAULT_GRID, HIDDEN_SIZE, OUTPUT_LAYERS, PATCH_SIDE, Dinov2Backbone
from visword.features.extractor import Features, compute_grid_positions, extractor
from visword.images.pixels import convert_to_gray
from visword.images.previews import find_content_bounds
from visword.numerics.arrays import FloatArray, PixelArray
from visword.numerics.vectors import l2_normalize

# Middle layers separate tissue types. The final class token separates objects, and weighs as much as all of them.
FINAL_TOKEN_NORM = 3
PATCH_LAYER = 10
PATCH_DESCRIPTOR_LENGTH = 64


@extractor(side=DEFAULT_GRID * PATCH_SIDE, backbone=Dinov2Backbone)
def extract_deep(pixels: PixelArray, backbone: Dinov2Backbone) -> Features:
    """Run `backbone` on RGB `pixels` without their borders.

    The global descriptor is (10, 384): the class token and the patch tokens' mean and standard deviation at three
    layers, then the final class token. Local descriptors are (grid², 64).
    """
    rows, columns = find_content_bounds(convert_to_gray(pixels))
    *layers, final = backbone.embed_image(pixels[rows, columns])
    pooled = [block for tokens in layers for block in (tokens[0], tokens[1:].mean(0), tokens[1:].std(0))]
    global_descriptor = l2_normalize(np.stack([*pooled, final[0]]))
    global_descriptor[-1] *= FINAL_TOKEN_NORM
    origin = np.array([columns.start, rows.start])
    extent = np.array([columns.stop, rows.stop]) - origin
    positions = (origin + compute_grid_positions(backbone.grid, backbone.grid) * extent) / pixels.shape[1::-1]
    patch_tokens = layers[OUTPUT_LAYERS.index(PATCH_LAYER)][1:]
    return Features(l2_normalize(patch_tokens @ _build_random_projection()), positions, global_descriptor)


@functools.cache
def _build_random_projection() -> FloatArray:
    """Return a (384, 64) matrix of ±1. It comes from a hash, because NumPy's random streams may change."""
    digest = hashlib.shake_128(b"visword").digest(HIDDEN_SIZE * PATCH_DESCRIPTOR_LENGTH // 8)
    bits = np.unpackbits(np.frombuffer(digest, np.uint8))
    return (bits.astype(np.float32) * 2 - 1).reshape(HIDDEN_SIZE, PATCH_DESCRIPTOR_LENGTH)
