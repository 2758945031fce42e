"""Random access to the stored values of a DICOM file's frames."""

import contextlib
import functools
import math
import zlib
from typing import Any

import numpy as np
from pydicom import encaps
from pydicom.pixels import convert_color_space, get_decoder
from pydicom.uid import ExplicitVRBigEndian, RLELossless

from visword.images.decoders.dicom.file import UNDEFINED_LENGTH, DicomFile
from visword.images.pixels import check_image_size
from visword.numerics.arrays import NumericArray

_DEFLATED_FRAME_SYNTAX = "1.2.840.10008.1.2.8.1"
_UNCOMPRESSED_FRAME_SYNTAX = "1.2.840.10008.1.2.1.98"
_JPEG_XL_SYNTAXES = tuple(f"1.2.840.10008.1.2.4.{number}" for number in (110, 111, 112))
_ITEM_HEADER_BYTES = 8


class FrameReader:
    """The frames of `file`: (rows, columns) for one sample per pixel, or else RGB (rows, columns, 3)."""

    def __init__(self, file: DicomFile) -> None:
        self._file = file
        self.rows, self.columns = int(file.get("Rows") or 0), int(file.get("Columns") or 0)
        if not isinstance(frame_count := file.get("NumberOfFrames") or 1, int):
            raise ValueError("its NumberOfFrames is not a number; export it again")
        self.frame_count = int(frame_count)
        self.sample_count = int(file.get("SamplesPerPixel") or 1)
        self.photometric = file.get_text("PhotometricInterpretation")
        self._bits_allocated = int(file.get("BitsAllocated") or 0)
        self.bits_stored = int(file.get("BitsStored") or self._bits_allocated)
        self.is_signed = bool(file.get("PixelRepresentation"))
        check_image_size(self.columns, self.rows, self.frame_count)
        if not (self.rows and self.columns and self._bits_allocated):
            raise ValueError("its header lacks Rows, Columns or BitsAllocated")

    def read_frame(self, index: int) -> NumericArray:
        """Return the frame `index`."""
        if self._file.pixel_length == UNDEFINED_LENGTH:
            return self._decode_frame(self._read_encapsulated(index))
        stream, bit_count = self._file.stream, self.rows * self.columns * self.sample_count * self._bits_allocated
        if self.photometric == "YBR_FULL_422" or (self._file.syntax == ExplicitVRBigEndian and self.bits_stored > 1):
            stream.seek(self._file.pixel_offset)
            options = self._build_options(self.frame_count)
            return get_decoder(self._file.syntax).as_array(stream, index=index, **options)[0]
        start, bit_offset = divmod(index * bit_count, 8)  # frames of 1-bit data are not padded to bytes
        stream.seek(self._file.pixel_offset + start)
        data = stream.read(length := math.ceil((bit_offset + bit_count) / 8))
        if len(data) < length or start + length > self._file.pixel_length:
            raise self._build_truncation_error(index)
        return self._parse_native(data, bit_offset)

    @functools.cached_property
    def fragments(self) -> list[tuple[int, int]]:
        """The position and the length of each fragment of encapsulated pixel data."""
        stream = self._file.stream
        stream.seek(self._file.pixel_offset)
        fragments = []
        for position in encaps.parse_fragments(stream)[1][1:]:  # the first item is the offset table
            stream.seek(position + _ITEM_HEADER_BYTES // 2)
            fragments.append((position + _ITEM_HEADER_BYTES, int.from_bytes(stream.read(4), "little")))
        return fragments

    def _read_encapsulated(self, index: int) -> bytes:
        stream = self._file.stream
        if len(self.fragments) > self.frame_count:
            stream.seek(self._file.pixel_offset)
            return encaps.get_frame(stream, index, number_of_frames=self.frame_count)
        for position, length in self.fragments[index : index + 1]:
            stream.seek(position)
            if len(data := stream.read(length)) == length:
                return data
        raise self._build_truncation_error(index)

    def _decode_frame(self, data: bytes) -> NumericArray:
        import imagecodecs

        from visword.images.decoders.dicom.codecs import list_plugins

        syntax, value_count = self._file.syntax, self.rows * self.columns * self.sample_count
        if syntax == _DEFLATED_FRAME_SYNTAX:
            byte_count = math.ceil(value_count * self._bits_allocated / 8)
            return self._parse_native(zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, byte_count))
        if syntax == _UNCOMPRESSED_FRAME_SYNTAX:
            return self._parse_native(data)
        if syntax in _JPEG_XL_SYNTAXES:
            frame = imagecodecs.jpegxl_decode(data)
            return frame if frame.ndim == 3 else self._clear_unused_bits(frame.view(self._get_dtype(frame.itemsize)))
        if syntax == RLELossless and self._bits_allocated == 1:
            decoded = imagecodecs.dicomrle_decode(data, np.uint8)
            if len(decoded) < value_count:  # or else the encoder gave each pixel a byte
                return self._parse_native(bytes(decoded))
            return np.frombuffer(decoded, np.uint8, value_count).reshape(self.rows, self.columns)
        try:
            decoder, encapsulated = get_decoder(syntax), encaps.encapsulate([data])
        except NotImplementedError:
            raise ValueError(f"its transfer syntax, {syntax.name}, is not read; export it uncompressed") from None
        for plugin in list_plugins(syntax, self.sample_count):
            with contextlib.suppress(RuntimeError, ValueError):
                return decoder.as_array(encapsulated, index=0, decoding_plugin=plugin, **self._build_options())[0]
        raise ValueError(f"its pixel data ({syntax.name}) is corrupt; export it again")

    def _parse_native(self, data: bytes, bit_offset: int = 0) -> NumericArray:
        count = self.rows * self.columns * self.sample_count
        if self._bits_allocated == 1:
            values = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")[bit_offset : bit_offset + count]
        else:
            values = self._clear_unused_bits(np.frombuffer(data, self._get_dtype(self._bits_allocated // 8), count))
        if self.sample_count == 1:
            return values.reshape(self.rows, self.columns)
        if self._file.get("PlanarConfiguration"):
            frame = np.moveaxis(values.reshape(-1, self.rows, self.columns), 0, -1)
        else:
            frame = values.reshape(self.rows, self.columns, -1)
        return convert_color_space(frame, "YBR_FULL", "RGB") if self.photometric == "YBR_FULL" else frame

    def _get_dtype(self, byte_count: int) -> np.dtype:
        kind = "f" if self._file.pixel_keyword != "PixelData" else "i" if self.is_signed else "u"
        return np.dtype(f"<{kind}{byte_count}")

    def _clear_unused_bits(self, values: NumericArray) -> NumericArray:
        """They may hold an overlay, or lack the sign's extension."""
        shift = 8 * values.itemsize - self.bits_stored
        if shift <= 0 or values.dtype.kind == "f":
            return values
        return values << shift >> shift if self.is_signed else values & (1 << self.bits_stored) - 1

    def _build_options(self, frame_count: int = 1) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "columns": self.columns,
            "number_of_frames": frame_count,
            "samples_per_pixel": self.sample_count,
            "photometric_interpretation": self.photometric,
            "planar_configuration": self._file.get("PlanarConfiguration") or 0,
            "bits_allocated": self._bits_allocated,
            "bits_stored": self.bits_stored,
            "pixel_representation": int(self.is_signed),
            "pixel_keyword": self._file.pixel_keyword,
            "pixel_vr": self._file.pixel_vr or "OW",
        }

    def _build_truncation_error(self, index: int) -> ValueError:
        position = f"after {index} of {self.frame_count} frames" if self.frame_count > 1 else "in its pixel data"
        return ValueError(f"it is truncated {position}; copy it again")
