"""The attributes of a DICOM file, and the position of its pixel data.

pydicom parses the elements. Building a `Dataset` and converting its values would take most of a slice's decoding
time, so values are converted through a cache, which the slices of a series share.
"""

import contextlib
import functools
import io
import logging
import struct
import zlib
from typing import Any, BinaryIO

import pydicom
from pydicom.charset import convert_encodings
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import DataElement, RawDataElement, convert_raw_data_element
from pydicom.filereader import ENCODED_VR, data_element_generator
from pydicom.tag import BaseTag
from pydicom.uid import (
    UID,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from visword.images.decoders.compression import check_decompressed_size

UNDEFINED_LENGTH = 0xFFFFFFFF

_PIXEL_KEYWORDS = {0x7FE00008: "FloatPixelData", 0x7FE00009: "DoubleFloatPixelData", 0x7FE00010: "PixelData"}
_ITEM_GROUP, _ITEM_ELEMENT = 0xFFFE, 0xE000  # the other elements of this group are delimiters
_PREAMBLE_LENGTH = 128
_MAX_CACHED_VALUE_BYTES = 256
_INFLATED_HEADER_SIZES = (1 << 16, 1 << 22, 1 << 26)  # bytes in which the header of a deflated file is looked for
_MAX_TRAILING_BYTES = 4 << 20

logging.getLogger("pydicom").setLevel(logging.CRITICAL)  # its messages quote the header


class DicomFile:
    """The header of `file`, which may lack a preamble.

    Attributes:
        path: The file's path, or None if it is in memory.
        syntax: Its transfer syntax.
        stream: `file`, or its inflated content.
        pixel_keyword: That of the element that holds the pixels, or "" if there is none.
        pixel_offset: The position in `stream` of that element's value, which has `pixel_length` bytes and `pixel_vr`.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.path: str | None = getattr(file, "name", None)
        self.stream = file
        self.pixel_keyword, self.pixel_offset, self.pixel_length = "", 0, 0
        self.pixel_vr: str | None = None
        self._elements: dict[int, RawDataElement | DataElement] = {}
        file.seek(_PREAMBLE_LENGTH)
        if file.read(4) != b"DICM":
            file.seek(0)
        meta = data_element_generator(file, self._is_implicit(), True, lambda tag, *_: tag >> 16 > 2)
        self._elements = {int(element.tag): element for element in meta}
        self.syntax: UID = self.get("TransferSyntaxUID") or self._guess_syntax()
        if self.syntax == DeflatedExplicitVRLittleEndian:
            self._read_deflated(file.read())
        else:
            self._read_elements()

    def get(self, keyword: str) -> Any:  # noqa: ANN401
        """Return the value `keyword`, or None if it is absent or malformed. It must not be modified."""
        element = self._elements.get(_get_tag(keyword))
        if not isinstance(element, RawDataElement):
            return None if element is None else element.value
        character_set = getattr(self._elements.get(_get_tag("SpecificCharacterSet")), "value", None)
        if element.length <= _MAX_CACHED_VALUE_BYTES:
            return _convert_cached(keyword, element.VR, element.value, *element[5:7], character_set)
        value = _convert_cached.__wrapped__(keyword, element.VR, element.value, *element[5:7], character_set)
        self._elements[int(element.tag)] = DataElement(element.tag, "UN", value, already_converted=True)
        return value

    def get_text(self, keyword: str) -> str:
        """Return the value `keyword` as text, or ""."""
        return str(self.get(keyword) or "").strip()

    def get_group(self, keyword: str, frame: int) -> "pydicom.Dataset | DicomFile":
        """Return the functional group `keyword` of `frame`, or else the shared one, or else the top level."""
        for name, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
            groups = self.get(name) or ()
            if index < len(groups) and (items := groups[index].get(keyword)):
                return items[0]
        return self

    def create_dataset(self) -> pydicom.Dataset:
        """Return the attributes for pydicom's functions."""
        dataset = pydicom.Dataset({BaseTag(tag): element for tag, element in self._elements.items()})
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = self.syntax
        return dataset

    def _is_implicit(self) -> bool:
        """Return whether the next element has no VR. Some files contradict their transfer syntax."""
        start = self.stream.read(6)
        self.stream.seek(-len(start), io.SEEK_CUR)
        return not (start[4:].isalpha() and start[4:].isupper())

    def _guess_syntax(self) -> UID:
        if self._is_implicit():
            return ImplicitVRLittleEndian
        group = self.stream.read(2)
        self.stream.seek(-2, io.SEEK_CUR)
        return ExplicitVRBigEndian if group[1] > group[0] else ExplicitVRLittleEndian

    def _read_elements(self) -> None:
        """Read up to the pixel data. pydicom would parse every sequence of undefined length, and few are needed."""
        stream, is_implicit, is_little_endian = self.stream, self._is_implicit(), self.syntax != ExplicitVRBigEndian
        stops: list[tuple[BaseTag, str | None, int, int]] = []

        def should_stop(tag: BaseTag, vr: str | None, length: int) -> bool:
            if is_stop := length == UNDEFINED_LENGTH or int(tag) in _PIXEL_KEYWORDS:
                stops.append((tag, vr, length, stream.tell()))
            return is_stop

        with contextlib.suppress(EOFError, struct.error):  # a truncated header has no pixel data
            while True:
                for element in data_element_generator(stream, is_implicit, is_little_endian, should_stop):
                    self._elements[int(element.tag)] = element
                if not stops:
                    return
                tag, vr, length, offset = stops.pop()
                if keyword := _PIXEL_KEYWORDS.get(int(tag)):
                    self.pixel_keyword, self.pixel_vr = keyword, vr
                    self.pixel_offset, self.pixel_length = offset, length
                    return
                value = _read_delimited_value(stream, offset, "<" if is_little_endian else ">")
                self._elements[int(tag)] = RawDataElement(
                    tag, "SQ", len(value), value, offset, is_implicit or vr == "UN", is_little_endian
                )

    def _read_deflated(self, deflated: bytes) -> None:
        """Inflate no more than the header and the pixels that it declares."""

        def inflate(byte_count: int) -> io.BytesIO:
            return io.BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, byte_count))

        for size in _INFLATED_HEADER_SIZES:
            self.stream = inflate(size)
            self._read_elements()
            if self.pixel_keyword:
                check_decompressed_size(end := self.pixel_offset + self.pixel_length)
                self.stream = inflate(end + _MAX_TRAILING_BYTES)
                if self.stream.seek(0, io.SEEK_END) == end + _MAX_TRAILING_BYTES:
                    raise ValueError(
                        f"it inflates far beyond the {end:,} bytes that its header declares; export it again"
                    )
                return


