"""Example locations of each visual word in a collection."""

import numpy as np
from typing_extensions import TypedDict

from visword.errors import InputError
from visword.numerics.vectors import compute_squared_distances
from visword.search.explanation import POSITION_DECIMALS, get_block_title
from visword.solr.index import Index

EXAMPLES_PER_WORD = 6
MAX_PAGE_SIZE = 100


class WordExample(TypedDict):
    """An image's id and size in pixels, and a word's position in it from 0 to 1."""

    id: str
    width: int
    height: int
    x: float
    y: float


class VisualWord(TypedDict):
    """A word's term, the title of its block, the number of images that have it, and examples."""

    word: str
    kind: str
    images: int
    examples: list[WordExample]


class WordPage(TypedDict):
    """The number of words in use, and one page of them."""

    total: int
    words: list[VisualWord]


def list_word_examples(index: Index, start: int, count: int) -> WordPage:
    """Return `count` histogram words of `index` from offset `start`."""
    if start < 0:
        raise InputError(f"start must be >= 0, got {start}")
    if not 1 <= count <= MAX_PAGE_SIZE:
        raise InputError(f"count must be from 1 to {MAX_PAGE_SIZE}, got {count}")
    frequencies = index.statistics.document_frequencies
    # A fixed random order, because the most frequent words show little but the image border.
    order = np.random.default_rng(0).permutation(len(frequencies))
    order = order[frequencies[order] > 0]
    return {
        "total": len(order),
        "words": [_describe_word(index, word) for word in order[start : start + count].tolist()],
    }


def _describe_word(index: Index, global_word: int) -> VisualWord:
    block = index.vocabulary.layout.find_histogram_block(global_word)
    word, codebook = global_word - block.words.start, index.vocabulary.codebooks[block.channel]
    examples: list[WordExample] = []
    for entry in index.matcher.match_word(block, word, EXAMPLES_PER_WORD):
        features, record = entry.description.load_features()[block.channel], entry.record
        distances = compute_squared_distances(codebook.project_descriptors(features), codebook.centroids[[word]])
        x, y = (round(value, POSITION_DECIMALS) for value in features.positions[distances.argmin()].tolist())
        examples.append({"id": record.id, "width": record.width, "height": record.height, "x": x, "y": y})
    return {
        "word": f"{block.prefix}{word}",
        "kind": get_block_title(index.vocabulary.recipe, block),
        "images": int(index.statistics.document_frequencies[global_word]),
        "examples": examples,
    }
