import io

import numpy as np
import pytest
from PIL import Image

from support.images import draw_text, generate_scene, generate_speckle, generate_tissue, save_image
from visword.images.decoding import decode_image
from visword.images.previews import encode_jpeg
from visword.overlays.text import COVER_COLOR, hide_text, redact_thumbnail

NAME = "DOE^JANE 1960-02-29"


def measure_covered_fraction(pixels, mask=Ellipsis):
    return (np.abs(pixels[mask].astype(int) - COVER_COLOR).max(axis=-1) <= 14).mean()


@pytest.mark.parametrize("seed", range(8))
def test_text_is_covered_and_little_else(seed):
    rng = np.random.default_rng(seed)
    generate = [generate_speckle, lambda seed, size: generate_scene(seed, "slate", size)][seed % 2]
    plain, size = generate(seed, (800, 600)), [11, 16, 28, 64][seed // 2]
    color = [(255, 255, 255), (255, 255, 0), (0, 0, 0)][seed % 3]
    marked = draw_text(plain, NAME, rng.integers([0, 0], [100, 500]).tolist(), size, color)
    is_glyph = np.abs(marked.astype(int) - plain).max(axis=2) > 30
    is_covered = (hide_text(marked, 1024) == COVER_COLOR).all(axis=2)
    assert is_covered[is_glyph].mean() > 0.98
    assert is_covered.mean() < 14 * is_glyph.mean()


def test_images_without_text_are_untouched():
    for pixels in (generate_speckle(0), generate_scene(0), generate_tissue(0, (400, 400))):
        assert np.array_equal(hide_text(pixels, 1024), pixels)


def test_a_thumbnail_of_format_1_is_covered_when_it_is_shown():
    old = encode_jpeg(draw_text(generate_speckle(0, (160, 160)), NAME, (5, 20), 13))
    assert measure_covered_fraction(decode_image(redact_thumbnail(old)).pixels, np.s_[24:32, 8:130]) > 0.9
    assert redact_thumbnail(plain := encode_jpeg(generate_speckle(0))) == plain


def test_every_picture_of_a_collection_is_covered_except_the_original(fast_collection, run_cli, tmp_path):
    path = save_image(draw_text(generate_speckle(0, (320, 320)), NAME, (10, 40), 26), tmp_path / "scan.png")
    (image_id,) = fast_collection.add(path)
    line = np.s_[48:64, 16:260]
    thumbnail = np.asarray(Image.open(io.BytesIO(fast_collection.thumbnail(image_id))).resize((320, 320)))
    assert measure_covered_fraction(thumbnail, line) > 0.9
    assert measure_covered_fraction(decode_image(fast_collection.picture(image_id)).pixels, line) > 0.9
    assert decode_image(fast_collection.picture(image_id, original=True)).pixels[line].max() > 240
    for arguments in (("search", path), ("explain", path, image_id)):
        run_cli(*arguments, "-c", fast_collection.name, "--sheet", tmp_path / "sheet.png")
        sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
        side = 192 if arguments[0] == "search" else 512
        for left in (10, 20 + side):
            assert sheet[10 + side // 8 : 10 + side // 4, left + 5 : left + side - 5].min(axis=2).max() < 235
