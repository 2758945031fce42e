"""The entry point for DICOM files: images, videos and slides."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from visword.images.decoders.dicom.file import DicomFile
from visword.images.decoders.dicom.fragment_stream import FragmentStream
from visword.images.decoders.dicom.frames import FrameReader
from visword.images.decoders.dicom.header import read_header, read_pixel_aspect, read_scan_area
from visword.images.decoders.dicom.luts import parse_number
from visword.images.decoders.dicom.rendering import Renderer
from visword.images.decoders.request import FrameRequest, NotIndexableError
from visword.images.pixels import DecodedImage, create_square_pixel_image

_VIDEO_SYNTAXES = tuple(f"1.2.840.10008.1.2.4.{number}" for number in range(100, 109))  # and their fragmentable forms
_LABEL_IMAGE_TYPES = {"LABEL", "OVERVIEW", "THUMBNAIL", "LOCALIZER"}
_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"


def decode_dicom(stream: BinaryIO, request: FrameRequest) -> Iterator[DecodedImage]:
    """Yield the frames of `stream` for `request`."""
    file = DicomFile(stream)
    _check_indexable(file)
    reader, header, scan_area = FrameReader(file), read_header(file), read_scan_area(file)
    has_burned_in_text = file.get("BurnedInAnnotation") == "YES"
    if file.syntax.removesuffix(".1") in _VIDEO_SYNTAXES:
        images = _decode_video(file, reader, request)
    elif file.get("TotalPixelMatrixColumns") and file.get("TotalPixelMatrixRows"):
        from visword.images.decoders.dicom.slide import open_slide
        from visword.images.decoders.slides import decode_slide

        images = decode_slide(open_slide(file, reader), request)
    else:
        images = _decode_frames(file, reader, request)
    for image in images:
        image.fields, image.subject, image.scan_area = header.fields, header.subject, scan_area
        image.has_burned_in_text = has_burned_in_text
        yield image


def _check_indexable(file: DicomFile) -> None:
    sop_class = file.get("SOPClassUID") or file.get("MediaStorageSOPClassUID")
    if not file.pixel_keyword:
        is_known = getattr(sop_class, "keyword", "")
        raise ValueError(f"no pixel data (its DICOM class is {sop_class.name})" if is_known else "no pixel data")
    is_slide = sop_class == _SLIDE_CLASS or file.get("Modality") == "SM"
    is_label = is_slide and not _LABEL_IMAGE_TYPES.isdisjoint(file.get("ImageType") or ())
    if is_label or file.get("SpecimenLabelInImage") == "YES":
        raise NotIndexableError("a slide's label or overview, which may name the patient")


def _decode_frames(file: DicomFile, reader: FrameReader, request: FrameRequest) -> Iterator[DecodedImage]:
    renderer = Renderer(file, reader)
    for index in request.select_frames(reader.frame_count):
        stored = reader.read_frame(index)
        image = create_square_pixel_image(renderer.render_frame(stored, index), read_pixel_aspect(file, index))
        image.frame, image.samples = index if reader.frame_count > 1 else None, stored
        yield image


def _decode_video(file: DicomFile, reader: FrameReader, request: FrameRequest) -> Iterator[DecodedImage]:
    from visword.images.decoders.video import decode_video

    milliseconds = parse_number(file.get("FrameTime"))
    frame_rate = 1000 / milliseconds if milliseconds else parse_number(file.get("CineRate"))
    return decode_video(io.BufferedReader(FragmentStream(file.stream, reader.fragments)), request, frame_rate)
