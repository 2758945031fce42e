"""Learning a collection's metric, and applying it by a rebuild."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

from visword.errors import InputError
from visword.evaluation.metrics import METRIC_DECIMALS
from visword.features.description import Entry
from visword.indexing.rebuild import replace_generation
from visword.metadata.settings import Settings
from visword.ranking.metric import cross_validate_metrics, fit_metric, select_learnable_labels
from visword.runtime.json_model import JsonModel, json_key
from visword.solr.alias import Alias
from visword.solr.index import Index
from visword.vocabulary.metric import Metric
from visword.vocabulary.vocabulary import Vocabulary

MIN_PRECISION_GAIN = 0.005


@dataclass
class MetricReport(JsonModel):
    """The result of learning a metric. Precisions are P@10, cross-validated by group, as the mean over labels.

    Attributes:
        images: The number of training images.
        labels: The number of labels that they have.
        before: Precision without the metric.
        after: Precision with it.
        gain: The difference.
        kept: Whether the gain was large enough for the metric to be applied.
    """

    images: Annotated[int, json_key("images")]
    labels: Annotated[int, json_key("labels")]
    before: Annotated[float, json_key("before")]
    after: Annotated[float, json_key("after")]
    gain: Annotated[float, json_key("gain")]
    kept: Annotated[bool, json_key("kept")]


def learn_metric(alias: Alias) -> MetricReport:
    """Fit a metric to the labels of `alias`. Apply it if it gains enough, or else remove any earlier one."""
    index = alias.get_index()
    dataset = select_learnable_labels(index.reader.load_labeled_dataset())
    vectors = index.vocabulary.compute_base_vectors(dataset.signatures)
    before, precisions = cross_validate_metrics(vectors, dataset)
    parameters, after = max(precisions.items(), key=lambda item: item[1])
    is_kept = after - before >= MIN_PRECISION_GAIN
    if is_kept or index.vocabulary.metric:
        _apply_metric(alias, index, fit_metric(vectors, dataset, parameters) if is_kept else None)
    return MetricReport(
        images=len(dataset.ids),
        labels=len(dataset.labels),
        before=round(before, METRIC_DECIMALS),
        after=round(after, METRIC_DECIMALS),
        gain=round(after - before, METRIC_DECIMALS),
        kept=is_kept,
    )


def delete_metric(alias: Alias) -> bool:
    """Remove the metric of `alias`, and return whether it had one."""
    index = alias.get_index()
    if index.vocabulary.metric:
        _apply_metric(alias, index, None)
    return index.vocabulary.metric is not None


def _apply_metric(alias: Alias, training_index: Index, metric: Metric | None) -> None:
    def plan_generation(source: Index, entries: Iterator[Entry]) -> tuple[Settings, Vocabulary, Iterator[Entry]]:
        if source.settings.generation_id != training_index.settings.generation_id:
            raise InputError(f'another job rebuilt "{alias.name}" meanwhile; run `visword learn` again')
        return source.settings, replace(source.vocabulary, metric=metric), entries

    replace_generation(alias, plan_generation)