def _read_delimited_value(stream: BinaryIO, offset: int, byte_order: str) -> bytes:
    """Return the value of undefined length at `offset` in `stream`, and move behind its delimiter (PS3.5 7.5)."""
    stream.seek(offset)
    depth = 1
    while depth:
        group, element, length = struct.unpack(f"{byte_order}HHL", header := stream.read(8))
        if group == _ITEM_GROUP and element != _ITEM_ELEMENT:
            depth -= 1
            continue
        if group != _ITEM_GROUP and header[4:6] in ENCODED_VR:
            has_long_length = header[4:6].decode() in EXPLICIT_VR_LENGTH_32
            length = int.from_bytes(
                stream.read(4) if has_long_length else header[6:], "little" if byte_order == "<" else "big"
            )
        if length == UNDEFINED_LENGTH:
            depth += 1
        else:
            stream.seek(length, io.SEEK_CUR)
    size = stream.tell() - offset
    stream.seek(offset)
    return stream.read(size)[:-8]


@functools.cache
def _get_tag(keyword: str) -> int:
    return tag_for_keyword(keyword) or 0


@functools.lru_cache(4096)
def _convert_cached(
    keyword: str,
    vr: str | None,
    value: bytes | None,
    is_implicit: bool,
    is_little_endian: bool,
    character_set: bytes | None,
) -> object:
    tag = BaseTag(_get_tag(keyword))
    if vr in (None, "UN") and dictionary_VR(tag) == "US or SS":
        vr = "US"  # callers use the bit pattern
    encodings = convert_encodings((character_set or b"").decode("latin-1").strip(" \0").split("\\"))
    raw = RawDataElement(tag, vr, len(value or b""), value, 0, is_implicit, is_little_endian)
    try:
        return convert_raw_data_element(raw, encoding=encodings).value
    except Exception:  # pydicom's converters raise arbitrary types
        return None
