"""Image files that show hits, duplicates, label issues, explanations and comparisons."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from visword.errors import InputError
from visword.features.description import Entry
from visword.images.decoding import ImageSource, decode_image
from visword.metadata.boxes import NormalizedBox, Region, normalize_box
from visword.metadata.record import Hit, Record
from visword.numerics.arrays import FloatArray
from visword.overlays.text import hide_text, redact_thumbnail
from visword.reports.contact_sheet import COLUMN_COUNT, OutputPath, Tile, save_contact_sheet
from visword.reports.preview import load_preview_pixels

if TYPE_CHECKING:
    from visword.annotation.audit import LabelIssue
    from visword.search.duplicates import DuplicateGroup
    from visword.search.explanation import Explanation

ThumbnailFetcher = Callable[[Sequence[str]], Mapping[str, bytes]]  # such as `Collection.fetch_thumbnails`

MAX_TILES = 1100
MAX_ROWS = 50
QUERY_COLOR, WARNING_COLOR, REGION_COLOR = "#0b6bcb", "#c62828", "#ffd600"
WORD_COLORS = (REGION_COLOR, "#00e5ff", "#76ff03", "#ff4dd2", "#ffffff", "#ff9100")
WORD_MARK_RADIUS = 0.02  # fraction of the image's side
EXPLANATION_SIDE = 512  # pixels
COMPARISON_SIDE = 600
COMPARISON_SIZE_INCHES = (12, 4)
MAX_ANNOTATED_GRID = 10
MIN_LIGHT_CELL_VALUE = 0.6  # the color map is light above this, so the text is black


class SearchResult(NamedTuple):
    """The `name` of a query, its first `example` unless it had none, and its `hits`."""

    name: str
    example: Entry | None
    hits: Sequence[Hit]


def draw_hits(
    results: Sequence[SearchResult], fetch_thumbnails: ThumbnailFetcher, path: OutputPath, region: Region | None = None
) -> None:
    """Write a row for each of `results` to `path`, with images from `fetch_thumbnails` and the query's `region`."""
    rows: list[list[Tile]] = []
    for name, example, hits in results:
        if (remaining := MAX_TILES - sum(map(len, rows))) <= 1:
            break
        caption = ["Query", "", os.path.basename(name)]
        if example:
            thumbnail = redact_thumbnail(example.description.thumbnail or b"")
            query_tile = _create_tile(example.record, thumbnail, caption, QUERY_COLOR, region)
        else:
            query_tile = Tile(None, caption, QUERY_COLOR)
        hits = hits[:remaining]
        captions = [[f"{rank}.  {hit.score:.3f}", "; ".join(hit.labels), hit.title] for rank, hit in enumerate(hits, 1)]
        rows.append([query_tile, *_create_tiles(hits, captions, fetch_thumbnails)])
    save_contact_sheet(rows, path)


def draw_duplicates(groups: Sequence["DuplicateGroup"], fetch_thumbnails: ThumbnailFetcher, path: OutputPath) -> None:
    """Write a row for each of the first `groups` to `path`, with images from `fetch_thumbnails`."""
    rows = []
    for group in groups[:MAX_ROWS]:
        kind = ("Exact copy" if group.exact else "Near copy") + (", labels disagree" if group.labels_disagree else "")
        images = group.images[:COLUMN_COUNT]
        captions = [[kind, "; ".join(image.labels), image.title] for image in images]
        rows.append(_create_tiles(images, captions, fetch_thumbnails, WARNING_COLOR if group.labels_disagree else None))
    save_contact_sheet(rows or [[Tile(None, ["No duplicates"])]], path)


def draw_label_issues(issues: Sequence["LabelIssue"], fetch_thumbnails: ThumbnailFetcher, path: OutputPath) -> None:
    """Write a row for each of the first `issues` to `path`: the image and its neighbors, from `fetch_thumbnails`."""
    rows = []
    for issue in issues[:MAX_ROWS]:
        caption = [f"{issue.value}?  {issue.suspicion:.2f}", issue.image.title]
        neighbor_captions = [[issue.suggested, neighbor.title] for neighbor in issue.neighbours]
        rows.append(
            _create_tiles([issue.image], [caption], fetch_thumbnails, WARNING_COLOR)
            + _create_tiles(issue.neighbours, neighbor_captions, fetch_thumbnails)
        )
    save_contact_sheet(rows or [[Tile(None, ["Nothing suspect"])]], path)


def draw_explanation(query: Entry, hit: Entry, explanation: "Explanation", path: OutputPath) -> None:
    """Write `query` and `hit` to `path`, with the positions of each shared word of `explanation` in its own color."""

    def create_marked_tile(entry: Entry, title: str, word_positions: list[list[list[float]]]) -> Tile:
        radius = WORD_MARK_RADIUS
        marks = [
            (NormalizedBox(x - radius, y - radius, x + radius, y + radius), color)
            for positions, color in zip(word_positions, WORD_COLORS, strict=False)
            for x, y in positions
        ]
        return Tile(load_preview_pixels(entry, EXPLANATION_SIDE), [title], None, marks)

    row = [
        create_marked_tile(query, "Query", [word.query for word in explanation.words]),
        create_marked_tile(hit, hit.record.title, [word.hit for word in explanation.words]),
    ]
    save_contact_sheet([row], path, EXPLANATION_SIDE)


def draw_windows(a: ImageSource, b: ImageSource, cosines: FloatArray, path: OutputPath) -> None:
    """Write the images `a` and `b` with their windows to `path`, beside a map of `cosines` (grid, grid)."""
    from matplotlib.figure import Figure

    grid = len(cosines)
    figure = Figure(COMPARISON_SIZE_INCHES, layout="constrained")
    *image_axes, map_axes = figure.subplots(1, 3)
    for axes, source, title in zip(image_axes, (a, b), "AB", strict=True):
        pixels = hide_text(decode_image(source).pixels, COMPARISON_SIDE)
        axes.imshow(pixels, extent=(0, grid, grid, 0), aspect=pixels.shape[0] / pixels.shape[1])
        axes.set(title=title, xticks=range(grid), yticks=range(grid), xticklabels=[], yticklabels=[])
        axes.grid(color="white")
    figure.colorbar(map_axes.imshow(cosines, vmin=0, vmax=1))
    map_axes.set(title=f"Cosine per window (mean {cosines.mean():.3f})", xticks=[], yticks=[])
    if grid <= MAX_ANNOTATED_GRID:
        for (row, column), value in np.ndenumerate(cosines):
            color = "black" if value > MIN_LIGHT_CELL_VALUE else "white"
            map_axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=color)
    try:
        figure.savefig(path)
    except ValueError as error:
        raise InputError(f"cannot write {path}: {error}") from error


def _create_tiles(
    records: Sequence[Record],
    captions: Sequence[Sequence[str]],
    fetch_thumbnails: ThumbnailFetcher,
    outline_color: str | None = None,
) -> list[Tile]:
    thumbnails = fetch_thumbnails([record.id for record in records])
    return [
        _create_tile(
            record, thumbnails.get(record.id), caption, outline_color, record.box if isinstance(record, Hit) else None
        )
        for record, caption in zip(records, captions, strict=True)
    ]


def _create_tile(
    record: Record, thumbnail: bytes | None, caption: Sequence[str], outline_color: str | None, region: Region | None
) -> Tile:
    marks = [(normalize_box(region, record.size), REGION_COLOR)] if region else []
    return Tile(decode_image(thumbnail).pixels if thumbnail else None, caption, outline_color, marks)
