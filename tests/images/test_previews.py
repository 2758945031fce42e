import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from support.images import load_photographs
from visword.images.pixels import convert_to_gray
from visword.images.previews import find_content_bounds

PHOTO = load_photographs()["cat"][:288, :448]
GRAY = convert_to_gray(PHOTO)


@given(st.lists(st.integers(0, 40), min_size=4, max_size=4), st.integers(0, 255))
def test_borders_of_any_width_and_gray_level_are_trimmed(widths, shade):
    framed = np.pad(GRAY, [widths[:2], widths[2:]], constant_values=shade)
    assert np.array_equal(framed[find_content_bounds(framed)], GRAY)
