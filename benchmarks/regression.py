"""This checkout against the released revision, alternating on the same Solr and the same files."""

import contextlib
import functools
import io
import json
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import httpx
import numpy as np
from more_itertools import take

from frames import generate_frames
from harness import run_benchmark, stage
from measurement import measure_interleaved
from speed import AUTH_HEADERS, REGION
from support.processes import start_server

RELEASED_REVISION = "89b7349"
FRAME_COUNTS = {"salient": 5000, "deep": 1000}
REPETITION_COUNT = 13
UNCHANGED_RUN_COUNT = 5
# Runs in each version's interpreter, and calls the documented library for each JSON line.
LIBRARY_DRIVER = """
import functools, json, sys, visword
open_collection = functools.cache(visword.Collection)
for name, method, image, options in map(json.loads, sys.stdin):
    result = getattr(open_collection(name), method)(image, **options)
    items = result if method == "search" else result.labels
    print(json.dumps([[item.id if method == "search" else item.label, item.score] for item in items]), flush=True)
"""


def install_versions(workspace):
    """Return the interpreters of the release, which is installed once, and of this checkout."""
    directory = workspace.directory / f"release-{RELEASED_REVISION}"
    python, marker = directory / "venv/bin/python", directory / ".complete"
    if not marker.exists():
        source = subprocess.check_output(["git", "archive", RELEASED_REVISION], cwd=Path(__file__).parents[1])
        with tarfile.open(fileobj=io.BytesIO(source)) as archive:
            archive.extractall(directory / "source", filter="data")
        venv.create(directory / "venv", with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", directory / "source"], check=True)
        marker.touch()
    return {"Released": str(python), "Checkout": sys.executable}


def _build_row(title, values, ratio, **columns):
    return {"Measurement": title, **values, "Checkout ÷ released": ratio, **columns}


@stage("ingest")
def compare_ingest(workspace):
    """median images per second of `visword ingest`, and of further runs over the unchanged files"""
    versions = install_versions(workspace)
    for recipe, count in FRAME_COUNTS.items():
        arguments = ["ingest", "--manifest", generate_frames(workspace, count)[1], "-c", "timed", "--recipe", recipe]
        rates = {name: [] for name in versions}
        for repetition in range(2 if workspace.quick else REPETITION_COUNT):
            for name, python in list(versions.items())[:: 1 if repetition % 2 else -1]:
                workspace.reset_collection("timed")
                workspace.wait_for_merges()
                first, *unchanged = (
                    workspace.run_job(*arguments, python=python).seconds for _ in range(1 + UNCHANGED_RUN_COUNT)
                )
                rates[name].append([count / first, count / np.median(unchanged)])
        # The first repetition compiles the extractors and warms the JVM.
        for column, title in enumerate(("first run", "unchanged")):
            samples = {name: np.array(values)[1:, column] for name, values in rates.items()}
            medians = {name: np.median(values) for name, values in samples.items()}
            # Ratios of consecutive runs, because the machine's speed drifts between repetitions.
            lower, ratio, upper = np.percentile(samples["Checkout"] / samples["Released"], [25, 50, 75])
            yield _build_row(
                f"`{recipe}`, {count:,} frames, {title}", medians, ratio, Quartiles=f"{lower:.2f}–{upper:.2f}"
            )
    workspace.reset_collection("timed")


class _Interfaces:
    """The library, the HTTP server and the command line of the interpreter `python`. Each returns ids and scores."""

    def __init__(self, workspace, python, stack):
        self._workspace, self._python = workspace, python
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._driver = stack.enter_context(
            subprocess.Popen([python, "-c", LIBRARY_DRIVER], env=workspace.environment, **pipes)
        )
        url = stack.enter_context(start_server(workspace.environment, python))
        self._client = stack.enter_context(httpx.Client(base_url=url, headers=AUTH_HEADERS, timeout=60))

    def call_library(self, name, image, method="search", **options):
        print(json.dumps([name, method, image, options]), file=self._driver.stdin, flush=True)
        return json.loads(self._driver.stdout.readline())

    def call_http(self, name, image):
        hits = (
            self._client.get(f"/api/collections/{name}/search", params={"id": image}).raise_for_status().json()["hits"]
        )
        return [[hit["id"], hit["score"]] for hit in hits]

    def call_command(self, name, image):
        hits = self._workspace.run_job("search", image, "-c", name, python=self._python).output["hits"]
        return [[hit["id"], hit["score"]] for hit in hits]


@stage("query")
def compare_queries(workspace):
    """median milliseconds on a backup that the release made, and the fraction of identical results"""
    versions, query_count = install_versions(workspace), 60 if workspace.quick else 400
    workspace.get_solr_process()
    with contextlib.ExitStack() as stack:
        interfaces = {name: _Interfaces(workspace, python, stack) for name, python in versions.items()}
        for recipe, count in FRAME_COUNTS.items():
            _, manifest = generate_frames(workspace, count)
            # The release cannot read a migrated collection, so each version gets its own copy of one backup.
            names = {name: f"{name.lower()}-{recipe}" for name in versions}
            for name in names.values():
                workspace.reset_collection(name)
            run_released = functools.partial(workspace.run_job, python=versions["Released"])
            backup_path = workspace.directory / "released.visword"
            backup_path.unlink(missing_ok=True)
            run_released("ingest", "--manifest", manifest, "-c", names["Released"], "--recipe", recipe)
            run_released("backup", backup_path, "-c", names["Released"])
            workspace.reset_collection(names["Released"])
            for name, python in versions.items():
                workspace.run_job("restore", backup_path, "-c", names[name], python=python)
            collection = workspace.open_collection(names["Checkout"])
            records = take(query_count, collection.records())
            ids, paths = [record.id for record in records], [record.path for record in records]
            workspace.wait_for_merges()
            cases = {
                "library, by id": (_Interfaces.call_library, ids),
                "library, by file": (_Interfaces.call_library, paths),
                "library, region": (functools.partial(_Interfaces.call_library, region=REGION), ids),
                "library, 1% filter": (functools.partial(_Interfaces.call_library, filters=["age=7"]), ids),
                "library, annotate": (functools.partial(_Interfaces.call_library, method="annotate"), ids),
                "HTTP, by id": (_Interfaces.call_http, ids),
                "command line, by id": (_Interfaces.call_command, ids[:20]),
                "command line, by file": (_Interfaces.call_command, paths[:20]),
            }
            for title, (call, images) in cases.items():
                systems = {
                    name: functools.partial(_run_query, call, version, names[name], images)
                    for name, version in interfaces.items()
                }
                timed = measure_interleaved(systems, len(images))
                identical = np.mean([a == b for a, b in zip(*(results for results, _ in timed.values()), strict=True)])
                medians = {name: milliseconds for name, (_, milliseconds) in timed.items()}
                ratio = medians["Checkout"] / medians["Released"]
                yield _build_row(f"`{recipe}`, {title}", medians, ratio, Identical=identical)


def _run_query(call, interfaces, collection_name, images, index):
    return call(interfaces, collection_name, images[index])


if __name__ == "__main__":
    run_benchmark(compare_ingest, compare_queries)
