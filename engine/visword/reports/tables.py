"""Evaluations as tables for a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from visword.evaluation.annotation_results import AnnotationEvaluation
    from visword.evaluation.retrieval_results import Evaluation

METRIC_HEADINGS = {
    "p@10": "P@10",
    "p@20": "P@20",
    "p@50": "P@50",
    "p@100": "P@100",
    "r@100": "R@100",
    "map": "mAP",
    "ndcg": "nDCG",
    "normalised_rank": "Rank",
}


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


def build_retrieval_tables(evaluations: Sequence["Evaluation"]) -> list[Table]:
    """Return the metrics of `evaluations`, per class if there is one, and the others' differences from the first."""
    baseline, *others = evaluations
    rows: list[Sequence[object]] = [
        [evaluation.name, *map(evaluation.summary().get, METRIC_HEADINGS), round(evaluation.response_ms)]
        for evaluation in evaluations
    ]
    if not others:
        rows += [
            [f"  {label}", *map(metrics.get, METRIC_HEADINGS), None] for label, metrics in baseline.per_class().items()
        ]
    tables = [Table(["Mean over classes", *METRIC_HEADINGS.values(), "ms"], rows)]
    differences = [
        (evaluation.name, METRIC_HEADINGS[name], difference, *(interval or (None, None)))
        for evaluation in others
        for name, (difference, interval) in evaluation.compare_with(baseline).items()
    ]
    if differences:
        tables.append(Table([f"Against {baseline.name}", "Metric", "Difference", "95% from", "to"], differences))
    return tables


def build_annotation_table(evaluations: Sequence["AnnotationEvaluation"]) -> Table:
    """Return a row per metric and a column for each of `evaluations`."""
    summaries = [evaluation.summary() for evaluation in evaluations]
    rows = [[name.replace("_", " "), *(summary.get(name) for summary in summaries)] for name in summaries[0]]
    return Table(["Metric", *(evaluation.name for evaluation in evaluations)], rows)
