"""The gain from a region query, and from one round of relevance feedback."""

import numpy as np

from harness import run_benchmark, stage
from measurement import average_over_classes


def _compute_error_rate(hits, query):
    return np.mean([hit.labels != query.labels for hit in hits])


@stage("region")
def measure_region_search(workspace):
    """wrong hits in the top 10 for bleeds of 40² to 160² pixels, without the query's group"""
    boxes = [
        (row["path"], [int(row[key]) for key in ("x", "y", "width", "height")])
        for row in workspace.read_rows("capsule", "boxes.csv")
    ]
    for recipe in ("deep", "salient"):
        collection, errors = workspace.index_dataset("capsule", recipe), []
        for path, (x, y, width, height) in boxes:
            query = collection.get(path)
            if 40**2 <= width * height <= 160**2 and x + width <= query.width and y + height <= query.height:
                filters = [f"group!={query.group}"]
                results = (
                    collection.search(query, region=box, filters=filters) for box in (None, (x, y, width, height))
                )
                errors.append([_compute_error_rate(hits, query) for hits in results])
        frame, region = np.mean(errors, axis=0)
        yield {"Recipe": recipe, "Bleeds": len(errors), "Whole frame": frame, "Region": region, "Ratio": region / frame}


@stage("feedback")
def measure_feedback(workspace):
    """wrong hits among the next 10, after the first 10 were judged by their labels; mean over classes"""
    for dataset in ("capsule", "ultrasound", "corel1k"):
        collection, errors, labels = workspace.index_dataset(dataset), [], []
        for query in list(collection.records())[:300]:
            filters = [f"group!={query.group}" if query.group else f"path!={query.path}"]
            initial = collection.search(query, 20, filters=filters)
            positives = [hit for hit in initial[:10] if hit.labels == query.labels]
            negatives = [hit for hit in initial[:10] if hit.labels != query.labels]
            judged_ids = {hit.id for hit in initial[:10]}
            refined = collection.search([query, *positives], 20, unlike=negatives, filters=filters)
            unjudged = [hit for hit in refined if hit.id not in judged_ids][:10]
            errors.append([_compute_error_rate(hits, query) for hits in (initial[10:], unjudged)])
            labels.append(query.labels[0])
        before, after = (average_over_classes(column, labels) for column in np.transpose(errors))
        yield {"Set": dataset, "Without": before, "With feedback": after, "Ratio": after / before}


if __name__ == "__main__":
    run_benchmark(measure_region_search, measure_feedback)
