import gzip
import io
import os
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageCms

from support.images import generate_scene, load_photographs, write_dicom, write_video
from visword import ImageError
from visword.images.decoders.request import FrameRequest
from visword.images.decoding import decode_frames, decode_image
from visword.images.formats import is_candidate_file
from visword.images.pixels import convert_to_gray

PHOTO = load_photographs()["cat"][:288, :448]
GRAY = convert_to_gray(PHOTO)


def encode_with_pillow(image, format, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, format, **options)
    return file.getvalue()


def encode_tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def encode_rotated(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode_with_pillow(np.rot90(PHOTO), format, exif=exif)


COLOR_FILES = {
    **{
        name: lambda name=name: encode_with_pillow(PHOTO, name)
        for name in ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "JPEG2000")
    },
    "HEIF": (Path(__file__).parents[1] / "data/cat.heic").read_bytes,  # PHOTO; no dependency can encode this format
    **{f"rotated {name}": lambda name=name: encode_rotated(name) for name in ("JPEG", "PNG", "TIFF", "WEBP")},
    "CMYK JPEG": lambda: encode_with_pillow(Image.fromarray(PHOTO).convert("CMYK"), "JPEG"),
    "CMYK TIFF": lambda: encode_with_pillow(Image.fromarray(PHOTO).convert("CMYK"), "TIFF"),
    "JPEG in TIFF": lambda: encode_tiff(PHOTO, compression="jpeg"),
    "palette PNG": lambda: encode_with_pillow(Image.fromarray(PHOTO).quantize(), "PNG"),
    "palette TIFF": lambda: encode_with_pillow(Image.fromarray(PHOTO).quantize(), "TIFF"),
    "alpha PNG": lambda: encode_with_pillow(Image.fromarray(PHOTO).convert("RGBA"), "PNG"),
    "alpha TIFF": lambda: encode_with_pillow(Image.fromarray(PHOTO).convert("RGBA"), "TIFF"),
    "12-bit PNG": lambda: imagecodecs.png_encode(PHOTO.astype(np.uint16) * 16),
    "16-bit TIFF": lambda: encode_tiff(PHOTO.astype(np.uint16) * 257, compression="lzw"),
    "planar TIFF": lambda: encode_tiff(np.moveaxis(PHOTO, -1, 0), photometric="rgb", planarconfig="separate"),
    "float TIFF": lambda: encode_tiff(PHOTO / 255, photometric="rgb"),
}
GRAY_FILES = {
    "12-bit TIFF": lambda: encode_tiff(GRAY.astype(np.uint16) * 16),
    "16-bit PNG": lambda: encode_with_pillow(GRAY.astype(np.uint16) * 257, "PNG"),
    "float TIFF to 255": lambda: encode_tiff(GRAY.astype(np.float32)),
    "white-is-zero TIFF": lambda: encode_tiff(255 - GRAY, photometric="miniswhite"),
    "grey with alpha": lambda: encode_with_pillow(Image.fromarray(GRAY).convert("LA"), "PNG"),
}


@pytest.mark.parametrize(
    ("create_file", "expected"),
    [(create_file, PHOTO) for create_file in COLOR_FILES.values()]
    + [(create_file, GRAY[..., None]) for create_file in GRAY_FILES.values()],
    ids=[*COLOR_FILES, *GRAY_FILES],
)
def test_every_format_gives_the_same_image(create_file, expected):
    image = decode_image(create_file())
    assert image.size == (448, 288)
    assert np.abs(image.pixels - expected.astype(int)).mean() < 4
    assert decode_image(create_file(), min_side=100).size == (448, 288)


def test_transparency_is_white():
    pixels = np.zeros((2, 2, 4), np.uint8)
    pixels[0, :, 3] = 255
    assert decode_image(encode_with_pillow(pixels, "PNG")).pixels[:, 0, 0].tolist() == [0, 255]


