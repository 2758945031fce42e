"""Evaluation reports as self-contained HTML files."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from visword.evaluation.annotation_results import AnnotationEvaluation
from visword.evaluation.metrics import METRIC_NAMES, RECALL_LEVELS
from visword.evaluation.retrieval_results import EXAMPLE_HIT_COUNT, Evaluation, QueryResult
from visword.metadata.normalization import escape_surrogates
from visword.metadata.record import Record
from visword.numerics.classification import compute_macro_average
from visword.numerics.histograms import l1_normalize
from visword.runtime.json_model import JsonObject

Points = Sequence[tuple[float, float]]

MAX_CONFUSION_LABELS = 30
CONFUSION_DEPTH = 10
CHART_SIZE_INCHES = (5.4, 3.6)
_CHART_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "lines.marker": "o",
    "lines.markersize": 3,
    "grid.alpha": 0.25,
}


def render_retrieval_report(evaluations: Sequence[Evaluation]) -> str:
    """Return the report on `evaluations`, the first of which is the baseline."""
    curves: dict[str, Points] = {}
    sweeps: dict[str, dict[int, float]] = {}
    for evaluation in evaluations:
        precisions = np.array([result.precision_curve for result in evaluation.results])
        curves[evaluation.name] = list(
            zip(RECALL_LEVELS, compute_macro_average(precisions, evaluation.classes), strict=True)
        )
        sweeps.setdefault(evaluation.name.partition("@")[0], {})[evaluation.words] = evaluation.summary()["p@10"]
    charts = [_render_chart("Precision and recall", "Recall", "Interpolated precision", curves)]
    if sweep_lines := {name: sorted(points.items()) for name, points in sweeps.items() if len(points) > 1}:
        charts.append(_render_chart("Vocabulary size", "Words", "P@10", sweep_lines, log_x=True))
    systems = [
        {
            **evaluation.to_json(evaluations[0]),
            "confusion": _build_retrieval_confusion(evaluation),
            "examples": [
                [_build_example_row(evaluation, result) for result in results]
                for results in evaluation.select_examples()
            ],
        }
        for evaluation in evaluations
    ]
    return _render_template("retrieval.html", systems=systems, charts=charts, names=METRIC_NAMES)


def render_annotation_report(evaluations: Sequence[AnnotationEvaluation]) -> str:
    """Return the report on `evaluations`."""
    systems = [
        evaluation.to_json() | {"confusion": _build_annotation_confusion(evaluation)} for evaluation in evaluations
    ]
    lines: dict[str, Points] = {
        evaluation.name: [(probability, accuracy) for probability, accuracy, _ in evaluation.bin_predictions()]
        for evaluation in evaluations
    }
    chart = _render_chart(
        "Calibration", "Predicted probability", "Fraction correct", lines | {"ideal": [(0, 0), (1, 1)]}
    )
    return _render_template("annotation.html", systems=systems, charts=[chart], names=list(evaluations[0].summary()))


def _render_template(name: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("visword.reports"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return escape_surrogates(environment.get_template(name).render(**values))


def _render_chart(
    title: str, x_label: str, y_label: str, lines: Mapping[str, Points], *, log_x: bool = False
) -> JsonObject:
    with matplotlib.style.context(_CHART_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(CHART_SIZE_INCHES, layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        handles = [axes.plot(*np.reshape(points, (-1, 2)).T)[0] for points in lines.values()]
        if log_x:
            axes.set_xscale("log")
            axes.minorticks_off()
            ticks = sorted({x for points in lines.values() for x, _ in points})
            axes.set_xticks(ticks, map(str, ticks))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid()
        axes.legend(handles, list(lines), frameon=False)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return {"title": title, "source": _build_data_url("image/svg+xml", buffer.getvalue())}


def _build_data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _build_retrieval_confusion(evaluation: Evaluation) -> JsonObject:
    """Return, for each class of query, the fraction of its top hits that have each label."""
    ground_truth, classes = evaluation.ground_truth, evaluation.classes
    top_labels = [ground_truth.image_labels[result.hit_rows[:CONFUSION_DEPTH]] for result in evaluation.results]
    fractions = np.array([labels.sum(axis=0) / max(1, len(labels)) for labels in top_labels])
    class_sizes = classes.sum(axis=0)
    largest = np.argsort(-class_sizes, kind="stable")[:MAX_CONFUSION_LABELS]
    columns = np.sort(largest[class_sizes[largest] > 0])
    return {
        "corner": f"Query \\ its top {CONFUSION_DEPTH}",
        "labels": [ground_truth.labels[column] for column in columns],
        "rows": (classes[:, columns].T @ fractions[:, columns] / class_sizes[columns, None]).tolist(),
    }


def _build_annotation_confusion(evaluation: AnnotationEvaluation) -> JsonObject | None:
    counts = evaluation.compute_confusion()
    if counts is None or len(counts) > MAX_CONFUSION_LABELS:
        return None
    return {
        "corner": "True \\ predicted",
        "labels": evaluation.labels,
        "rows": l1_normalize(counts.astype(float)).tolist(),
    }


def _build_example_row(evaluation: Evaluation, result: QueryResult) -> list[JsonObject]:
    def build_tile(record: Record, state: str) -> JsonObject:
        thumbnail = evaluation.thumbnails.get(record.id)
        return {"record": record, "state": state, "source": thumbnail and _build_data_url("image/jpeg", thumbnail)}

    _, is_relevant = evaluation.ground_truth.judge_images(result.query_row)
    return [build_tile(result.query, "query")] + [
        build_tile(evaluation.ground_truth.images[row], "relevant" if is_relevant[row] else "irrelevant")
        for row in result.hit_rows[:EXAMPLE_HIT_COUNT]
    ]
