"""Learning a collection's annotator, alone or together with its metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict, cast

from visword.annotation.methods.registry import load_method
from visword.annotation.storage import delete_annotator, save_annotator
from visword.annotation.training import train_annotator
from visword.evaluation.annotation import evaluate_cross_validation
from visword.learning.metric import MetricReport, delete_metric, learn_metric
from visword.runtime.json_model import JsonObject
from visword.solr.alias import Alias
from visword.solr.index import Index


class AnnotatorReport(TypedDict):
    """The selected methods and their cross-validated scores. It has all keys of `AnnotationEvaluation.summary`."""

    methods: list[str]
    precision: float
    recall: float
    f1: float


@dataclass
class LearningReport:
    """The results of learning the `metric` and the `annotator`."""

    metric: MetricReport
    annotator: AnnotatorReport

    def to_json(self) -> JsonObject:
        """Return the keys of the metric's report, and the annotator's report under `annotator`."""
        return self.metric.to_json() | {"annotator": self.annotator}


def learn_models(alias: Alias, method_names: Sequence[str]) -> LearningReport:
    """Learn the metric of `alias`, then its annotator from `method_names`."""
    for name in method_names:  # an unknown name fails before the rebuild
        load_method(name)
    return LearningReport(learn_metric(alias), learn_annotator(alias, method_names))


def learn_annotator(alias: Alias, method_names: Sequence[str]) -> AnnotatorReport:
    """Train and store the annotator of `alias`, selecting among `method_names` or else all methods."""

    def train_and_save(index: Index) -> AnnotatorReport:
        training = train_annotator(index, method_names)
        save_annotator(index, training.fitted)
        scores = evaluate_cross_validation(training).summary()
        return cast(AnnotatorReport, {"methods": training.fitted.annotator.methods, **scores})

    return alias.run(train_and_save)


def delete_models(alias: Alias) -> bool:
    """Remove the metric and the annotator of `alias`, and return whether either had been learned."""
    had_metric = delete_metric(alias)
    return alias.run(delete_annotator) or had_metric
