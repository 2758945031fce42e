import io
import re

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from support.images import generate_tissue, write_dicom, write_svs
from visword.errors import SkippedImageError
from visword.images.decoders.request import FrameRequest
from visword.images.decoding import decode_frames, decode_image
from visword.images.pixels import resize_image

SLIDE = np.full((768, 1024, 3), 243, np.uint8)
SLIDE[256:, 256:768] = generate_tissue(0, (512, 512))
TISSUE_TILES = {5: (256, 256), 6: (512, 256), 9: (256, 512), 10: (512, 512)}


def write_pyramid(path, **options):
    with tifffile.TiffWriter(path, **options) as writer:
        writer.write(SLIDE, tile=(128, 128), subifds=1, compression="zlib")
        writer.write(resize_image(SLIDE, 256, 192), tile=(128, 128), subfiletype=1)
    return path


def write_levels_as_pages(path):
    with tifffile.TiffWriter(path) as writer:
        for pixels in (SLIDE, resize_image(SLIDE, 512, 384)):
            writer.write(pixels, tile=(128, 128))
    return path


def write_with_label_page(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(SLIDE[256:456, 256:556], description="Label Image", metadata=None)
        writer.write(SLIDE, tile=(256, 256), metadata=None)
    return path


def write_ndpi(path):
    """Hamamatsu's layout: one JPEG with restart markers, whose positions a private tag lists."""
    Image.fromarray(SLIDE).save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0, restart_marker_blocks=32)
    data = file.getvalue()
    scan_start = data.index(b"\xff\xda") + 14
    starts = [scan_start] + [
        match.end() for match in re.finditer(rb"\xff[\xd0-\xd7]", data) if match.start() > scan_start
    ]
    tags = [(271, "s", 0, "Hamamatsu"), (65420, "I", 1, 1), (65421, "f", 1, 20), (65426, "I", len(starts), starts)]
    options = {"compression": "jpeg", "subsampling": (1, 1), "rowsperstrip": 768, "metadata": None, "extratags": tags}
    tifffile.imwrite(path, iter([data]), shape=SLIDE.shape, dtype=np.uint8, **options)
    return path


def write_dicom_level(path, pixels, image_type="VOLUME"):
    height, width = pixels.shape[:2]
    tiles = pixels.reshape(height // 64, 64, width // 64, 64, 3).swapaxes(1, 2).reshape(-1, 64, 64, 3)
    tags = {"TotalPixelMatrixColumns": width, "TotalPixelMatrixRows": height, "DimensionOrganizationType": "TILED_FULL"}
    tags |= {"SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage, "SeriesInstanceUID": "1.2.3"}
    return write_dicom(path, tiles, "RGB", ImageType=["ORIGINAL", "PRIMARY", image_type, "NONE"], **tags)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_svs(path, SLIDE),
        write_pyramid,
        lambda path: write_pyramid(path, ome=True),
        write_levels_as_pages,
        write_with_label_page,
        write_ndpi,
        lambda path: write_dicom_level(path, SLIDE),
    ],
    ids=["SVS", "pyramid", "OME", "pages", "label page", "NDPI", "DICOM"],
)
def test_a_slide_gives_its_tissue_tiles_with_their_positions(tmp_path, write):
    path = write(tmp_path / "slide")
    images = list(decode_frames(path))
    assert {image.frame: image.tile for image in images} == {
        frame: (x, y, 256, 256) for frame, (x, y) in TISSUE_TILES.items()
    }
    for image in (*images, decode_image(path, frame=9)):
        x, y, width, height = image.tile
        assert np.abs(image.pixels - SLIDE[y : y + height, x : x + width].astype(int)).mean() < 5
    requests = (FrameRequest(partition_index=index, partition_count=2) for index in range(2))
    assert [[image.frame for image in decode_frames(path, request)] for request in requests] == [[9, 10], [5, 6]]


def test_a_finer_slide_is_reduced_to_the_stated_resolution(tmp_path):
    images = list(decode_frames(write_svs(tmp_path / "40x.svs", SLIDE, resolution=0.25)))
    assert [image.tile for image in images] == [
        (0, 0, 512, 512),
        (512, 0, 512, 512),
        (0, 512, 512, 256),
        (512, 512, 512, 256),
    ]
    assert np.abs(images[0].pixels - resize_image(SLIDE[:512, :512], 256, 256).astype(int)).mean() < 5


def test_a_dicom_slides_label_and_reduced_levels_are_skipped(tmp_path):
    write_dicom_level(tmp_path / "base.dcm", SLIDE)
    for name, image_type, reason in (
        ("level", "VOLUME", "reduced level"),
        ("label", "LABEL", "name the patient"),
        ("macro", "OVERVIEW", "name the patient"),
    ):
        with pytest.raises(SkippedImageError, match=reason):
            decode_image(write_dicom_level(tmp_path / name, resize_image(SLIDE, 256, 192), image_type))
