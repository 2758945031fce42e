"""DICOM whole-slide images, in which each level is a file and each of its tiles a frame."""

import math

from visword.images.decoders.dicom.file import DicomFile
from visword.images.decoders.dicom.frames import FrameReader
from visword.images.decoders.dicom.luts import parse_number
from visword.images.decoders.dicom.series import find_series
from visword.images.decoders.file_cache import get_cached
from visword.images.decoders.request import NotIndexableError
from visword.images.decoders.slides import Level, Slide
from visword.images.intensity import convert_to_rgb, estimate_photographic_range, sample_indices
from visword.numerics.arrays import PixelArray

_MICROMETERS_PER_MILLIMETER = 1000


def open_slide(file: DicomFile, reader: FrameReader) -> Slide:
    """Return the level in `file`, which `reader` reads, unless its directory holds a finer one."""
    width, height = int(file.get("TotalPixelMatrixColumns")), int(file.get("TotalPixelMatrixRows"))
    if (series := find_series(file)) and series.slide_width > width:
        raise NotIndexableError("a reduced level of a slide, whose finest level is indexed")
    column_count = math.ceil(width / reader.columns)
    positions = get_cached(file.stream, "DICOM tiles", lambda: _read_tile_positions(file, reader))
    first_frame = int(file.get("ConcatenationFrameOffsetNumber") or 0)
    display_range = None
    if reader.bits_stored > 8:
        frames = map(reader.read_frame, sample_indices(reader.frame_count))
        display_range = estimate_photographic_range(frames, is_color=reader.sample_count > 1)

    def read_segment(row: int, column: int) -> PixelArray | None:
        index = positions.get((row, column), -1) if positions else row * column_count + column - first_frame
        return convert_to_rgb(reader.read_frame(index), display_range) if 0 <= index < reader.frame_count else None

    spacing = parse_number(file.get_group("PixelMeasuresSequence", 0).get("PixelSpacing"))
    level = Level(width, height, reader.columns, reader.rows, read_segment)
    return Slide([level], spacing and spacing * _MICROMETERS_PER_MILLIMETER)


def _read_tile_positions(file: DicomFile, reader: FrameReader) -> dict[tuple[int, int], int]:
    """Return the first frame at each (row, column) of the grid, or {} if the frames fill it in row-major order."""
    positions: dict[tuple[int, int], int] = {}
    for index in range(0 if file.get("DimensionOrganizationType") == "TILED_FULL" else reader.frame_count):
        plane = file.get_group("PlanePositionSlideSequence", index)
        y, x = (plane.get(f"{axis}PositionInTotalImagePixelMatrix") for axis in ("Row", "Column"))
        if y is not None and x is not None:
            positions.setdefault((round((y - 1) / reader.rows), round((x - 1) / reader.columns)), index)
    return positions
