"""Explanation of a score: the contribution of each block to the cosine, and the positions of shared words."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from visword.features.description import Entry
from visword.features.registry import get_extractor_title
from visword.metadata.boxes import Region, normalize_box
from visword.metadata.recipe import Recipe
from visword.numerics.arrays import FloatArray
from visword.ranking.near_duplicates import DUPLICATE_THRESHOLD, compute_aligned_similarity
from visword.ranking.region import select_positions_in_region
from visword.runtime.json_model import JsonModel, json_key
from visword.search.query import SCORE_DECIMALS
from visword.solr.index import Index
from visword.vocabulary.blocks import Block, BlockKind
from visword.vocabulary.perceptual_hash import decode_icons

MAX_SHARED_WORDS = 6
POSITION_DECIMALS = 3
_BLOCK_TITLES = {BlockKind.CODE: "whole image", BlockKind.LABEL_SCORES: "learned from labels"}


@dataclass
class SharedWord(JsonModel):
    """A visual word of both images.

    Attributes:
        word: Its term in Solr.
        kind: The title of its block.
        contribution: What it adds to the cosine.
        query: Its [x, y] positions in the query, from 0 to 1.
        hit: Its positions in the hit.
    """

    word: Annotated[str, json_key("word")]
    kind: Annotated[str, json_key("kind")]
    contribution: Annotated[float, json_key("contribution")]
    query: Annotated[list[list[float]], json_key("query")]
    hit: Annotated[list[list[float]], json_key("hit")]


@dataclass
class Explanation(JsonModel):
    """The decomposition of a score.

    Attributes:
        cosine: The fused cosine.
        parts: The contribution of each kind of block. They sum to `cosine`.
        words: The shared words that contribute most.
        copy: Whether the hit is a near-duplicate, which a search scores above its cosine.
    """

    cosine: Annotated[float, json_key("cosine")]
    parts: Annotated[dict[str, float], json_key("parts")]
    words: Annotated[list[SharedWord], json_key("words")]
    copy: Annotated[bool, json_key("copy")]


def get_block_title(recipe: Recipe, block: Block) -> str:
    """Return the display name of `block` under `recipe`."""
    return _BLOCK_TITLES.get(block.kind) or get_extractor_title(recipe.channels[block.channel].extractor)


def explain_score(index: Index, query: Entry, hit: Entry, region: Region | None = None) -> Explanation:
    """Explain the cosine of `query` and `hit` in `index`. With `region`, list only the query's words in it."""
    vocabulary, recipe = index.vocabulary, index.vocabulary.recipe
    products = np.prod(
        index.compute_vectors(vocabulary.compute_signatures([query.description, hit.description])), axis=0
    )
    contributions: dict[str, float] = {}
    for block in vocabulary.layout.blocks:
        title = get_block_title(recipe, block)
        contributions[title] = round(contributions.get(title, 0) + float(products[block.columns].sum()), SCORE_DECIMALS)

    shared_words = []
    query_channels, hit_channels = query.description.load_features(), hit.description.load_features()
    for block in vocabulary.layout.histogram_blocks:
        codebook = vocabulary.codebooks[block.channel]
        query_features, hit_features = query_channels[block.channel], hit_channels[block.channel]
        query_words, hit_words = codebook.assign_words(query_features), codebook.assign_words(hit_features)
        query_positions = query_features.positions
        if region and len(query_words):
            is_inside = select_positions_in_region(normalize_box(region, query.record.size), query_positions)
            query_words, query_positions = query_words[is_inside], query_positions[is_inside]
        shared_words += [
            SharedWord(
                f"{block.prefix}{word}",
                get_block_title(recipe, block),
                round(float(products[block.columns][word]), SCORE_DECIMALS),
                _round_positions(query_positions[query_words == word]),
                _round_positions(hit_features.positions[hit_words == word]),
            )
            for word in np.intersect1d(query_words, hit_words).tolist()
        ]
    shared_words.sort(key=lambda word: -word.contribution)

    query_icon, hit_icon = decode_icons(query.description.icon), decode_icons(hit.description.icon)
    is_duplicate = recipe.copies and bool(compute_aligned_similarity(query_icon, hit_icon)[0] >= DUPLICATE_THRESHOLD)
    cosine = round(float(products.sum()), SCORE_DECIMALS)
    return Explanation(cosine, contributions, shared_words[:MAX_SHARED_WORDS], is_duplicate)


def _round_positions(positions: FloatArray) -> list[list[float]]:
    return positions.astype(float).round(POSITION_DECIMALS).tolist()
