"""The header values that leave the decoder. No other value does, since any may identify a patient."""

import re

from visword.images.decoders.dicom.file import DicomFile
from visword.images.decoders.dicom.luts import parse_number
from visword.images.pixels import Header
from visword.metadata.boxes import NormalizedBox
from visword.metadata.groups import Subject

FIELD_KEYWORDS = {"modality": "Modality", "body_part": "BodyPartExamined", "view": "ViewPosition"}
_CODE_STRING_PATTERN = re.compile(r"[A-Z0-9_ -]{1,16}")  # free text in these tags could identify a patient
_SPATIAL_FORMAT_2D = 1
_REGION_KEYWORDS = [f"RegionLocation{name}" for name in ("MinX0", "MinY0", "MaxX1", "MaxY1")]
_MIN_REGION_FRACTION = 0.05  # of the image's area


def read_header(file: DicomFile) -> Header:
    """Return the fields and the patient of `file`."""
    values = {name: file.get_text(keyword).upper() for name, keyword in FIELD_KEYWORDS.items()}
    fields = {name: value for name, value in values.items() if _CODE_STRING_PATTERN.fullmatch(value)}
    issuer = file.get_text("IssuerOfPatientID")
    if not issuer and (qualifiers := file.get("IssuerOfPatientIDQualifiersSequence")):
        issuer = str(qualifiers[0].get("UniversalEntityID") or "").strip()
    subject = Subject(file.get_text("PatientID"), issuer, file.get_text("StudyInstanceUID"))
    return Header(fields, subject, file.get_text("PatientName"))


def read_pixel_aspect(file: DicomFile, frame: int) -> float:
    """Return the width ÷ height of a pixel in `frame` of `file`. Each attribute gives the height first."""
    for value in (
        file.get_group("PixelMeasuresSequence", frame).get("PixelSpacing"),
        *map(file.get, ("PixelAspectRatio", "ImagerPixelSpacing", "NominalScannedPixelSpacing")),
    ):
        if (height := parse_number(value)) and (width := parse_number(value, 1)):
            return width / height
    return 1


def read_scan_area(file: DicomFile) -> NormalizedBox | None:
    """Return the bounds of the 2D ultrasound regions of `file`, unless they contradict its size."""
    regions = [
        [int(region.get(keyword) or 0) for keyword in _REGION_KEYWORDS]
        for region in file.get("SequenceOfUltrasoundRegions") or ()
        if region.get("RegionSpatialFormat") == _SPATIAL_FORMAT_2D
    ]
    if not regions:
        return None
    lefts, tops, rights, bottoms = zip(*regions, strict=True)
    width, height = file.get("Columns"), file.get("Rows")
    if max(rights) > width or max(bottoms) > height:  # the image was resized after its acquisition
        return None
    box = NormalizedBox(
        min(lefts) / width, min(tops) / height, min(1, (max(rights) + 1) / width), min(1, (max(bottoms) + 1) / height)
    )
    return box if max(0, box.right - box.left) * (box.bottom - box.top) >= _MIN_REGION_FRACTION else None
