"""Contact sheets: rows of images with captions."""

import importlib.metadata
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from more_itertools import chunked
from PIL import Image, ImageDraw, ImageFont

from visword.errors import InputError
from visword.images.pixels import resize_longest_side
from visword.metadata.boxes import NormalizedBox
from visword.numerics.arrays import PixelArray

OutputPath = str | os.PathLike[str]

_FONT_PATH = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"  # located without the slow import of matplotlib
COLUMN_COUNT = 11
# In pixels.
TILE_SIDE = 192
GAP = 10
CAPTION_MARGIN = 4
LINE_HEIGHT = 17
FONT_SIZE = 12
MIN_CHARACTER_WIDTH = 4
BOX_WIDTH, OUTLINE_WIDTH = 2, 3
TEXT_COLOR, SECONDARY_TEXT_COLOR, TILE_BACKGROUND_COLOR = "#1a2330", "#5b6778", "#eef1f5"


@dataclass
class Tile:
    """An image or an empty square, with the lines of its `caption`, an `outline_color`, and (box, color) `marks`."""

    pixels: PixelArray | None
    caption: Sequence[str]
    outline_color: str | None = None
    marks: Sequence[tuple[NormalizedBox, str]] = ()


def save_contact_sheet(rows: Sequence[Sequence[Tile]], path: OutputPath, side: int = TILE_SIDE) -> None:
    """Write `rows` of tiles of `side` pixels to `path`. A long row wraps, indented by one tile."""
    lines: list[Sequence[Tile | None]] = []
    for row in rows:
        lines += [row[:COLUMN_COUNT], *([None, *tiles] for tiles in chunked(row[COLUMN_COUNT:], COLUMN_COUNT - 1))]
    caption_height = LINE_HEIGHT * max((len(tile.caption) for row in rows for tile in row), default=0)
    cell_width, cell_height = side + GAP, side + caption_height + 2 * GAP
    size = (max(map(len, lines), default=1) * cell_width + GAP, len(lines) * cell_height + GAP)
    sheet = Image.new("RGB", size, "white")
    # Matplotlib's DejaVu covers Greek and Cyrillic, which Pillow's default font lacks.
    font = ImageFont.truetype(str(importlib.metadata.distribution("matplotlib").locate_file(_FONT_PATH)), FONT_SIZE)
    draw = ImageDraw.Draw(sheet)
    for y, line in enumerate(lines):
        for x, tile in enumerate(line):
            if not tile:
                continue
            left, top = GAP + x * cell_width, GAP + y * cell_height
            sheet.paste(_render_tile(tile, side), (left, top))
            for index, text in enumerate(tile.caption):
                color = SECONDARY_TEXT_COLOR if index else tile.outline_color or TEXT_COLOR
                position = (left, top + side + CAPTION_MARGIN + index * LINE_HEIGHT)
                draw.text(position, _elide_text(text, font, side), color, font)
    try:
        sheet.save(path)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot write {path}: {cause}; name a .png or .jpg file in an existing directory") from error


def _render_tile(tile: Tile, side: int) -> Image.Image:
    square = Image.new("RGB", (side, side), TILE_BACKGROUND_COLOR)
    if tile.pixels is not None:
        image = Image.fromarray(resize_longest_side(tile.pixels, side))
        for box, color in tile.marks:
            ImageDraw.Draw(image).rectangle(list(np.multiply(box, image.size * 2)), outline=color, width=BOX_WIDTH)
        square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
    if tile.outline_color:
        ImageDraw.Draw(square).rectangle((0, 0, side - 1, side - 1), outline=tile.outline_color, width=OUTLINE_WIDTH)
    return square


def _elide_text(text: str, font: ImageFont.FreeTypeFont, width: int) -> str:
    """Replace the middle of `text` by an ellipsis until it is at most `width` pixels wide."""
    length = min(len(text), width // MIN_CHARACTER_WIDTH)
    elided = text
    while length > 2 and (len(elided) > length + 1 or font.getlength(elided) > width):
        length -= 1
        elided = f"{text[: length // 2]}…{text[-(length // 2) :]}"
    return elided
