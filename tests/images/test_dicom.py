"""The DICOM pixel pipeline, against values that follow from PS3.3 C.11."""

import gzip
import io
import zlib

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_modality_lut, apply_voi_lut, pack_bits

from support.images import generate_scene, write_dicom, write_video
from visword import ImageError
from visword.images.decoding import decode_frames, decode_image

LEVELS = np.arange(256)
RAMP = np.tile(LEVELS, (8, 1)).astype(np.uint16)
TISSUE = generate_scene(0, size=(64, 64))[..., 1].astype(np.int16)


def build_item(**values):
    item = pydicom.Dataset()
    item.update(values)
    return item


def build_lut(descriptor, data):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "SS" if descriptor[1] < 0 else "US", descriptor)
    item.add_new("LUTData", "OW" if isinstance(data, bytes) else "US", data)
    return [item]


def read_gray(path, frame=None):
    return decode_image(path, frame=frame).pixels[..., 0].astype(int)


def encode_encapsulated(path, syntax, fragments, **tags):
    """Return the file at `path` with `fragments` in `syntax`, which pydicom may not know, as its pixel data."""
    dataset = pydicom.dcmread(path)
    dataset.update({"PixelData": encapsulate(fragments, has_bot=False), **tags})
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    dataset.file_meta.TransferSyntaxUID = placeholder = uid.UID("1." + "9" * (len(syntax) - 2))
    dataset.save_as(file := io.BytesIO(), implicit_vr=False, little_endian=True, force_encoding=True)
    return file.getvalue().replace(placeholder.encode(), syntax.encode())


RAMP_CASES = {
    "no window, small floats": (RAMP * 16, {"RescaleSlope": "0.001", "RescaleIntercept": 0}),
    "linear": (RAMP + 1000, {"WindowCenter": 1128, "WindowWidth": 256}),
    "linear exact": (
        RAMP,
        {
            "RescaleSlope": "0.004",
            "RescaleIntercept": 0,
            "WindowCenter": 0.51,
            "WindowWidth": 1.02,
            "VOILUTFunction": "LINEAR_EXACT",
        },
    ),
    "negative slope": (
        255 - RAMP,
        {"RescaleSlope": -1, "RescaleIntercept": 255, "WindowCenter": 128, "WindowWidth": 256},
    ),
    "window misses": (RAMP + 5000, {"WindowCenter": 128, "WindowWidth": 256}),
    "zero width": (RAMP, {"WindowCenter": 0, "WindowWidth": 0}),
    "8-bit LUT in bytes": (255 - RAMP, {"VOILUTSequence": build_lut([256, 0, 8], bytes(range(255, -1, -1)))}),
    "8-bit LUT in words": (
        255 - RAMP,
        {"VOILUTSequence": build_lut([256, 0, 8], (255 - LEVELS).astype("<u2").tobytes())},
    ),
    "LUT of 65,536": (
        65535 - RAMP * 257,
        {"VOILUTSequence": build_lut([0, 0, 16], np.arange(65535, -1, -1).astype("<u2").tobytes())},
    ),
    "signed LUT": (
        127 - RAMP.astype(np.int16),
        {"VOILUTSequence": build_lut([256, -128, 12], (4080 - 16 * LEVELS).tolist())},
    ),
    "modality LUT": (
        255 - RAMP,
        {
            "ModalityLUTSequence": build_lut([256, 0, 16], (1255 - LEVELS).tolist()),
            "WindowCenter": 1128,
            "WindowWidth": 256,
        },
    ),
    "inverse shape": (255 - RAMP, {"PresentationLUTShape": "INVERSE"}),
    "MONOCHROME1 with its shape": (
        255 - RAMP,
        {"PresentationLUTShape": "INVERSE", "PhotometricInterpretation": "MONOCHROME1"},
    ),
    "overlay in unused bits": (RAMP * 16 | 0x8000 * (RAMP % 2), {"BitsStored": 12, "HighBit": 11}),
}


