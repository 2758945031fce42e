"""The annotation experiment."""

from collections.abc import Mapping, Sequence

import numpy as np

from visword.annotation.prediction import Annotation, predict_labels
from visword.annotation.training import TrainingResult, ensure_annotator, train_annotator
from visword.errors import InputError
from visword.evaluation.annotation_results import AnnotationEvaluation
from visword.features.description import Entry
from visword.metadata.hierarchy import predict_irma_code
from visword.metadata.irma import CODE_FORMAT, IrmaCodeTable, is_irma_code
from visword.metadata.normalization import normalize_text
from visword.numerics.arrays import FloatArray
from visword.runtime.concurrency import map_concurrently
from visword.solr.index import Index
from visword.solr.queries import build_exclusion_filters


def evaluate_annotation(
    index: Index, queries: Sequence[Entry] | None, *, method: str | None, top: int | None, codes: IrmaCodeTable | None
) -> AnnotationEvaluation:
    """Evaluate `index`. `queries`, `method`, `top` and `codes` are as in `Collection.evaluate_annotation`."""
    if (label_count := len(index.statistics.label_frequencies)) < 2:
        raise InputError(
            f"evaluating annotation needs at least two labels, got {label_count}; "
            "put images in subdirectories, or give --manifest"
        )
    if queries is None:
        method_names = [method] if method else ensure_annotator(index).annotator.methods
        evaluation = evaluate_cross_validation(train_annotator(index, method_names), top)
    else:
        evaluation = _evaluate_queries(index, queries, method, top)
    if codes:
        evaluation.hierarchical_error = _compute_hierarchical_error(evaluation, codes)
    return evaluation


def evaluate_cross_validation(training: TrainingResult, top: int | None = None) -> AnnotationEvaluation:
    """Evaluate the held-out probabilities of `training`, selecting `top` labels per image or else all probable ones."""
    dataset, annotator, probabilities = training.dataset, training.fitted.annotator, training.probabilities
    y_pred = annotator.select_labels(probabilities, dataset.y_true.mean(axis=0), top)
    note = "cross-validated by group; the calibration and the choice of methods have seen these images"
    name = "+".join(annotator.methods)
    return AnnotationEvaluation(name, dataset.labels, dataset.y_true[: len(y_pred)], y_pred, probabilities, [note])


def _evaluate_queries(
    index: Index, queries: Sequence[Entry], method: str | None, top: int | None
) -> AnnotationEvaluation:
    fitted = train_annotator(index, [method]).fitted if method else ensure_annotator(index)
    frequencies = index.statistics.label_frequencies
    columns = {key: column for column, key in enumerate(frequencies)}
    scored = [query for query in queries if any(normalize_text(label) in columns for label in query.record.labels)]
    if not scored:
        raise InputError(f"none of the {len(queries)} queries has a label of the collection; check the spelling")
    label_count = top or (1 if fitted.annotator.is_exclusive else None)

    def annotate_query(query: Entry) -> Annotation:
        return predict_labels(index, fitted, query, label_count, build_exclusion_filters([], [query.record.group]))

    def build_matrix(rows: Sequence[Mapping[str, float]]) -> FloatArray:
        matrix = np.zeros((len(rows), len(columns)))
        for row, values in enumerate(rows):
            for label, value in values.items():
                if (column := columns.get(normalize_text(label))) is not None:
                    matrix[row, column] = value
        return matrix

    annotations = list(map_concurrently(annotate_query, scored))
    notes = []
    if skipped_count := len(queries) - len(scored):
        notes.append(f"{skipped_count} queries have no label that the collection has, and are not scored")
    if unknown_count := sum(annotation.unknown for annotation in annotations):
        notes.append(f'{unknown_count} queries were called "unknown", which counts as wrong')
    return AnnotationEvaluation(
        method or "+".join(fitted.annotator.methods),
        [frequency.spelling for frequency in frequencies.values()],
        build_matrix([dict.fromkeys(query.record.labels, 1) for query in scored]) > 0,
        build_matrix([{suggestion.label: 1 for suggestion in annotation.labels} for annotation in annotations]) > 0,
        build_matrix([annotation.probabilities for annotation in annotations]),
        notes,
    )


def _compute_hierarchical_error(evaluation: AnnotationEvaluation, codes: IrmaCodeTable) -> float:
    """Return the mean per image. ImageCLEF's tables report the sum."""
    labels = evaluation.labels
    if invalid := [label for label in labels if not is_irma_code(label)]:
        raise InputError(
            f'the label "{invalid[0]}" is not an IRMA code, which the code table needs; relabel it as {CODE_FORMAT}'
        )
    errors = [
        codes.compute_error(labels[has_label.argmax()], predict_irma_code(dict(zip(labels, row, strict=True)))[0])
        for has_label, row in zip(evaluation.y_true, evaluation.probabilities, strict=True)
    ]
    return float(np.mean(errors))
