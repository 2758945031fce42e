"""The command line of a benchmark, and stages whose results are cached so that a run resumes."""

import argparse
import inspect
import json
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from measurement import CPU_COUNT
from workspace import Workspace


class Stage(NamedTuple):
    """`function` takes a `Workspace` and yields table rows as dictionaries. It runs its own peers."""

    name: str
    function: Callable


def stage(name):
    """Declare a stage that the command line calls `name`. The function's docstring is its table's caption."""
    return lambda function: Stage(name, function)


def run_benchmark(*stages, summary=None):
    """Print the table of each of `stages`, then that of `summary`, which reads their results and is not cached."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("data", type=Path, help="the directory of data sets that docs/benchmarks.md describes")
    parser.add_argument("stages", nargs="*", help="run these again; by default, run those that have no result yet")
    parser.add_argument("--quick", action="store_true", help="smaller sizes")
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work", help="for results and Solr's data")
    arguments = parser.parse_intermixed_args()
    names = [candidate.name for candidate in stages]
    if unknown := set(arguments.stages) - set(names):
        parser.error(f"no stage {unknown.pop()}; there are: {', '.join(names)}")
    workspace = Workspace(arguments.data.resolve(), arguments.work.resolve(), arguments.quick)
    print(f"{platform.platform(terse=True)}, {platform.machine()}, {CPU_COUNT} cores")
    for selected in stages:
        if not arguments.stages or selected.name in arguments.stages:
            _print_table(selected, load_rows(workspace, selected, rerun=bool(arguments.stages)))
    if summary:
        _print_table(summary, list(summary.function(workspace)))


def load_rows(workspace, selected, rerun=False):
    """Return the rows of the stage `selected`, from an earlier run in `workspace` unless `rerun` is set."""
    script = Path(inspect.getfile(selected.function)).stem
    path = workspace.directory / f"{script}-{selected.name}{'-quick' if workspace.quick else ''}.json"
    if rerun or not path.exists():
        rows = []
        for row in selected.function(workspace):
            print(*map(_format_cell, row.values()), sep="  ", file=sys.stderr, flush=True)
            rows.append(row)
        path.write_text(json.dumps(rows, default=float))
    return json.loads(path.read_text())


def _print_table(selected, rows):
    columns = list(dict.fromkeys(key for row in rows for key in row))
    print(f"\n## {selected.name}: {selected.function.__doc__}\n")
    body = [[_format_cell(row.get(column)) for column in columns] for row in rows]
    for cells in (columns, ["---"] * len(columns), *body):
        print(f"| {' | '.join(cells)} |", flush=True)


def _format_cell(value):
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 2 else f"{value:.1f}" if abs(value) < 100 else f"{value:,.0f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else value
