import pytest

from visword import InputError
from visword.metadata.hierarchy import truncate_label
from visword.metadata.irma import read_code_table


def test_hierarchical_labels_are_truncated_at_the_probability_threshold():
    probabilities = {"bleeding/active": 0.45, "bleeding/old": 0.4, "normal": 0.15}
    assert truncate_label("bleeding/active", probabilities) == ("bleeding", pytest.approx(0.85))
    assert truncate_label("bleeding/active", probabilities | {"bleeding/active": 0.7})[0] == "bleeding/active"
    codes = {"1121-127-700-500": 0.5, "1123-127-500-500": 0.5}
    assert truncate_label("1121-127-700-500", codes) == ("112*-127-***-500", 1)


def test_the_hierarchical_error_by_hand(tmp_path):
    (tmp_path / "codes").write_text("1111-111-111-111\n1111-111-211-111 skull\n1111-111-112-111\n")
    table, expected_code = read_code_table(tmp_path / "codes"), "1111-111-111-111"
    # The anatomy axis weighs 1/2, 1/2 and 1/6: one over choices times depth.
    for anatomy, cost in {"111": 0, "211": 1, "112": 1 / 7, "11*": 1 / 14, "***": 1 / 2}.items():
        assert table.compute_error(expected_code, f"1111-111-{anatomy}-111") == pytest.approx(cost / 4)
    (tmp_path / "codes").write_text("1111-111-111-111\n1111-11-111-111\n")
    with pytest.raises(InputError, match="line 2"):
        read_code_table(tmp_path / "codes")
