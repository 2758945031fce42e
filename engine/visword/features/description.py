"""The stored appearance of an image, from which words can be recomputed without its file."""

import zlib
from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy

from visword.features.extractor import Features
from visword.metadata.groups import Subject
from visword.metadata.provenance import Provenance
from visword.metadata.record import Record
from visword.numerics.arrays import FloatArray, NumericArray

# Descriptors up to this length are stored as float16 if their magnitude is in range, others as int8 with row scales.
_MAX_FLOAT16_LENGTH = 16
_MIN_FLOAT16_MAGNITUDE = 1e-2
_MAX_FLOAT16_MAGNITUDE = 6e4
_INT8_MAX = 127


@dataclass
class Description:
    """The features of each channel, the 32 × 32 gray icon and the JPEG thumbnail of an image."""

    serialized_features: bytes
    icon: bytes
    thumbnail: bytes | None = None

    def load_features(self) -> list[Features]:
        """Return each channel's features. Words come from these quantized values, for files as for stored images."""
        arrays = safetensors.numpy.load(zlib.decompress(self.serialized_features))
        return [
            Features(
                _dequantize(arrays, f"{channel}.descriptors"),
                arrays[f"{channel}.positions"] / np.float32(255),
                _dequantize(arrays, f"{channel}.whole") if f"{channel}.whole" in arrays else None,
            )
            for channel in range(sum(key.endswith(".positions") for key in arrays))
        ]


@dataclass
class Entry:
    """An image's record, description and provenance. Its `subject` and a probe's `has_overlays` are never stored."""

    record: Record
    description: Description
    provenance: Provenance = field(default_factory=Provenance)
    subject: Subject | None = None
    has_overlays: bool = False

    @property
    def query_frame(self) -> int | None:
        """The frame that was taken from a multi-frame file that is not indexed, or else None."""
        return None if self.record.id else self.record.frame


def serialize_features(channels: list[Features]) -> bytes:
    """Quantize and compress the features of `channels`."""
    arrays: dict[str, NumericArray] = {}
    for channel, features in enumerate(channels):
        arrays[f"{channel}.positions"] = np.rint(features.positions.clip(0, 1) * 255).astype(np.uint8)
        arrays |= _quantize(f"{channel}.descriptors", features.descriptors)
        if features.whole is not None:
            arrays |= _quantize(f"{channel}.whole", np.atleast_2d(features.whole))
    data = safetensors.numpy.save({key: np.ascontiguousarray(array) for key, array in arrays.items()})
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)  # LZ77 matching is slow on these values and gains little
    return compressor.compress(data) + compressor.flush()


def _quantize(key: str, vectors: NumericArray) -> dict[str, NumericArray]:
    vectors = vectors.astype(np.float32, copy=False)
    if vectors.shape[1] <= _MAX_FLOAT16_LENGTH and (
        not vectors.size or _MIN_FLOAT16_MAGNITUDE < np.abs(vectors).max() < _MAX_FLOAT16_MAGNITUDE
    ):
        return {key: vectors.astype(np.float16)}
    scale = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-30) / _INT8_MAX
    return {key: np.rint(vectors / scale).astype(np.int8), f"{key}.scale": scale}


def _dequantize(arrays: dict[str, NumericArray], key: str) -> FloatArray:
    return arrays[key].astype(np.float32) * arrays.get(f"{key}.scale", 1)
