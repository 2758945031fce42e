"""Search: Solr retrieves candidates by their words, and Python re-ranks them."""

from dataclasses import replace

import numpy as np

from visword.metadata.boxes import denormalize_box
from visword.metadata.identifiers import get_group_key
from visword.metadata.record import Hit
from visword.numerics.arrays import FloatArray
from visword.ranking.batch import Batch
from visword.ranking.near_duplicates import boost_duplicates, compute_aligned_similarity
from visword.ranking.rerankers.registry import get_reranker
from visword.runtime.concurrency import limit_blas_threads
from visword.search.candidates import find_nearest
from visword.search.query import MAX_K, SCORE_DECIMALS, Query, Ranking, compute_query_vector
from visword.search.region import rank_regions
from visword.search.signature_cache import SignatureCache
from visword.search.tiles import promote_source_tiles
from visword.solr.index import Index
from visword.solr.matcher import CandidateFields
from visword.solr.queries import build_exclusion_filters
from visword.vocabulary.perceptual_hash import compute_hash_terms, decode_icons, generate_orientations

DUPLICATE_SHORTLIST_SIZE = 24  # the original of a crop is looked for among this many best hits
MAX_HASH_MATCHES = 8
DISTINCT_OVERSAMPLING = 4  # hits requested per distinct group
_RERANKING_MARGIN = 1e-5  # between the last re-ranked score and the rest


def search_images(index: Index, query: Query) -> list[Hit]:
    """Return the hits of `query` in `index`, best first."""
    if query.distinct:
        return _search_distinct_groups(index, query)
    ranking = rank_images(index, query)
    missing_ids = [image_id for image_id in ranking.ids if image_id not in ranking.records]
    records = ranking.records | index.reader.fetch_records(missing_ids)
    hits = []
    for image_id, score in zip(ranking.ids, ranking.scores.tolist(), strict=True):
        if record := records.get(image_id):  # unless it has just been deleted
            box = ranking.boxes.get(image_id)
            hits.append(Hit.from_record(record, score, denormalize_box(box, record.size) if box else None))
    return hits


@limit_blas_threads()
def rank_images(index: Index, query: Query, cache: SignatureCache | None = None) -> Ranking:
    """Return the best `query.k` ids in `index`. With a `cache`, signatures are not fetched."""
    if not query.positives:
        matches = index.matcher.match_text(query.text, query.k, query.filters)
        records = {record.id: record for record, _ in matches}
        ranking = Ranking(list(records), np.array([score for _, score in matches]), records)
    elif query.region:
        ranking = rank_regions(index, query, query.region)
    else:
        ranking = _rank_by_example(index, query, cache)
    ids, scores = np.array(ranking.ids, dtype=str), ranking.scores.astype(np.float64).round(SCORE_DECIMALS)
    query_id = query.positives[0].record.id if query.positives else ""
    order = np.lexsort((ids, ids != query_id, -scores))[: query.k]  # ties break the same way on any cluster
    return replace(ranking, ids=ids[order].tolist(), scores=scores[order])


def _rank_by_example(index: Index, query: Query, cache: SignatureCache | None) -> Ranking:
    query_signatures, query_vector = compute_query_vector(index, query)
    fields = CandidateFields(cached_signatures=cache.signatures if cache else None)
    candidates = find_nearest(index, query_vector, query.k, query.all_filters, query.effort, fields=fields)
    if not candidates:
        return Ranking()
    ids, signatures, _ = zip(*candidates, strict=True)
    vectors = cache.get_vectors(ids) if cache else index.compute_vectors(signatures)
    cosines = vectors @ query_vector
    order = np.argsort(-cosines, kind="stable")
    ranking = Ranking([ids[row] for row in order.tolist()], cosines[order])
    if not query.has_single_example:
        return ranking
    reranker = get_reranker(query.rerank or index.settings.recipe.rerank)
    if reranker and (rows := order[: round(reranker.depth * query.effort)].tolist()):
        depth = len(rows)
        scores = reranker.load_function()(
            Batch(index.vocabulary, query_signatures, query_vector[None], lambda: list(query.positives)),
            Batch(
                index.vocabulary,
                [signatures[row] for row in rows],
                vectors[rows],
                lambda: index.reader.load_entries(ranking.ids[:depth]),
            ),
        )
        # The remaining candidates keep their order, below the re-ranked ones.
        remaining = ranking.scores[depth:] - ranking.scores[depth - 1] + scores.min() - _RERANKING_MARGIN
        return Ranking(ranking.ids, np.concatenate([scores, remaining]))
    if index.settings.recipe.copies:
        ranking = _promote_duplicates(index, query, query_vector, ranking)
    return promote_source_tiles(index, query, query_vector, ranking)


def _promote_duplicates(index: Index, query: Query, query_vector: FloatArray, ranking: Ranking) -> Ranking:
    """Rank near-duplicates first. They are also retrieved by hash, since descriptors are not invariant to rotation."""
    icon = decode_icons(query.positives[0].description.icon)
    shortlist = ranking.ids[:DUPLICATE_SHORTLIST_SIZE]
    hash_terms = compute_hash_terms(generate_orientations(icon))
    matches = index.matcher.match_duplicates(
        shortlist, hash_terms, len(shortlist) + MAX_HASH_MATCHES, query.all_filters
    )
    if not matches:
        return ranking
    cosines = index.compute_vectors([match.signature for match in matches]) @ query_vector
    similarities = compute_aligned_similarity(icon, decode_icons(*(match.icon for match in matches)))
    # Duplicates must also outrank the best hit outside the shortlist.
    next_score = ranking.scores[DUPLICATE_SHORTLIST_SIZE : DUPLICATE_SHORTLIST_SIZE + 1]
    boosted = boost_duplicates(np.append(cosines, next_score), np.append(similarities, np.zeros_like(next_score)))
    records = {match.record.id: match.record for match in matches}
    scores = dict(zip(ranking.ids, ranking.scores.tolist(), strict=True))
    scores |= zip(records, boosted.tolist(), strict=False)
    return Ranking(list(scores), np.array(list(scores.values())), records)


def _search_distinct_groups(index: Index, query: Query) -> list[Hit]:
    """Repeat the search without the groups found so far, since one video may fill the candidate list."""
    best_hits: dict[str, Hit] = {}
    page_size = min(MAX_K, DISTINCT_OVERSAMPLING * query.k)
    while len(best_hits) < query.k:
        found = best_hits.values()
        exclusions = build_exclusion_filters([hit.id for hit in found], [hit.group for hit in found])
        hits = search_images(index, replace(query, k=page_size, distinct=False, filters=[*query.filters, *exclusions]))
        for hit in hits:
            best_hits.setdefault(get_group_key(hit.id, hit.group), hit)
        if len(hits) < page_size:
            break
    return sorted(best_hits.values(), key=lambda hit: -hit.score)[: query.k]
