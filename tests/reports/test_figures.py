import numpy as np
import pytest
from PIL import Image

from support.images import TINTS


def test_the_sheet_shows_the_query_beside_its_hits(shared_collection, scene_directory, run_cli, tmp_path):
    result = run_cli(
        "search", scene_directory / "slate/0.jpg", "-c", "scenes", "-k", 3, "--sheet", tmp_path / "hits.png"
    )
    assert "1.000" in result.stdout
    sheet = np.asarray(Image.open(tmp_path / "hits.png"))
    for column in range(4):
        assert sheet[30:180, 30 + 202 * column : 180 + 202 * column].mean(axis=(0, 1)) == pytest.approx(
            TINTS["slate"], abs=35
        )
