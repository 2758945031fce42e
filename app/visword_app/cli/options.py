"""The options that several commands share. Flags are spelled out, so that renaming a parameter cannot change them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from visword.annotation.methods.registry import METHODS
from visword.errors import InputError
from visword.metadata.frames import parse_frame_range

if TYPE_CHECKING:
    from visword import Collection, RuntimeConfig

EXIT_FAILURE = 1
EXIT_PARTIAL_FAILURE = 3

CollectionName = Annotated[str, typer.Option("--collection", "-c", metavar="NAME", help="The collection.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
SolrUrl = Annotated[
    str | None,
    typer.Option(
        "--solr", metavar="URL", help="A SolrCloud to use instead of the managed one; several nodes joined by commas."
    ),
]
ModelPath = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="FOLDER",
        help="A directory with DINOv2-small's model.safetensors, instead of downloading it.",
    ),
]
Device = Annotated[str | None, typer.Option("--device", metavar="cpu|cuda", help="Where the network runs.")]
WorkerCount = Annotated[int | None, typer.Option("--workers", min=1, help="Worker processes. [default: one per core]")]
SheetPath = Annotated[Path | None, typer.Option("--sheet", metavar="PNG", dir_okay=False, help="Draw a contact sheet.")]
Filters = Annotated[
    list[str] | None,
    typer.Option(
        "--filter",
        metavar="FIELD=VALUE",
        help="Only matching images; also FIELD=LOW..HIGH, FIELD>=LOW and FIELD!=VALUE. Repeatable.",
    ),
]
FrameText = Annotated[
    str | None, typer.Option("--frame", metavar="N|A..B", help="Only these frames of each file, counted from 0.")
]
Text = Annotated[
    str | None,
    typer.Option(
        "--text", metavar="WORDS", help="Only images with all these words in their labels, fields or file name."
    ),
]
MethodNames = Annotated[
    list[str] | None,
    typer.Option("--method", metavar="NAME", help=f"One of {', '.join(METHODS)}; NAME:late fuses late. Repeatable."),
]
LabelCount = Annotated[
    int | None, typer.Option("--top", min=1, help="This many labels per image. [default: all that are probable]")
]
ShardCount = Annotated[int | None, typer.Option("--shards", min=1, help="Shards of a new collection. [default: 1]")]
ReplicaCount = Annotated[
    int | None, typer.Option("--replicas", min=1, help="Replicas of each shard of a new collection. [default: 1]")
]


def build_config(
    context: typer.Context, solr: str | None, model: str | None = None, device: str | None = None
) -> "RuntimeConfig":
    """Return the environment's configuration, overridden by `solr`, `model`, `device` and the root of `context`."""
    from visword.runtime.config import load_config

    return load_config(solr=context.obj if solr is None else solr, model=model, device=device)


def open_collection(
    context: typer.Context, name: str, solr: str | None, model: str | None = None, device: str | None = None
) -> "Collection":
    """Return the collection `name` under the configuration from `context`, `solr`, `model` and `device`."""
    from visword import Collection

    return Collection(name, config=build_config(context, solr, model, device))


@contextlib.contextmanager
def report_usage_errors(flag: str | None = None) -> Iterator[None]:
    """Report an `InputError` of the block as wrong usage of `flag`, with exit status 2."""
    try:
        yield
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None


def parse_frames(text: str | None) -> range | None:
    """Parse the value `text` of `--frame`, if it is given."""
    with report_usage_errors("--frame"):
        return None if text is None else parse_frame_range(text)


def parse_integers(text: str, flag: str, syntax: str, *, count: int | None = None, separator: str = ",") -> list[int]:
    """Parse the value `text` of `flag` as `count` integers joined by `separator`. `syntax` is for the error message."""
    with contextlib.suppress(ValueError):
        values = [int(item) for item in text.split(separator)]
        if count in (None, len(values)):
            return values
    raise typer.BadParameter(f'expected {syntax}, got "{text}"', param_hint=flag)
