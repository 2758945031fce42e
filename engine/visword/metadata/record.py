"""The metadata of an indexed image."""

import os
from dataclasses import dataclass, field
from typing import Annotated, Self

from visword.metadata.boxes import Box
from visword.metadata.normalization import FieldValue, escape_unprintable
from visword.runtime.json_model import NOT_IN_JSON, JsonModel, json_key


@dataclass
class Record(JsonModel):
    """One image, or one frame of a file.

    Attributes:
        id: 16 hexadecimal digits, which a move of its file does not change.
        path: The file's path, or the name under which bytes or an array were added.
        labels: Ground-truth labels.
        group: The patient, video or slide that the image belongs to.
        fields: Other metadata, by normalized name.
        width: Width of the original, in pixels.
        height: Height of the original, in pixels.
        frame: Index in a multi-frame file, from 0.
        seconds: Time from the start of a video.
        suggested: Predicted labels with their probabilities. They are never used as ground truth.
        tile: For a tile of a slide, its (x, y, width, height) in pixels of the highest resolution.
    """

    id: Annotated[str, json_key("id")]
    path: Annotated[str, json_key("path")]
    labels: Annotated[list[str], json_key("labels")] = field(default_factory=list)
    group: Annotated[str | None, json_key("group", omit_empty=True)] = None
    fields: Annotated[dict[str, FieldValue], json_key("fields", omit_empty=True)] = field(default_factory=dict)
    width: Annotated[int, json_key("width")] = 0
    height: Annotated[int, json_key("height")] = 0
    frame: Annotated[int | None, json_key("frame", omit_empty=True)] = None
    seconds: Annotated[float | None, json_key("seconds", omit_empty=True)] = None
    suggested: Annotated[dict[str, float], json_key("suggested", omit_empty=True)] = field(default_factory=dict)
    tile: Annotated[Box | None, json_key("tile", omit_empty=True)] = None
    on_disk: Annotated[bool, NOT_IN_JSON] = False  # `path` is a file that was read, not a caller's name

    @classmethod
    def create_anonymous(cls) -> Self:
        """Return the record of an image outside any collection, such as a query. Its id matches no indexed image."""
        return cls(id="", path="")

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) in pixels."""
        return self.width, self.height

    @property
    def title(self) -> str:
        """The file name and the time, frame or tile, for display."""
        return escape_unprintable(os.path.basename(self.path)) + self._format_position()

    @property
    def location(self) -> str:
        """The path and the time, frame or tile, for display."""
        return self.path + self._format_position()

    def _format_position(self) -> str:
        if self.tile:
            return f" at x {self.tile.x}, y {self.tile.y}"
        if self.seconds is not None:
            minutes, seconds = divmod(self.seconds, 60)
            return f" at {int(minutes)}:{seconds:05.2f}"
        return "" if self.frame is None else f" frame {self.frame}"


@dataclass
class Hit(Record):
    """A search result.

    Attributes:
        score: Similarity to the query, at most 1; for a search without an image, Solr's text score.
        box: After a region search, the matching (x, y, width, height) in this image's pixels.
    """

    score: Annotated[float, json_key("score")] = 0.0
    box: Annotated[Box | None, json_key("box", omit_empty=True)] = None

    @classmethod
    def from_record(cls, record: Record, score: float, box: Box | None = None) -> Self:
        """Return `record` with `score` and `box`."""
        return cls(**vars(record), score=score, box=box)