@pytest.mark.parametrize(("stored", "tags"), RAMP_CASES.values(), ids=RAMP_CASES)
def test_each_transformation_gives_a_ramp_from_black_to_white(tmp_path, stored, tags):
    assert np.abs(read_gray(write_dicom(tmp_path / "a.dcm", stored, **tags)) - RAMP).max() <= 1


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_random_windows_agree_with_pydicom(tmp_path, function):
    rng = np.random.default_rng(0)
    for _ in range(10):
        stored = rng.integers(-2000, 2000, (32, 32), np.int16)
        slope, intercept, center, width = rng.integers([1, -1000, -300, 50], [4, 1000, 300, 3000]).tolist()
        tags = {"RescaleSlope": slope, "RescaleIntercept": intercept, "WindowCenter": center, "WindowWidth": width}
        dataset = pydicom.dcmread(path := write_dicom(tmp_path / "a.dcm", stored, VOILUTFunction=function, **tags))
        output = apply_voi_lut(apply_modality_lut(stored, dataset), dataset)
        expected = ((output - intercept) / slope + 32768) / 257
        assert np.abs(read_gray(path) - expected).max() <= 1


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_functional_groups_apply_per_frame(tmp_path, syntax):
    def build_group(intercept, center):
        return build_item(
            PixelValueTransformationSequence=[build_item(RescaleSlope=1, RescaleIntercept=intercept)],
            FrameVOILUTSequence=[build_item(WindowCenter=center, WindowWidth=256)],
        )

    groups = [build_group(-100, 128), build_group(0, 1128), build_group(0, 128)]
    stored = np.stack([RAMP + 100, RAMP + 1000, RAMP * 0])
    path = write_dicom(tmp_path / "a.dcm", stored, PerFrameFunctionalGroupsSequence=groups)
    dataset = pydicom.dcmread(path)
    for element in filter(lambda element: element.VR == "SQ", dataset.iterall()):
        element.is_undefined_length = element.value[0].is_undefined_length_sequence_item = True
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path)
    assert [image.pixels[..., 0].tolist() for image in decode_frames(path)] == [RAMP.tolist()] * 2 + [
        (RAMP * 0).tolist()
    ]


@pytest.mark.parametrize(
    ("padding", "vr", "value"), [(-32768, "SS", -32768), (-2000, "US", 63536), (30000, "SS", 30000)]
)
def test_padding_is_black_and_no_tissue(tmp_path, padding, vr, value):
    padded = np.hstack([TISSUE, np.full_like(TISSUE, padding)])
    dataset = pydicom.dcmread(write_dicom(tmp_path / "padded.dcm", padded))
    dataset.add_new("PixelPaddingValue", vr, value)
    dataset.save_as(tmp_path / "padded.dcm")
    expected = np.hstack([read_gray(write_dicom(tmp_path / "plain.dcm", TISSUE)), TISSUE * 0])
    assert np.array_equal(read_gray(tmp_path / "padded.dcm"), expected)


def test_a_file_or_a_series_without_a_window_has_one_range(tmp_path):
    frames = np.stack([TISSUE * gain for gain in (1, 4, 8)])
    stack = write_dicom(tmp_path / "stack.dcm", frames)
    tags = {"Modality": "MR", "SeriesInstanceUID": "1.2.3"}
    paths = [write_dicom(tmp_path / f"series/{index}", frame, **tags) for index, frame in enumerate(frames)]
    write_dicom(tmp_path / "series/other", TISSUE * 100, Modality="MR", SeriesInstanceUID="1.2.4")
    slices = [read_gray(path) for path in paths]
    assert np.array_equal(slices, [read_gray(stack, index) for index in range(3)])
    assert slices[0].mean() < slices[1].mean() / 3 < slices[2].mean() / 5


def test_a_ct_slice_of_air_stays_black_under_its_window(tmp_path):
    air = np.random.default_rng(0).integers(-1010, -990, (64, 64), np.int16)
    assert not read_gray(write_dicom(tmp_path / "a.dcm", air, Modality="CT", WindowCenter=40, WindowWidth=400)).any()


