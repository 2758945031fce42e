import numpy as np
import pytest

from visword import InputError
from visword.features.registry import load_extractor


def test_an_entry_point_is_an_extractor(tmp_path, monkeypatch):
    with pytest.raises(InputError, match='no extractor "flat"'):
        load_extractor("flat")
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "plugin-1.dist-info/entry_points.txt").write_text("[visword.extractors]\nflat = numpy:ravel\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert load_extractor("flat")(np.ones((2, 2, 3), np.uint8)).whole.tolist() == [1] * 12
