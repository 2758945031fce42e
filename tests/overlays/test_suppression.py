import numpy as np
import pydicom
import pytest

from support.images import draw_calipers, draw_text, generate_scene, generate_speckle, write_dicom, write_video
from visword import Recipe, RuntimeConfig
from visword.features.pipeline import FeaturePipeline
from visword.images.decoding import decode_image
from visword.metadata.record import Record
from visword.overlays.suppression import suppress_overlays

SCAN_AREA = (100 / 400, 50 / 300, 320 / 400, 250 / 300)


def draw_screen(scan):
    screen = np.zeros((300, 400, 3), np.uint8)
    screen[50:250, 100:320] = scan
    for index in range(8):
        screen[275:283, 30 + 45 * index : 55 + 45 * index] = (40, 70, 160)
    return draw_text(screen, "GEN THI\nMI 0.9", (8, 8), 13)


@pytest.mark.parametrize("color", [(255, 255, 255), (255, 255, 0)])
def test_marks_and_text_are_removed(color):
    plain = generate_speckle(1)
    marked = draw_text(draw_calipers(plain, (120, 100), 40, color), "LT BREAST 5:00", (10, 220), 14, color)
    clean = suppress_overlays(decode_image(marked), 160).pixels
    assert np.square(clean - plain.astype(float)).sum() < 0.1 * np.square(marked - plain.astype(float)).sum()


def test_an_image_without_overlays_and_one_of_text_alone_are_unchanged():
    for pixels in (
        generate_speckle(0),
        generate_scene(0),
        draw_text(np.zeros((200, 300, 3), np.uint8), "LIVER", (90, 80), 30),
    ):
        image = decode_image(pixels)
        assert suppress_overlays(image, 160).pixels is image.pixels


def test_the_scan_area_is_found_in_a_still_a_cine_and_a_header(tmp_path):
    frames = [draw_screen(generate_speckle(seed, (220, 200))) for seed in range(4)]
    with_panel = [frame.copy() for frame in frames]
    for frame in with_panel:
        frame[50:250, :85] = generate_speckle(9, (85, 200))  # as large as a scan, but still
    region = pydicom.Dataset()
    region.update(
        {
            f"RegionLocation{name}": value
            for name, value in (("MinX0", 100), ("MinY0", 50), ("MaxX1", 319), ("MaxY1", 249))
        }
    )
    region.RegionSpatialFormat = 1
    for image in (
        decode_image(frames[0]),
        decode_image(write_video(tmp_path / "cine.mp4", with_panel), frame=3),
        decode_image(write_dicom(tmp_path / "a.dcm", with_panel[0], "RGB", SequenceOfUltrasoundRegions=[region])),
    ):
        assert suppress_overlays(image, 160).area == pytest.approx(SCAN_AREA, abs=0.02)


def test_positions_of_descriptors_refer_to_the_whole_image():
    pipeline = FeaturePipeline(Recipe(name="salient", channels=[{"extractor": "salient"}]), RuntimeConfig())
    entry = pipeline.create_entry(Record.create_anonymous(), decode_image(draw_screen(generate_speckle(0, (220, 200)))))
    positions = entry.description.load_features()[0].positions
    assert (*positions.min(axis=0), *positions.max(axis=0)) == pytest.approx(SCAN_AREA, abs=0.04)
