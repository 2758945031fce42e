"""Tables, JSON lines and progress bars. Users' text is never interpreted as markup or as terminal codes."""

import contextlib
import functools
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from visword.metadata.normalization import escape_unprintable

if TYPE_CHECKING:
    from rich.progress import Progress

_REDIRECTED_WIDTH = 1000  # characters; rows do not wrap in a file or a pipe
_REFRESHES_PER_SECOND = 4
_MIN_EXTRA_IMAGES = 64  # beyond the file count, for the image count to be shown too


def print_json(value: object) -> None:
    """Print `value` as one line of JSON."""
    print(json.dumps(value), flush=True)


def print_line(text: str) -> None:
    """Print `text` on standard output."""
    print(escape_unprintable(text), flush=True)


def print_warning(text: str) -> None:
    """Print `text` on standard error."""
    print(escape_unprintable(text), file=sys.stderr)


def print_result(as_json: bool, value: object, text: str) -> None:
    """Print `value` if `as_json` is set, or else `text`."""
    if as_json:
        print_json(value)
    else:
        print_line(text)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print `rows` under `headings`, with numbers aligned right."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        is_numeric = any(isinstance(row[column], int | float) for row in rows)
        justify = "right" if is_numeric else "left"
        table.add_column(heading, justify=justify, overflow="fold", no_wrap=is_numeric or heading == "Id")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*map(_format_cell, row))
    width = None if sys.stdout.isatty() else _REDIRECTED_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def _format_cell(cell: object) -> str:
    return f"{cell:.3f}" if isinstance(cell, float) else escape_unprintable("" if cell is None else str(cell))


@contextlib.contextmanager
def show_progress(title: str) -> Iterator[Callable[..., None]]:
    """Yield a function of (completed, total, image_count) whose first call opens a bar with `title` on stderr."""
    with contextlib.ExitStack() as stack:
        get_bar = functools.cache(lambda: stack.enter_context(_create_progress_bar(title)))

        def update_bar(completed: int, total: int, image_count: int = 0) -> None:
            detail = f"({image_count} images)" if image_count > completed + _MIN_EXTRA_IMAGES else ""
            get_bar().update(get_bar().task_ids[0], completed=completed, total=total, detail=detail)

        yield update_bar


def _create_progress_bar(title: str) -> "Progress":
    from rich import progress
    from rich.console import Console

    columns = (
        title,
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "{task.fields[detail]}",
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    bar = progress.Progress(
        *columns, console=Console(stderr=True), refresh_per_second=_REFRESHES_PER_SECOND, redirect_stdout=False
    )
    bar.add_task(title, detail="")
    return bar
