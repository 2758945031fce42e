"""What a caller asks of a decoder, and the error by which a decoder declines a file."""

from collections.abc import Callable
from typing import NamedTuple

from visword.images.pixels import MAX_FRAMES


class NotIndexableError(ValueError):
    """The file is valid, but is left out on purpose, such as a slide's label."""


class FrameRequest(NamedTuple):
    """The frames to decode.

    Attributes:
        min_side: A decoder may save time by downscaling to no fewer pixels on each axis.
        start: Index of the first frame.
        partition_index: Which of the file's `partition_count` disjoint sets of frames.
        report_damage: Called with a description of the frames that are lost, if the others could be read.
    """

    min_side: int | None = None
    start: int = 0
    partition_index: int = 0
    partition_count: int = 1
    report_damage: Callable[[str], None] | None = None

    def select_frames(self, frame_count: int = MAX_FRAMES) -> range:
        """Return the requested indices among `frame_count`."""
        first, stop = (-(-frame_count * (self.partition_index + end) // self.partition_count) for end in (0, 1))
        return range(max(first, self.start), stop)
