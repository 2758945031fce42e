"""Extraction in the calling process, for tests that run many small jobs. Starting a worker takes most of one."""

import contextlib
from unittest import mock

from visword import Recipe
from visword.features.pipeline import FeaturePipeline
from visword_ingest.workers.pool import WorkerPool
from visword_ingest.workers.worker import run_task

FAST_RECIPE = Recipe(name="colour", channels=[{"extractor": "extractors:mean_colour"}])


@contextlib.contextmanager
def extract_in_process(before_task=None):
    """Replace the worker processes, and yield the list of the paths extracted. `before_task` gets each task."""
    extracted_paths = []

    def extract_entries(pool, tasks, recipe):
        pipeline = FeaturePipeline(recipe, pool.config)
        for task in tasks:
            if not task.is_probe:
                extracted_paths.append(task.path)
                if before_task:
                    before_task(task)
            yield from run_task(task, pipeline, lambda: None)

    with mock.patch.object(WorkerPool, "extract_entries", extract_entries):
        yield extracted_paths
