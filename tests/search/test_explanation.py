import pytest


def test_an_explanation_adds_up_to_the_score(shared_collection, scene_directory, run_cli, tmp_path):
    query = scene_directory / "coral/0.jpg"
    hit = shared_collection.search(query)[1]
    (line,) = run_cli("explain", query, hit.id, "-c", "scenes", "--json", "--sheet", tmp_path / "why.png").lines
    assert [line["cosine"], sum(line["parts"].values())] == pytest.approx([hit.score] * 2, abs=1e-4)
    assert all(word["query"] and word["hit"] and word["contribution"] > 0 for word in line["words"])
    assert len(line["words"]) == 6
    region_words = shared_collection.explain(query, hit, region=(0, 0, 100, 100)).words
    assert len(region_words) == 6
    assert max(max(position) for word in region_words for position in word.query) <= 0.5