def build_linear_profile():
    """Return sRGB's ICC profile with a gamma of 1."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    start = profile.index(b"para")
    profile = profile[: start + 8] + struct.pack(">HHI", 0, 0, 1 << 16) + profile[start + 16 :]
    return profile.replace("sRGB".encode("utf-16-be"), "Flat".encode("utf-16-be"))


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "WEBP"])
def test_a_color_profile_is_applied(format):
    data = encode_with_pillow(np.full((16, 16, 3), 55, np.uint8), format, icc_profile=build_linear_profile())
    assert np.abs(decode_image(data).pixels - 128.0).max() <= 2  # 55 / 255 in sRGB


@pytest.mark.parametrize("encode", [encode_tiff, imagecodecs.png_encode])
def test_extreme_pixels_do_not_spoil_the_range(encode):
    dim = GRAY.astype(np.uint16) * 3
    spoiled = dim.copy()
    spoiled[:10, :10] = 65535
    assert (
        np.abs(decode_image(encode(spoiled)).pixels[10:] - decode_image(encode(dim)).pixels[10:].astype(int)).max() <= 1
    )
    assert decode_image(encode(spoiled)).pixels[10:].max() > 240


@pytest.mark.parametrize(("low", "high"), [(0, 4), (0, 1e-6), (-3, 3), (1e6, 1e6 + 50)])
def test_a_float_ramp_runs_from_black_to_white(low, high):
    row = decode_image(encode_tiff(np.tile(np.linspace(low, high, 256), (8, 1)))).pixels[0, :, 0]
    assert np.abs(row - np.arange(256)).max() <= 1


def test_stacks_give_every_plane_under_one_range():
    stack = np.stack([GRAY.astype(np.uint16) * gain for gain in (1, 2, 4)])
    for data in (
        encode_tiff(stack, imagej=True, truncate=True),
        encode_tiff(stack, ome=True, metadata={"axes": "ZYX"}, photometric="minisblack"),
        encode_tiff(stack, volumetric=True, tile=(16, 16), photometric="minisblack"),
    ):
        means = np.array([image.pixels.mean() for image in decode_frames(data)])
        assert means / means[2] == pytest.approx([0.25, 0.5, 1], abs=0.02)


@pytest.mark.parametrize(
    "encode",
    [
        lambda array: encode_tiff(array, ome=True, metadata={"axes": "CYX"}),
        lambda array: encode_tiff(array, imagej=True, metadata={"axes": "CYX", "mode": "composite"}),
        lambda array: encode_tiff(array, photometric="minisblack", planarconfig="separate"),
    ],
)
def test_every_channel_contributes(encode):
    channels = np.stack([generate_scene(seed)[..., 0].astype(np.uint16) * 10 ** (seed % 3) for seed in range(5)])
    (expected,) = decode_frames(encode(channels))
    for index in range(5):
        changed = channels.copy()
        changed[index] = changed[index, ::-1]
        assert np.abs(decode_image(encode(changed)).pixels - expected.pixels.astype(int)).mean() > 3


def test_gzipped_files_and_pillow_images_are_read():
    assert np.array_equal(decode_image(gzip.compress(COLOR_FILES["PNG"]())).pixels, PHOTO)
    assert np.array_equal(decode_image(Image.fromarray(PHOTO).convert("RGBA")).pixels, PHOTO)


def test_an_animation_that_would_take_minutes_is_refused(monkeypatch):
    pages = [Image.fromarray(generate_scene(index)) for index in range(3)]
    monkeypatch.setattr("visword.images.decoders.stills.MAX_ANIMATION_PIXELS", 100_000)
    with pytest.raises(ImageError, match="3 frames of 200 × 200 exceed"):
        decode_image(encode_with_pillow(pages[0], "GIF", save_all=True, append_images=pages[1:]))


def test_pages_and_frames_are_numbered():
    pages = [Image.fromarray(generate_scene(index)) for index in range(3)]
    for format in ("TIFF", "GIF", "AVIF"):
        data = encode_with_pillow(pages[0], format, save_all=True, append_images=pages[1:])
        assert [image.frame for image in decode_frames(data)] == [0, 1, 2]
        assert np.abs(decode_image(data, frame=2).pixels - generate_scene(2).astype(int)).mean() < 4
        with pytest.raises(ImageError, match="no frame 3"):
            decode_image(data, frame=3)


@pytest.mark.parametrize("name", ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "HEIF", "16-bit TIFF", "12-bit PNG"])
def test_a_truncated_file_is_refused(name):
    data = COLOR_FILES[name]()
    with pytest.raises(ImageError):
        decode_image(data[: len(data) // 2], min_side=160)


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    with pytest.raises(ImageError, match="exceed the limit of 150,000,000"):
        decode_image(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))


def test_non_images_are_skipped_and_other_files_are_decoded(tmp_path):
    files = {
        "notes.txt": b"Go" * 500,
        "DICOMDIR": bytes(128) + b"DICM",
        "._a.jpg": b"x",
        "README": b"BMI of the patients",
    }
    tried = {"photo.txt": COLOR_FILES["JPEG"](), "IM0001": bytes(128) + b"DICM", "broken.JPG": b"text", "IM0002": b""}
    for name, data in (files | tried).items():
        (tmp_path / name).write_bytes(data)
    assert {name for name in os.listdir(tmp_path) if is_candidate_file(str(tmp_path / name))} == set(tried)


def test_dicom_is_shown_as_a_viewer_would(tmp_path):
    stored = GRAY.astype(np.uint16) * 4 + 1000
    window = {"RescaleSlope": 2, "RescaleIntercept": -2000, "WindowCenter": [1020, 5], "WindowWidth": [2041, 9]}
    plain = decode_image(write_dicom(tmp_path / "a", stored, **window))
    inverted = decode_image(write_dicom(tmp_path / "b", stored, "MONOCHROME1", **window))
    assert np.abs(plain.pixels[..., 0] - GRAY.astype(int)).max() <= 1
    assert np.array_equal(inverted.pixels, 255 - plain.pixels)
    assert plain.fields == {"modality": "CR", "body_part": "CHEST"}


def test_each_file_that_pydicom_ships_is_read_or_refused_with_a_reason():
    refused = {}
    paths = sorted((Path(pydicom.__file__).parent / "data" / "test_files").glob("*.dcm"))
    for path in paths:
        try:
            assert all(image.pixels.dtype == np.uint8 and image.pixels.shape[2] == 3 for image in decode_frames(path))
        except ImageError as error:
            refused[path.name] = error.reason
    with_pixels = {name for name, reason in refused.items() if "no pixel data" not in reason}
    assert len(paths) - len(refused) >= 55
    assert with_pixels <= DAMAGED_SAMPLES, {name: refused[name] for name in with_pixels}


DAMAGED_SAMPLES = {
    "JPEG2000-embedded-sequence-delimiter.dcm",
    "MR_truncated.dcm",
    "badVR.dcm",
    "meta_missing_tsyntax.dcm",
    "nested_priv_SQ.dcm",
    "no_meta.dcm",
}


def test_dicom_encodings_of_one_image_agree():
    directory = Path(pydicom.__file__).parent / "data" / "test_files"
    for names in (
        [
            "MR_small",
            "MR_small_RLE",
            "MR_small_bigendian",
            "MR_small_implicit",
            "MR_small_jp2klossless",
            "MR_small_jpeg_ls_lossless",
        ],
        ["SC_rgb_rle", "SC_rgb_rle_16bit", "SC_rgb_jpeg_gdcm", "SC_rgb_jpeg_dcmtk", "SC_ybr_full_422_uncompressed"],
    ):
        first, *others = (decode_image(directory / f"{name}.dcm").pixels.astype(int) for name in names)
        assert [np.abs(first - other).mean() < 8 for other in others] == [True] * len(others)


def test_video_frames_have_times(tmp_path):
    path = write_video(tmp_path / "exam.mp4", [generate_scene(index) for index in range(6)])
    images = list(decode_frames(path, FrameRequest(min_side=100)))
    assert [(image.frame, image.seconds, image.size) for image in images] == [
        (index, index / 5, (200, 200)) for index in range(6)
    ]
    assert np.abs(decode_image(path, frame=4).pixels - generate_scene(4).astype(int)).mean() < 6
