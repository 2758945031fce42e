"""JPEG, PNG, GIF, BMP, WebP, HEIC and similar formats, through Pillow."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from visword.images.decoders.color_profiles import convert_to_srgb, load_transform
from visword.images.decoders.request import FrameRequest
from visword.images.intensity import convert_to_rgb
from visword.images.pixels import MAX_PIXELS, DecodedImage, check_image_size
from visword.numerics.arrays import PixelArray

MAX_ANIMATION_PIXELS = 10**10  # in all frames, since each is decoded from the first

_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")  # further frames of a JPEG or HEIC are previews and depth maps
_PNG_BIT_DEPTH_OFFSET = 24
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)


def decode_still(file: BinaryIO, request: FrameRequest) -> Iterator[DecodedImage]:
    """Yield the frames of `file` for `request`."""
    header = file.read(_PNG_BIT_DEPTH_OFFSET + 1)
    if header[4:8] == b"ftyp":
        import pi_heif

        pi_heif.register_heif_opener()
    with open_pillow_image(file) as image:
        check_image_size(*image.size)
        frame_count = _count_frames(image)
        for index in request.select_frames(frame_count):
            if image.format == "PNG" and header[_PNG_BIT_DEPTH_OFFSET] == 16 and frame_count == 1:
                yield _decode_16_bit_png(file, image)
            else:
                image.seek(index)
                decoded = convert_pillow_image(image, request.min_side)
                decoded.frame = index if frame_count > 1 else None
                yield decoded


def _count_frames(image: Image.Image) -> int:
    if image.format not in _ANIMATED_FORMATS:
        return 1
    frame_count = getattr(image, "n_frames", 1)
    check_image_size(*image.size, frame_count)
    if image.width * image.height * frame_count > MAX_ANIMATION_PIXELS:
        raise ValueError(
            f"{frame_count:,} frames of {image.width} × {image.height} exceed the limit of {MAX_ANIMATION_PIXELS:,} "
            "pixels for an animation; convert it to a video"
        )
    return frame_count


def _decode_16_bit_png(file: BinaryIO, image: Image.Image) -> DecodedImage:
    import imagecodecs  # Pillow drops the low byte of 16-bit color

    file.seek(0)
    samples = imagecodecs.png_decode(file.read())
    pixels = convert_to_srgb(convert_to_rgb(samples), image.info.get("icc_profile"))
    decoded = apply_orientation(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))
    decoded.samples = samples
    return decoded


def open_pillow_image(file: BinaryIO) -> Image.Image:
    """Read the header of `file`."""
    try:
        return Image.open(file)
    except UnidentifiedImageError:
        raise ValueError("its header is corrupt or truncated") from None
    except Image.DecompressionBombError:
        raise ValueError(
            f"its pixels exceed the limit of {MAX_PIXELS:,}; save it as a tiled TIFF, or downscale it"
        ) from None


def convert_pillow_image(image: Image.Image, min_side: int | None = None) -> DecodedImage:
    """Decode the current frame of `image`, with its EXIF orientation applied. `min_side` allows downscaling."""
    width, height = image.size
    if min_side:
        image.draft(None, (min_side, min_side))
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)  # after `load`, which rotates a TIFF itself
    profile = image.info.get("icc_profile")
    if image.mode == "CMYK" and profile and load_transform(profile, image.mode):
        samples = convert_to_srgb(np.asarray(image), profile)
    elif image.has_transparency_data:
        samples = np.asarray(image.convert("RGBA"))
    else:
        samples = np.asarray(image if image.mode in ("RGB", "L", "I", "I;16", "I;16B", "F") else image.convert("RGB"))
    decoded = apply_orientation(convert_to_srgb(convert_to_rgb(samples), profile), orientation)
    decoded.samples = samples
    if min_side:
        decoded.size = (height, width) if orientation in _TRANSPOSING_ORIENTATIONS else (width, height)
    return decoded


def apply_orientation(pixels: PixelArray, orientation: int) -> DecodedImage:
    """Rotate and flip RGB `pixels` by the EXIF `orientation`, from 1 to 8."""
    if orientation != 1:
        image = Image.fromarray(pixels)
        image.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(image, in_place=True)
        pixels = np.asarray(image)
    return DecodedImage(pixels, (pixels.shape[1], pixels.shape[0]))
