"""The behavior of large collections, tested on a small one by lowering the thresholds."""

import itertools

import numpy as np
import pytest

from support.internals import compute_vector, get_index, get_store
from visword.search import candidates
from visword.search.query import Query
from visword.solr.queries import build_exclusion_filters


@pytest.mark.parametrize(
    ("expressions", "text", "has_matches"),
    [
        (["label=moss", "label=sand", "age>=30"], None, True),
        (["label!=moss", "age=20..45"], "sand", True),
        (["suggested="], None, True),
        (['label=$filters} {!lucene}"${q}'], None, False),
    ],
)
def test_a_filter_keeps_the_same_images_before_scoring_and_after(
    shared_collection, scene_directory, monkeypatch, expressions, text, has_matches
):
    index = get_index(shared_collection)
    filters = Query(text=text, filters=index.filter_parser.parse_filters(expressions)).all_filters
    filters += build_exclusion_filters([], [shared_collection.get(scene_directory / "sand/2.jpg").group])
    query = candidates.build_vector_query(index, compute_vector(shared_collection, scene_directory / "sand/1.jpg"))
    expected = [document["id"] for document in get_store(shared_collection).find_documents(query, "id", 200, filters)]
    assert bool(expected) == has_matches
    for fraction in (-1, 2):
        monkeypatch.setattr(candidates, "POST_FILTER_MIN_FRACTION", fraction)
        found = candidates.find_candidates(index, query, len(expected) or 10, filters)
        assert [candidate.id for candidate in found] == expected


def test_a_large_collection_is_queried_by_fewer_words_for_the_same_hits(shared_collection, monkeypatch):
    index, records = get_index(shared_collection), list(itertools.islice(shared_collection.records(), 30))
    vector = compute_vector(shared_collection, records[0])
    all_terms = candidates.build_vector_query(index, vector).split()
    expected = [shared_collection.search(record) for record in records]
    monkeypatch.setattr(candidates, "SMALL_COLLECTION_SIZE", 10)
    monkeypatch.setattr(candidates, "EXTRA_CANDIDATES", 5)
    default_terms, high_effort_terms = (
        candidates.build_vector_query(index, vector, effort).split() for effort in (1, 2)
    )
    assert len(default_terms) < len(high_effort_terms) < len(all_terms)
    assert candidates.compute_candidate_count(index, 10, 1) < 30
    found = [shared_collection.search(record) for record in records]
    assert np.mean([hit in hits for hits, best in zip(found, expected, strict=True) for hit in best]) > 0.97
