"""Annotation: Corel5K by the standard protocol, medical sets, the audit, and unknown images."""

import os

import numpy as np

import peer
from harness import run_benchmark, stage
from measurement import average_over_classes, measure_median_ms, sample_memory
from visword.annotation.methods.registry import METHODS
from visword_ingest.queries import load_query_entries
from workspace import list_half_splits, load_entries_by_path


def _create_corel_collection(workspace):
    source = workspace.index_dataset("corel5k", manifest="train.csv")
    return workspace.copy_subset("corel5k", workspace.read_rows("corel5k", "train.csv"), source)


@stage("corel5k")
def measure_corel5k(workspace):
    """five keywords for each test image; means over the 260 keywords in both splits"""
    collection = _create_corel_collection(workspace)
    queries = load_query_entries(collection, workspace.data_directory / "corel5k/test.csv")

    def evaluate_method(title, method=None):
        metrics = collection.evaluate_annotation(queries, method=method, top=5).summary()
        percentages = {
            column: 100 * metrics[key] for column, key in (("P", "precision"), ("R", "recall"), ("F1", "f1"))
        }
        return {"Method": title, **percentages, "N+": metrics["n+"]}

    yield from (evaluate_method(name, name) for name in METHODS)
    yield evaluate_method("default, straight after ingest")
    yield evaluate_method(f"default after learn ({' + '.join(collection.learn_annotator()['methods'])})")


@stage("medical")
def measure_medical_sets(workspace):
    """trained on one half of the groups and tested on the other, in both orders; "unknown" counts as wrong"""
    for dataset in ("capsule", "ultrasound", "mednist"):
        source, results = workspace.index_dataset(dataset), []
        entries = load_entries_by_path(source)
        for train, test in list_half_splits(workspace.read_rows(dataset)):
            collection, labels = workspace.copy_subset("half", train, source), [row["label"] for row in test]
            collection.learn_annotator()
            metrics = collection.evaluate_annotation([entries[row["path"]] for row in test]).summary()
            results.append({key: metrics[key] for key in ("error_rate", "balanced_accuracy", "calibration_error")})
            if dataset != "mednist":
                predicted = peer.fit_probe(workspace, dataset, train).predict(
                    peer.load_embeddings(workspace, dataset, test)
                )
                results[-1]["peer's balanced accuracy"] = average_over_classes(predicted == labels, labels)
        means = {key.replace("_", " "): np.mean([result[key] for result in results]) for key in results[0]}
        yield {"Set": dataset, **means}


@stage("audit")
def measure_audit(workspace):
    """5% of the labels swapped at random: the fraction of those among the first 7.5% of the images"""
    for dataset in ("mednist", "corel1k"):
        collection = workspace.copy_subset("swapped", workspace.read_rows(dataset), workspace.index_dataset(dataset))
        records, labels, rng = list(collection.records()), list(collection.info()["labels"]), np.random.default_rng(0)
        edits = {
            record.id: rng.choice([label for label in labels if label not in record.labels])
            for record in rng.choice(records, len(records) // 20, replace=False)
        }
        for label in labels:
            collection.relabel([image_id for image_id, new_label in edits.items() if new_label == label], [label])
        issues = collection.audit()[: round(0.075 * len(records))]
        yield {"Set": dataset, "Found": sum(issue.image.id in edits for issue in issues) / len(edits)}


@stage("unknown")
def measure_novelty_detection(workspace):
    """the fraction that a collection of half of the capsule groups calls "unknown" """
    train, test = list_half_splits(workspace.read_rows("capsule"))[0]
    collection = workspace.copy_subset("half", train, workspace.index_dataset("capsule"))
    for title, dataset, rows in (
        ("photographs", "corel1k", workspace.read_rows("corel1k")),
        ("other capsule frames", "capsule", test),
    ):
        entries = load_entries_by_path(workspace.index_dataset(dataset))
        yield {
            "Images": title,
            "Unknown": np.mean([collection.annotate(entries[row["path"]]).unknown for row in rows[::2]]),
        }


@stage("speed")
def measure_speed(workspace):
    """on Corel5K"""
    collection = _create_corel_collection(workspace)
    paths = [row["path"] for row in workspace.read_rows("corel5k", "test.csv")[:100]]
    learning = workspace.run_job("learn", "-c", collection.name)
    collection.annotate(paths[-1])
    with sample_memory(os.getpid()) as memory:
        times = [
            [measure_median_ms(method, [path]) for method in (collection.search, collection.annotate)] for path in paths
        ]
    search_ms, annotate_ms = np.median(times, axis=0)
    yield {
        "learn, s": learning.seconds,
        "learn, MB": learning.peak_mb,
        "search, ms": search_ms,
        "annotate, ms": annotate_ms,
        "annotate, MB": max(memory),
    }


if __name__ == "__main__":
    run_benchmark(measure_corel5k, measure_medical_sets, measure_audit, measure_novelty_detection, measure_speed)
