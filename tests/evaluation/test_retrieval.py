import html

import ir_measures
import numpy as np
import pytest
from ir_measures import AP, P, R, nDCG

from support.images import generate_scene, write_scenes
from visword import InputError, collections
from visword.reports.html import render_retrieval_report
from visword_ingest import evaluate


def test_evaluate_agrees_with_ir_measures_and_with_search(writable_collection, scene_directory, run_cli, tmp_path):
    writable_collection.relabel(
        list(writable_collection.records(filters=["label=coral", "age<35"])), "pale"
    )  # a label that looks cannot tell
    (line,) = run_cli("evaluate", "-c", writable_collection.name, "--json", "--trec", tmp_path).lines
    labels = {record.id: record.labels[0] for record in writable_collection.records()}
    run, qrels = (
        ir_measures.read_trec_run(str(tmp_path / "salient.run")),
        ir_measures.read_trec_qrels(str(tmp_path / "qrels")),
    )
    names = {P @ 10: "p@10", P @ 100: "p@100", R @ 20: "r@20", AP: "map", nDCG: "ndcg"}
    reference_scores = list(ir_measures.iter_calc(list(names), list(qrels), list(run)))

    def average_over_classes(values):
        return np.mean(
            [np.mean([value for key, value in values if labels[key] == label]) for label in set(labels.values())]
        )

    for measure, name in names.items():
        assert line[name] == pytest.approx(
            average_over_classes(
                [(score.query_id, score.value) for score in reference_scores if score.measure == measure]
            ),
            abs=1e-4,
        )
    precisions = []
    for own, *hits in (
        output["hits"]
        for output in run_cli("search", scene_directory, "-c", writable_collection.name, "-k", 14, "--json").lines
    ):
        precisions.append(
            (own["id"], np.mean([hit["labels"] == own["labels"] for hit in hits if hit["group"] != own["group"]][:10]))
        )
    assert 0.5 < line["p@10"] < 0.9
    assert line["p@10"] == pytest.approx(average_over_classes(precisions), abs=0.005)


def test_recipes_and_vocabulary_sizes_are_compared_on_external_queries(scene_directory, tmp_path):
    before = collections()
    results = evaluate(
        scene_directory, recipe=["lbp", "salient"], sweep=[2, 100], queries=write_scenes(tmp_path, 3, start=200)
    )
    lines = {result.name: result.to_json(results[0]) for result in results}
    assert list(lines) == ["lbp@2", "lbp@100", "salient@2", "salient@100"]
    assert {line["queries"] for line in lines.values()} == {12}
    assert lines["salient@2"]["p@10"] < lines["salient@100"]["p@10"] == 1
    gain = lines["salient@100"]["against"]["p@10"]
    assert 0 < gain["interval"][0] <= gain["difference"] <= gain["interval"][1]
    assert "Vocabulary size" in render_retrieval_report(results)
    assert collections() == before


def test_unscored_queries_are_reported_and_labels_are_escaped(collection_factory):
    collection = collection_factory()
    ids = collection.add([generate_scene(index) for index in range(6)])
    with pytest.raises(InputError, match="has no labels"):
        collection.evaluate()
    markup = "<script>alert(1)</script>"
    collection.relabel(ids[:2], [markup], group="one patient")
    with pytest.raises(InputError, match="only the label"):
        collection.evaluate()
    collection.relabel(ids[2], "lone")
    with pytest.raises(InputError, match="no query can be scored"):
        collection.evaluate()
    collection.relabel(ids[3], [markup.upper()])
    result = collection.evaluate()
    assert (len(result.results), list(result.per_class())) == (3, [markup])
    assert "2 images have no label" in result.notes[0]
    assert "(lone)" in result.notes[1]
    assert np.isfinite(list(result.summary().values())).all()
    report = render_retrieval_report([result])
    assert html.escape(markup) in report
    assert "<script" not in report.lower()
