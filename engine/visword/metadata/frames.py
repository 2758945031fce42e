"""Ranges of frame indices."""

import re
import sys

from visword.errors import InputError

FrameSelection = int | range | str  # one index, a range of step 1, or the text `N` or `A..B`

_RANGE_PATTERN = re.compile(r"(\d{1,9})?\s*(\.\.+|…|[-–—]|to)\s*(\d{1,9})?|(\d{1,9})(?:\.0+)?", re.IGNORECASE)


def parse_frame_range(selection: FrameSelection) -> range:
    """Return the indices of `selection`. As text, a range includes both ends, and may omit one."""
    if isinstance(selection, range):
        if selection.step == 1 and 0 <= selection.start < selection.stop:
            return selection
    elif match := _RANGE_PATTERN.fullmatch(str(selection).strip()):
        first, separator, last, single = match.groups()
        if single:
            return range(int(single), int(single) + 1)
        frames = range(int(first or 0), int(last) + 1 if last else sys.maxsize)
        if frames and (first or (last and separator.startswith("."))):  # -1 is not a range
            return frames
    raise InputError(f'invalid frame "{str(selection)[:50]}"; write N or FIRST..LAST, counting from 0')
