"""Large previews of indexed and uploaded images."""

import numpy as np

from visword.errors import ImageError, NotFoundError
from visword.features.description import Entry
from visword.images.decoding import decode_image
from visword.images.pixels import DecodedImage
from visword.images.previews import create_icon, encode_jpeg
from visword.numerics.arrays import PixelArray
from visword.overlays.text import hide_text, redact_thumbnail

PREVIEW_SIDE = 1024
PREVIEW_QUALITY = 90
MAX_ICON_DIFFERENCE = 8  # mean gray levels; above this, the file no longer holds the indexed image


def load_preview_pixels(entry: Entry, max_side: int) -> PixelArray | None:
    """Return up to `max_side` RGB pixels of `entry` without text: from its unchanged file, or else its thumbnail.

    An image that is stored without a thumbnail gives None.
    """
    if not (thumbnail := entry.description.thumbnail):
        return None
    image = _read_indexed_image(entry, max_side)
    if image and not image.has_burned_in_text:
        return hide_text(image.pixels, max_side)
    return decode_image(redact_thumbnail(thumbnail)).pixels


def render_entry_preview(entry: Entry) -> bytes | None:
    """Return a JPEG of the indexed image `entry` without text, or None if it is stored without a thumbnail."""
    pixels = load_preview_pixels(entry, PREVIEW_SIDE)
    return None if pixels is None else encode_jpeg(pixels, PREVIEW_SIDE, PREVIEW_QUALITY)


def render_original(entry: Entry) -> bytes:
    """Return a JPEG of the indexed image `entry` with its text, which only its file has."""
    if not (image := _read_indexed_image(entry, PREVIEW_SIDE)):
        raise NotFoundError(f"{entry.record.title}: the original needs its file, which is missing or has changed")
    return encode_jpeg(image.pixels, PREVIEW_SIDE, PREVIEW_QUALITY)


def render_file_preview(data: bytes) -> bytes:
    """Return a JPEG of the file `data` without text, of the frame that a search uses."""
    pixels = hide_text(decode_image(data, min_side=PREVIEW_SIDE).pixels, PREVIEW_SIDE)
    return encode_jpeg(pixels, PREVIEW_SIDE, PREVIEW_QUALITY)


def _read_indexed_image(entry: Entry, min_side: int) -> DecodedImage | None:
    record = entry.record
    if not record.on_disk:
        return None
    try:
        image = decode_image(record.path, min_side=min_side, frame=record.frame or 0)
    except ImageError:
        return None
    # An icon's border may be found elsewhere at another resolution, so the thumbnail is also compared.
    icon, thumbnail = create_icon(image.pixels, keep_borders=bool(image.tile)), entry.description.thumbnail
    pairs = [(icon, np.frombuffer(entry.description.icon, np.uint8).reshape(icon.shape))]
    if thumbnail:
        pairs.append(
            (
                create_icon(image.pixels, keep_borders=True),
                create_icon(decode_image(thumbnail).pixels, keep_borders=True),
            )
        )
    return image if any(np.abs(a.astype(int) - b).mean() < MAX_ICON_DIFFERENCE for a, b in pairs) else None