@pytest.mark.parametrize(
    "tags",
    [
        {"PixelAspectRatio": [2, 1]},
        {"PixelSpacing": [1, 0.5]},
        {"SharedFunctionalGroupsSequence": [build_item(PixelMeasuresSequence=[build_item(PixelSpacing=[4, 2])])]},
    ],
)
def test_pixels_are_made_square(tmp_path, tags):
    image = decode_image(write_dicom(tmp_path / "a.dcm", TISSUE[::2].copy(), **tags))
    assert (image.size, image.pixels.shape) == ((64, 64), (64, 64, 3))


def test_one_bit_frames_are_white_on_black(tmp_path):
    masks = np.random.default_rng(0).integers(2, size=(3, 5, 7), dtype=np.uint8)  # frames do not end on a byte
    tags = {"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0}
    path = write_dicom(tmp_path / "a.dcm", masks, **tags, PixelData=pack_bits(masks))
    deflated = [zlib.compress(pack_bits(mask), wbits=-15) for mask in masks]
    packed = [
        np.array([1, 64] + [0] * 14, "<u4").tobytes() + imagecodecs.packbits_encode(pack_bits(mask)) for mask in masks
    ]
    for source in (
        path,
        encode_encapsulated(path, "1.2.840.10008.1.2.8.1", deflated),
        encode_encapsulated(path, uid.RLELossless, packed),
    ):
        assert np.array_equal([image.pixels[..., 0] for image in decode_frames(source)], masks * 255)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEGLosslessSV1, lambda array: imagecodecs.jpeg8_encode(array, lossless=True, bitspersample=16)),
        ("1.2.840.10008.1.2.4.110", lambda array: imagecodecs.jpegxl_encode(array, lossless=True)),
    ],
)
def test_signed_data_survives_compression(tmp_path, syntax, encode):
    path = write_dicom(tmp_path / "a.dcm", stored := TISSUE * 8 - 900)
    assert np.array_equal(
        read_gray(encode_encapsulated(path, syntax, [encode(stored.view(np.uint16))])), read_gray(path)
    )


def test_wide_color_has_full_brightness(tmp_path):
    pixels = generate_scene(0, size=(64, 64))
    tags = {
        "BitsAllocated": 32,
        "BitsStored": 32,
        "HighBit": 31,
        "PixelData": (pixels * np.uint32(0x01010101)).tobytes(),
    }
    assert np.array_equal(decode_image(write_dicom(tmp_path / "a.dcm", pixels, "RGB", **tags)).pixels, pixels)


def test_compressed_files_are_read_unless_they_inflate_beyond_their_header(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", TISSUE)
    assert np.array_equal(read_gray(gzip.compress(path.read_bytes())), read_gray(path))
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(tmp_path / "deflated.dcm")
    assert np.array_equal(read_gray(tmp_path / "deflated.dcm"), read_gray(path))
    dataset.DataSetTrailingPadding = bytes(10 << 20)
    dataset.save_as(tmp_path / "deflated.dcm")
    with pytest.raises(ImageError, match="inflates far beyond"):
        decode_image(tmp_path / "deflated.dcm")


@pytest.mark.parametrize(
    ("syntax", "name", "codec"),
    [
        (uid.MPEG4HP41, "a.mp4", "libx264"),
        (uid.MPEG4HP41F, "a.h264", "libx264"),
        (uid.HEVCMP51, "a.ts", "libx265"),
        (uid.MPEG2MPML, "a.m2v", "mpeg2video"),
    ],
)
def test_video_inside_dicom(tmp_path, syntax, name, codec):
    frames = [generate_scene(index, size=(64, 64)) for index in range(4)]
    data = write_video(tmp_path / name, frames, codec).read_bytes()
    path = write_dicom(tmp_path / "a.dcm", np.stack(frames), "RGB", PatientID="1")
    source = encode_encapsulated(path, syntax, [data[:1000], data[1000:]])
    images = list(decode_frames(source))
    assert [(image.frame, image.subject.patient_id) for image in images] == [(index, "1") for index in range(4)]
    assert np.abs(decode_image(source, frame=3).pixels - frames[3].astype(int)).mean() < 6
