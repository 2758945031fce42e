import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from support.images import load_photographs, save_image
from visword import compare
from visword.images.pixels import resize_image
from visword.ranking.windows import compute_window_histograms


@given(st.integers(7, 90), st.integers(7, 90), st.integers(1, 7))
def test_windows_cover_every_pixel_once(height, width, grid):
    sizes = compute_window_histograms(np.zeros((height, width), np.uint8), grid).sum(axis=2)
    assert sizes.sum() == height * width
    assert sizes.min() > 0


def test_local_windows_tolerate_resizing_and_discriminate_spatial_layout(run_cli, tmp_path):
    photo = load_photographs()["astronaut"]
    assert compare(photo, resize_image(photo, 347, 401)).to_json()["local"]["cosine"] > 0.97
    paths = save_image(photo, tmp_path / "a.png"), save_image(photo[::-1], tmp_path / "b.png")
    (line,) = run_cli("compare", *paths, "--json", "--picture", tmp_path / "windows.png").lines
    assert line["global"] == pytest.approx({"cosine": 1, "intersection": 1, "bhattacharyya": 1}, abs=1e-5)
    assert line["local"]["cosine"] < 0.6
    assert Image.open(tmp_path / "windows.png").size == (1200, 400)
