"""Runs and relevance judgments in TREC's formats, for other evaluation tools."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from visword.evaluation.retrieval_results import Evaluation
from visword.reports.csv_export import encode_csv


def write_trec(evaluations: Sequence[Evaluation], output_directory: Path) -> None:
    """Write `qrels`, a `NAME.run` for each of `evaluations`, and the paths in `images.csv` to `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for evaluation in evaluations:
        tag, images = re.sub(r"[^\w+@-]", "_", evaluation.name), evaluation.ground_truth.images
        with (output_directory / f"{tag}.run").open("w", encoding="utf-8") as file:
            for result in evaluation.results:
                # Tools sort by score and break ties differently, so the score is the reversed rank.
                file.writelines(
                    f"{result.query.id} Q0 {images[row].id} {rank} {len(result.hit_rows) + 1 - rank} {tag}\n"
                    for rank, row in enumerate(result.hit_rows.tolist(), 1)
                )
    ground_truth, results = evaluations[0].ground_truth, evaluations[0].results
    with (output_directory / "qrels").open("w", encoding="utf-8") as file:
        for result in results:
            _, is_relevant = ground_truth.judge_images(result.query_row)
            file.writelines(
                f"{result.query.id} 0 {ground_truth.images[row].id} 1\n" for row in np.flatnonzero(is_relevant).tolist()
            )
    records = {record.id: record for record in (*ground_truth.images, *(result.query for result in results))}
    rows = [
        (record.id, record.path, record.frame, ";".join(record.labels), record.group) for record in records.values()
    ]
    (output_directory / "images.csv").write_bytes(encode_csv([("id", "path", "frame", "label", "group"), *rows]))
