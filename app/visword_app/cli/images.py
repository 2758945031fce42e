"""The IMAGE... argument, and the exit status when some images cannot be read."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from visword.errors import ImageError
from visword_app.cli.options import EXIT_FAILURE, EXIT_PARTIAL_FAILURE
from visword_app.cli.output import print_warning

if TYPE_CHECKING:
    from visword.features.description import Entry

Result = TypeVar("Result")

QueryImages = Annotated[
    list[str] | None, typer.Argument(metavar="IMAGE...", help="Files, directories, or ids of indexed images.")
]


def run_queries(action: Callable[[str], Result], images: Sequence[str]) -> Iterator[tuple[str, Result]]:
    """Yield (image, result of `action`) for `images`. Unreadable ones are reported, and set the exit status."""
    from visword_ingest.queries import map_query_images

    has_results = has_errors = False
    for name, result in map_query_images(action, images):
        if isinstance(result, ImageError):
            print_warning(f"visword: {result}")
            has_errors = True
        else:
            has_results = True
            yield name, result
    if has_errors:
        raise typer.Exit(EXIT_PARTIAL_FAILURE if has_results else EXIT_FAILURE)


def describe_query_frame(example: "Entry | None") -> dict[str, int]:
    """Return the JSON member that says which frame of its file the query `example` is, if it is one."""
    frame = example.query_frame if example else None
    return {} if frame is None else {"frame": frame}
