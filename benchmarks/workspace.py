"""The data sets, the scratch directory and the Solr home of a benchmark run."""

import csv
import json
import os
import subprocess
import sys
import time
from typing import NamedTuple

import psutil

from measurement import sample_memory
from support.internals import get_index
from support.processes import build_command
from visword import Collection, RuntimeConfig
from visword.solr.server import LocalSolr
from visword_ingest import ingest

MAX_IDLE_CPU_PERCENT = 20


class JobResult(NamedTuple):
    seconds: float
    peak_mb: float
    output: dict  # the last line of JSON


class Workspace:
    """Data sets in `data_directory`, and everything else in `directory`. With `quick`, stages use smaller sizes."""

    def __init__(self, data_directory, directory, quick):
        directory.mkdir(parents=True, exist_ok=True)
        self.data_directory, self.directory, self.quick = data_directory, directory, quick
        self.config = RuntimeConfig(home=directory / "home", solr=None)
        self.environment = os.environ | {"VISWORD_HOME": str(self.config.home), "VISWORD_SOLR": ""}

    def read_rows(self, dataset, manifest="labels.csv"):
        """Return the rows of a manifest of `dataset`, with absolute paths."""
        directory = self.data_directory / dataset
        with (directory / manifest).open(newline="") as file:
            return [row | {"path": str(directory / row["path"])} for row in csv.DictReader(file)]

    def write_manifest(self, name, rows):
        path = self.directory / f"{name}.csv"
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return path

    def open_collection(self, name, **options):
        return Collection(name, config=self.config, **options)

    def reset_collection(self, name, **options):
        """Drop the collection `name` if it exists, and return it."""
        collection = self.open_collection(name, **options)
        if collection.exists():
            collection.drop()
        return collection

    def index_dataset(self, dataset, recipe="deep", manifest="labels.csv"):
        """Return the collection of `dataset`, which is indexed once for all stages that only read it."""
        collection = self.open_collection(f"{dataset}-{recipe}", recipe=recipe)
        ingest(collection, manifest=self.data_directory / dataset / manifest)
        return collection

    def copy_subset(self, name, rows, source):
        """Return a new collection of `rows`, from the descriptors in `source` and with its own vocabulary."""
        paths = {row["path"] for row in rows}
        collection = self.reset_collection(name, recipe=source.get_settings().recipe)
        entries = [entry for path, entry in load_entries_by_path(source).items() if path in paths]
        collection.writer.write_entries(entries, collection.writer.resolve_settings())
        collection.writer.commit_and_retrain()
        return collection

    def start_command(self, *arguments, python=sys.executable, **options):
        return subprocess.Popen(build_command(*arguments, python=python), env=self.environment, **options)

    def run_job(self, *arguments, python=sys.executable):
        """Run the command line with `--json`, and measure it."""
        start = time.perf_counter()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = self.start_command(*arguments, "--json", python=python, **pipes)
        with sample_memory(process.pid) as samples:
            output, errors = process.communicate()
        assert process.returncode == 0, errors
        return JobResult(time.perf_counter() - start, max(samples, default=0), json.loads(output.splitlines()[-1]))

    def get_solr_process(self):
        return psutil.Process(LocalSolr(self.config).start().pid)

    def wait_for_merges(self):
        process = self.get_solr_process()
        while process.cpu_percent(interval=2) > MAX_IDLE_CPU_PERCENT:
            pass

    def measure_index_bytes(self, generation):
        return sum(path.stat().st_size for path in self.config.home.glob(f"solr/data/{generation}_*/data/index/*"))


def load_entries_by_path(collection):
    return {entry.record.path: entry for entry in get_index(collection).reader.scan_entries()}


def list_half_splits(rows):
    """Return both (train, test) orders of two halves of `rows`, between which each label's groups alternate."""
    groups_by_label = {}
    for row in rows:
        groups_by_label.setdefault(row["label"], {}).setdefault(row["group"] or row["path"], []).append(row)
    first, second = (
        [row for groups in groups_by_label.values() for group in list(groups.values())[offset::2] for row in group]
        for offset in (0, 1)
    )
    return [(first, second), (second, first)]
