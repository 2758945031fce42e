"""File format detection by magic number. File extensions in archives are often wrong or missing."""

import contextlib
import gzip
import os
import re
import zlib
from typing import BinaryIO, Literal

FileFormat = Literal["still", "tiff", "dicom", "video", "nifti", "nrrd"]

HEADER_LENGTH = 400
GZIP_MAGIC = b"\x1f\x8b"
VIDEO_SUFFIXES = frozenset(".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .wmv .mts .m2ts .flv".split())  # noqa: SIM905
SUPPORTED_SUFFIXES = VIDEO_SUFFIXES | frozenset(
    ".jpg .jpeg .jpe .jfif .png .gif .bmp .webp .heic .heif .avif .jp2 .pgm .ppm .pbm "  # noqa: SIM905
    ".tif .tiff .btf .svs .ndpi .scn .bif .qptiff .dcm .dicom .ima .nii .nrrd .nhdr".split()
)

_MAGIC_PATTERNS: dict[FileFormat, bytes] = {
    # With the preamble, or a bare data set, as old scanners write it.
    "dicom": rb".{128}DICM|[\x02\x08]\x00[\x00-\x20]\x00(UL|CS|UI|OB|.\x00\x00\x00)|\x00\x08\x00[\x00-\x20](UL|CS|UI)",
    "nifti": rb".{344}n\+1\x00|....n\+2\x00",
    "nrrd": rb"NRRD000\d",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "still": rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM.{12}[\x0c-\x7c]\x00\x00\x00|RIFF....WEBP|P[1-6]\s+[#\d]"
    rb"|....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])|....jP  |\xff\x4f\xff\x51",
    "video": rb"....(ftyp(?!M4A)|moov|mdat|wide)|RIFF....AVI |\x1a\x45\xdf\xa3|\x00\x00\x01[\xba\xb3]|\x30\x26\xb2\x75"
    rb"|FLV\x01|\x47.{187}\x47.{187}\x47(?<!\w\x47)|....\x47.{191}\x47.{191}\x47(?<!\w\x47)",
}
_COMPILED_PATTERNS = {name: re.compile(pattern, re.DOTALL) for name, pattern in _MAGIC_PATTERNS.items()}

# Medical formats that are refused by name: what to convert them to, and their names by suffix.
_UNREAD_FORMATS = {
    "NIfTI or NRRD": {
        ".mha": "MetaImage",
        ".mhd": "MetaImage",
        ".hdr": "Analyze or paired NIfTI",
        ".mnc": "MINC",
        ".mgh": "FreeSurfer MGH",
        ".mgz": "FreeSurfer MGH",
        ".par": "Philips PAR/REC",
        ".brik": "AFNI",
        ".mif": "MRtrix",
        ".gipl": "GIPL",
    },
    "OME-TIFF": {
        ".czi": "Zeiss CZI",
        ".zvi": "Zeiss ZVI",
        ".lif": "Leica LIF",
        ".nd2": "Nikon ND2",
        ".oib": "Olympus OIB",
        ".oir": "Olympus OIR",
        ".vsi": "Olympus VSI",
        ".ims": "Imaris",
        ".mrc": "MRC",
        ".mrxs": "MIRAX",
        ".vms": "Hamamatsu VMS",
        ".vmu": "Hamamatsu VMU",
        ".isyntax": "Philips iSyntax",
        ".svslide": "Sakura",
        ".kfb": "KFBIO",
    },
    "DICOM": {".e2e": "Heidelberg E2E", ".fda": "Topcon FDA", ".fds": "Topcon FDS"},
    "a video": {".gvf": "Given Imaging RAPID", ".gvi": "Given Imaging RAPID"},
}
_REFUSALS = {
    suffix: f"the {name} format is not read; convert it to {target}"
    for target, names in _UNREAD_FORMATS.items()
    for suffix, name in names.items()
}
# Some of them embed an overview or a label in an ordinary format, which must not pass for their content.
_DISGUISED_SUFFIXES = (".mrxs", ".vsi")


def detect_format(header: bytes) -> FileFormat | None:
    """Return the format family of a file that starts with `header`."""
    return next((name for name, pattern in _COMPILED_PATTERNS.items() if pattern.match(header)), None)


def read_start(file: BinaryIO) -> tuple[bytes, bool]:
    """Return the first bytes of `file`, decompressed if it is gzipped, and whether it is. It is rewound."""
    header = file.read(HEADER_LENGTH)
    if is_gzipped := header.startswith(GZIP_MAGIC):
        file.seek(0)
        with contextlib.suppress(OSError, EOFError, zlib.error):
            header = gzip.GzipFile(fileobj=file).read(HEADER_LENGTH)
    file.seek(0)
    return header, is_gzipped


def find_refusal(path: str, file_format: FileFormat | None) -> str | None:
    """Return why the file at `path`, with the detected `file_format`, is refused if it has an unread medical format."""
    suffix = _get_suffix(path)
    return _REFUSALS.get(suffix) if not file_format or suffix in _DISGUISED_SUFFIXES else None


def is_candidate_file(path: str) -> bool:
    """Return False if `path` is certainly not an image. Any other file is decoded, or reported with a reason."""
    name, suffix = os.path.basename(path), _get_suffix(path)
    if name.startswith("._") or name.upper() == "DICOMDIR":
        return False
    if suffix in SUPPORTED_SUFFIXES or suffix in _REFUSALS:
        return True
    try:
        with open(path, "rb") as file:
            header, _ = read_start(file)
    except OSError:
        return True
    return detect_format(header) is not None or not (header or suffix or name.startswith("."))


def _get_suffix(path: str) -> str:
    return os.path.splitext(path.lower().removesuffix(".gz"))[1]
