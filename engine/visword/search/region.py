"""Region search: the images with local descriptors like those in a box, and where they have them."""

import numpy as np

from visword.errors import InputError
from visword.metadata.boxes import Region, normalize_box
from visword.numerics.vectors import select_top_k
from visword.ranking.region import RegionDescriptors, describe_region, match_region
from visword.search.candidates import build_vector_query, compute_candidate_count, find_candidates
from visword.search.query import Query, Ranking, compute_query_vector
from visword.solr.index import Index
from visword.solr.queries import build_word_presence_query
from visword.vocabulary.signatures import decode_word_counts

CONTEXT_WEIGHT = 0.13  # of the whole image's cosine: a lesion matches better in the same kind of tissue
FEEDBACK_CONTEXT_WEIGHT = 2 * CONTEXT_WEIGHT  # further examples affect only the whole image's cosine
REGION_CANDIDATE_FACTOR = 2  # candidates by the region's words, per candidate by the whole image's
WORDS_PER_DESCRIPTOR = 3
MAX_REGION_TERMS = 400
EXACT_MATCH_DEPTH = 60  # candidates that are matched by their descriptors and not only by their words


def rank_regions(index: Index, query: Query, region: Region) -> Ranking:
    """Score the candidates in `index` for `region` of the first example of `query`. The result is not sorted."""
    vocabulary, example = index.vocabulary, query.positives[0]
    box = normalize_box(region, example.record.size)
    channels = example.description.load_features()
    regions = [
        describe_region(block, vocabulary.codebooks[block.channel], channels[block.channel], box)
        for block in vocabulary.layout.histogram_blocks
        if len(channels[block.channel].descriptors)
    ]
    if not regions:
        raise InputError(f'the recipe "{vocabulary.recipe.name}" has no local descriptors, which region needs; omit it')
    _, query_vector = compute_query_vector(index, query)
    count = compute_candidate_count(index, query.k, query.effort, query.all_filters)
    candidates = [
        *find_candidates(
            index, _build_region_query(index, regions), REGION_CANDIDATE_FACTOR * count, query.all_filters
        ),
        *find_candidates(index, build_vector_query(index, query_vector, query.effort), count, query.all_filters),
    ]
    if not candidates:
        return Ranking()
    ids, signatures = zip(*{candidate.id: candidate.signature for candidate in candidates}.items(), strict=True)

    context_weight = CONTEXT_WEIGHT if query.has_single_example else FEEDBACK_CONTEXT_WEIGHT
    context_scores = context_weight * (index.compute_vectors(signatures) @ query_vector)
    word_counts = decode_word_counts(signatures, vocabulary.layout.dense_length)
    quantized_scores = np.average(
        [descriptors.score_quantized(word_counts, len(ids)) for descriptors in regions],
        axis=0,
        weights=[descriptors.channel_weight for descriptors in regions],
    )
    depth = max(query.k, round(EXACT_MATCH_DEPTH * query.effort))
    shortlist = select_top_k(context_scores + (1 - context_weight) * quantized_scores, depth)

    entries = index.reader.fetch_entries([ids[row] for row in shortlist], features_only=True)
    scores, boxes = {}, {}
    for row in shortlist:
        if entry := entries.get(image_id := ids[row]):
            score, boxes[image_id] = match_region(regions, entry.description.load_features(), box)
            scores[image_id] = context_scores[row] + (1 - context_weight) * score
    records = {image_id: entry.record for image_id, entry in entries.items()}
    return Ranking(list(scores), np.array(list(scores.values())), records, boxes)


def _build_region_query(index: Index, regions: list[RegionDescriptors]) -> str:
    """Query for the presence of the words nearest to the region's descriptors."""
    boosts: dict[str, float] = {}
    for region in regions:
        words = select_top_k(-region.word_distances, WORDS_PER_DESCRIPTOR)
        similarities = region.compute_similarities(np.take_along_axis(region.word_distances, words, axis=1))
        idf = index.statistics.idf[region.block.words][words]
        word_boosts = np.bincount(words.ravel(), (region.weights[:, None] * similarities * idf).ravel())
        boosts |= {
            f"{region.block.prefix}{word}": float(word_boosts[word])
            for word in select_top_k(word_boosts, MAX_REGION_TERMS // len(regions))
            if word_boosts[word]
        }
    return build_word_presence_query(regions[0].block, boosts)
