"""Measurement of time, memory and precision."""

import contextlib
import threading
import time

import joblib
import numpy as np
import psutil

CPU_COUNT = joblib.cpu_count()
ROUND_COUNT = 20
MEMORY_SAMPLE_INTERVAL = 0.25  # seconds
OPENMP_SPIN_SECONDS = 0.05


def average_over_classes(values, labels):
    values, labels = np.asarray(values), np.asarray(labels)
    return float(np.mean([values[labels == label].mean() for label in np.unique(labels)]))


def compute_precision_at_10(similarities, query_rows, image_rows):
    """Return the mean over classes for `similarities` (queries, images), without each query's own group."""
    query_groups, image_groups = (
        np.array([row["group"] or row["path"] for row in rows]) for rows in (query_rows, image_rows)
    )
    hits = np.argsort(-np.where(query_groups[:, None] == image_groups, -np.inf, similarities), axis=1)[:, :10]
    query_labels, image_labels = (np.array([row["label"] for row in rows]) for rows in (query_rows, image_rows))
    return average_over_classes((image_labels[hits] == query_labels[:, None]).mean(axis=1), query_labels)


def measure_seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_median_ms(function, items):
    return 1000 * float(np.median([measure_seconds(function, item) for item in items]))


def measure_interleaved(systems, query_count):
    """Return, by name, the results of each of `systems` for the query indices below `query_count`, and its median ms.

    The systems alternate, so that a change in the machine's speed affects all equally.
    """
    results, durations = {name: [] for name in systems}, {name: [] for name in systems}
    for run_query in systems.values():
        for index in range(query_count - query_count // 5, query_count):
            run_query(index)  # warms the JVM; the other queries then evict these from Solr's cache
    for indices in np.array_split(np.arange(query_count), ROUND_COUNT):
        for name, run_query in systems.items():
            for index in indices.tolist():
                start = time.perf_counter()
                results[name].append(run_query(index))
                durations[name].append(time.perf_counter() - start)
            time.sleep(OPENMP_SPIN_SECONDS)
    return {name: (results[name], 1000 * np.median(durations[name])) for name in systems}


@contextlib.contextmanager
def sample_memory(pid):
    """Yield a list that fills with the resident megabytes of the process `pid` and its children other than Solr."""
    samples, stopped = [], threading.Event()

    def record_samples():
        while not stopped.wait(MEMORY_SAMPLE_INTERVAL):
            with contextlib.suppress(psutil.Error):
                processes = [psutil.Process(pid), *psutil.Process(pid).children()]
                samples.append(
                    sum(process.memory_info().rss for process in processes if process.name() != "java") / 1e6
                )

    threading.Thread(target=record_samples, daemon=True).start()
    yield samples
    stopped.set()
