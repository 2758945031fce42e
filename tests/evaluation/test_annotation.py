import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from support.images import write_scenes
from visword.annotation.methods.registry import METHODS
from visword.evaluation.annotation_results import AnnotationEvaluation
from visword_ingest import evaluate_annotation


def test_every_method_labels_new_images_with_early_and_late_fusion(writable_collection, tmp_path, run_cli):
    queries = write_scenes(tmp_path, 3, start=100)
    results = evaluate_annotation(writable_collection, queries=queries, methods=[*METHODS, "tagprop:late"])
    assert {result.name: result.summary()["error_rate"] < 0.2 for result in results} == dict.fromkeys(
        [*METHODS, "tagprop:late"], True
    )
    run_cli("evaluate", "-c", writable_collection.name, "--annotation", "--report", tmp_path / "report.html")
    assert "slate" in (tmp_path / "report.html").read_text()


@given(st.integers(0, 10_000))
def test_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    y_true = (rng.random((12, 4)) < 0.3) | np.tile(np.eye(4, dtype=bool), (3, 1))
    probabilities = rng.random(y_true.shape)
    chosen = probabilities > 0.5
    values = AnnotationEvaluation("", list("abcd"), y_true, chosen, probabilities).summary()
    expected = {
        "precision": metrics.precision_score(y_true, chosen, average="macro", zero_division=0),
        "recall": metrics.recall_score(y_true, chosen, average="macro"),
        "macro_f1": metrics.f1_score(y_true, chosen, average="macro"),
        "micro_f1": metrics.f1_score(y_true, chosen, average="micro"),
        "hamming_loss": metrics.hamming_loss(y_true, chosen),
    }
    assert {key: values[key] for key in expected} == pytest.approx(expected, abs=1e-4)
