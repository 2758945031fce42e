"""Ranking first the tiles of the slide that the query was cut from."""

import math

import numpy as np

from visword.images.decoding import decode_image
from visword.images.pixels import TILE_SIDE, convert_to_gray, resize_image
from visword.images.previews import ICON_SIDE
from visword.numerics.arrays import FloatArray
from visword.ranking.tile_matching import measure_overlaps
from visword.search.candidates import build_vector_query
from visword.search.query import Query, Ranking
from visword.solr.index import Index
from visword.solr.queries import TILES
from visword.vocabulary.perceptual_hash import decode_icons

# A cutout shares as little as a quarter with its best tile, so their words differ. The second count is for a miss.
TILE_CANDIDATE_COUNTS = (400, 5000)
_CUTOUT_SIDE_LIMITS = (TILE_SIDE // 2, 4 * TILE_SIDE)


def promote_source_tiles(index: Index, query: Query, query_vector: FloatArray, ranking: Ranking) -> Ranking:
    """Return `ranking` with the tiles of `index` on top that overlap the example of `query` at their resolution."""
    record, thumbnail = query.positives[0].record, query.positives[0].description.thumbnail
    low, high = _CUTOUT_SIDE_LIMITS
    if record.tile or not (thumbnail and low <= min(record.size) <= max(record.size) <= high):
        return ranking
    if not index.statistics.count_images([TILES]):
        return ranking
    width, height = (round(side * ICON_SIDE / TILE_SIDE) for side in record.size)
    # By way of four times that size, which `resize_image` then halves exactly.
    cutout = resize_image(
        resize_image(convert_to_gray(decode_image(thumbnail).pixels), 4 * width, 4 * height), width, height
    )
    words, promoted = build_vector_query(index, query_vector, query.effort), {}
    for count in (math.ceil(count * query.effort) for count in TILE_CANDIDATE_COUNTS):
        if icons := index.matcher.match_icons(words, count, [TILES, *query.all_filters]):
            overlaps = measure_overlaps(cutout.astype(np.float32), decode_icons(*icons.values())).tolist()
            promoted = {image_id: overlap for image_id, overlap in zip(icons, overlaps, strict=True) if overlap}
        if promoted or len(icons) < count:
            break
    scores = dict(zip(ranking.ids, ranking.scores.tolist(), strict=True))
    floor = max((score for image_id, score in scores.items() if image_id not in promoted), default=0)
    for image_id, overlap in promoted.items():
        scores[image_id] = max(scores.get(image_id, 0), floor + (1 - floor) * min(1, overlap / ICON_SIDE))
    return Ranking(list(scores), np.array(list(scores.values())), ranking.records)
