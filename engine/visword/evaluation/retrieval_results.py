"""The results of a retrieval experiment, and their aggregation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from more_itertools import take, unique_everseen

from visword.evaluation.ground_truth import GroundTruth
from visword.evaluation.metrics import METRIC_DECIMALS, METRIC_NAMES, compute_bootstrap_interval
from visword.metadata.record import Record
from visword.numerics.arrays import BoolArray, FloatArray, IntArray
from visword.numerics.classification import compute_macro_average
from visword.runtime.json_model import JsonObject

EXAMPLE_QUERY_COUNT = 4
EXAMPLE_HIT_COUNT = 8
COMPARED_METRICS = ("p@10", "map")


@dataclass
class QueryResult:
    """The result of `query`, which is at `query_row` of the ground truth. `hit_rows` index its images, best first."""

    query: Record
    query_row: int
    hit_rows: IntArray
    metrics: dict[str, float]
    precision_curve: FloatArray  # at RECALL_LEVELS


class MetricDifference(NamedTuple):
    """A difference from a baseline, and its 95% interval unless there is only one group."""

    difference: float
    interval: list[float] | None


@dataclass
class Evaluation:
    """The retrieval quality of one system.

    Attributes:
        name: The recipe's name, with the re-ranker and the vocabulary size if those were varied.
        recipe: The recipe's name.
        words: The recipe's codebook size.
        ground_truth: The images, queries and relevance judgments.
        results: One per scored query.
        response_ms: Median time of a search for 10 hits from stored descriptors, in milliseconds.
        notes: What was not scored, and why.
        thumbnails: JPEGs of the example queries and their hits, by id.
        images_per_second: The ingestion rate, if the images were indexed for this evaluation.
    """

    name: str
    recipe: str
    words: int
    ground_truth: GroundTruth = field(repr=False)
    results: list[QueryResult] = field(repr=False)
    response_ms: float
    notes: list[str]
    thumbnails: dict[str, bytes] = field(default_factory=dict, repr=False)
    images_per_second: float | None = None

    @property
    def classes(self) -> BoolArray:
        """(results, labels): the labels of each scored query."""
        return self.ground_truth.query_labels[[result.query_row for result in self.results]]

    def summary(self) -> dict[str, float]:
        """Return each metric's mean over classes."""
        return _name_metrics(compute_macro_average(self._stack_metrics(), self.classes))

    def per_class(self) -> dict[str, dict[str, float]]:
        """Return, by label, the number of `queries` and each metric's mean."""
        metrics = self._stack_metrics()
        return {
            label: {"queries": int(in_class.sum()), **_name_metrics(metrics[in_class].mean(axis=0))}
            for label, in_class in zip(self.ground_truth.labels, self.classes.T, strict=True)
            if in_class.any()
        }

    def compare_with(self, baseline: "Evaluation") -> dict[str, MetricDifference]:
        """Return the differences from `baseline` in `COMPARED_METRICS`, on the queries that both have scored."""
        baseline_metrics = {result.query.id: result.metrics for result in baseline.results}
        paired = [result for result in self.results if result.query.id in baseline_metrics]
        query_rows = [result.query_row for result in paired]
        classes, groups = self.ground_truth.query_labels[query_rows], self.ground_truth.query_groups[query_rows]
        comparison = {}
        for name in COMPARED_METRICS if paired else ():
            differences = np.array(
                [result.metrics[name] - baseline_metrics[result.query.id][name] for result in paired]
            )
            interval = compute_bootstrap_interval(differences, classes, groups)
            comparison[name] = MetricDifference(
                round(float(compute_macro_average(differences, classes)), METRIC_DECIMALS),
                [round(bound, METRIC_DECIMALS) for bound in interval] if interval else None,
            )
        return comparison

    def select_examples(self) -> tuple[list[QueryResult], list[QueryResult]]:
        """Return the best and the worst results, each from distinct groups."""
        ascending = sorted(self.results, key=lambda result: (result.metrics["p@10"], result.metrics["map"]))

        def take_distinct_groups(results: Sequence[QueryResult]) -> list[QueryResult]:
            groups = self.ground_truth.query_groups
            return take(EXAMPLE_QUERY_COUNT, unique_everseen(results, key=lambda result: groups[result.query_row]))

        return take_distinct_groups(ascending[::-1]), take_distinct_groups(ascending)

    def to_json(self, baseline: "Evaluation | None" = None) -> JsonObject:
        """Return the summary and the per-class metrics, with the differences from another system, `baseline`."""
        values: JsonObject = {
            "recipe": self.recipe,
            "name": self.name,
            "words": self.words,
            "images": len(self.ground_truth.images),
            "queries": len(self.results),
            **self.summary(),
            "response_ms": round(self.response_ms, 1),
        }
        if self.images_per_second:
            values["images_per_second"] = round(self.images_per_second, 1)
        if baseline and baseline is not self:
            differences = {
                name: {"difference": difference, "interval": interval}
                for name, (difference, interval) in self.compare_with(baseline).items()
            }
            values["against"] = {"baseline": baseline.name, **differences}
        return values | {"classes": self.per_class(), "notes": self.notes}

    def _stack_metrics(self) -> FloatArray:
        return np.array([[result.metrics[name] for name in METRIC_NAMES] for result in self.results])


def _name_metrics(values: FloatArray) -> dict[str, float]:
    return dict(zip(METRIC_NAMES, values.round(METRIC_DECIMALS).tolist(), strict=True))
