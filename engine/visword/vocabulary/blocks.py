"""The layout of an image's vector: which columns belong to which channel, and the terms that name them."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from visword.vocabulary.metric import Metric

LOCAL_WEIGHT_FRACTION = 0.1  # of a channel that has both a global and local descriptors
# Histograms with a smaller total weight only re-rank: their words are frequent, and slow to search.
MIN_SEARCHABLE_HISTOGRAM_WEIGHT = 0.35


class BlockKind(enum.Enum):
    """Each value is the first character of the block's stored terms."""

    CODE = "w"
    LABEL_SCORES = "m"
    HISTOGRAM = "p"


@dataclass(frozen=True)
class Block:
    """A contiguous range of a vector, scaled to a squared norm of `weight`.

    Attributes:
        kind: What the block encodes.
        channel: Index of the recipe's channel.
        columns: Range in the vector.
        words: For a histogram, its range among the words of all histograms.
        weight: Fraction of the fused cosine.
        is_searchable: Whether whole-image queries use its words.
    """

    kind: BlockKind
    channel: int
    columns: slice
    words: slice
    weight: float
    is_searchable: bool = True

    @property
    def prefix(self) -> str:
        """The start of the block's terms, such as `p0_`. A word's index within the block follows it."""
        return f"{self.kind.value}{self.channel}_"


class Layout:
    """The `blocks` of a vector: codes, then the metric's label scores, then histograms."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.histogram_blocks = [block for block in blocks if block.kind is BlockKind.HISTOGRAM]
        self.length = blocks[-1].columns.stop if blocks else 0
        # The dense prefix of a vector, which a signature stores as int8.
        self.dense_length = self.histogram_blocks[0].columns.start if self.histogram_blocks else self.length
        self.histogram_length = self.length - self.dense_length

    def find_histogram_block(self, word: int) -> Block:
        """Return the block of `word`, an index among the words of all histograms."""
        return next(block for block in self.histogram_blocks if word < block.words.stop)

    def parse_histogram_term(self, term: str) -> int:
        """Return the index of `term`, such as `p0_12`, among the words of all histograms."""
        block = next(block for block in self.histogram_blocks if term.startswith(block.prefix))
        return block.words.start + int(term.removeprefix(block.prefix))


class _BlockSpec(NamedTuple):
    kind: BlockKind
    channel: int
    length: int
    weight: float


def build_layout(
    channel_weights: Sequence[float],
    code_lengths: Mapping[int, int],
    codebook_sizes: Mapping[int, int],
    metric: Metric | None,
) -> Layout:
    """Return the layout of a vocabulary.

    Args:
        channel_weights: Relative weight of each channel.
        code_lengths: Code length by index, of the channels with a global descriptor.
        codebook_sizes: Word count by index, of the channels with local descriptors.
        metric: The learned metric, if there is one.
    """
    local_fractions = {channel: LOCAL_WEIGHT_FRACTION if channel in code_lengths else 1 for channel in codebook_sizes}
    dense = [
        _BlockSpec(BlockKind.CODE, channel, length, channel_weights[channel] * (1 - local_fractions.get(channel, 0)))
        for channel, length in code_lengths.items()
    ]
    histograms = [
        _BlockSpec(BlockKind.HISTOGRAM, channel, size, channel_weights[channel] * local_fractions[channel])
        for channel, size in codebook_sizes.items()
    ]
    total_weight = sum(spec.weight for spec in dense + histograms)
    search_histograms = sum(spec.weight for spec in histograms) > MIN_SEARCHABLE_HISTOGRAM_WEIGHT * total_weight
    if metric:
        weight = total_weight * metric.weight / (1 - metric.weight)
        dense.append(_BlockSpec(BlockKind.LABEL_SCORES, 0, len(metric.probe.intercept), weight))
        total_weight /= 1 - metric.weight
    blocks, start, dense_length = [], 0, sum(spec.length for spec in dense)
    for kind, channel, length, weight in dense + histograms:
        is_histogram, stop = kind is BlockKind.HISTOGRAM, start + length
        words = slice(start - dense_length, stop - dense_length) if is_histogram else slice(0, 0)
        is_searchable = search_histograms or not is_histogram
        blocks.append(Block(kind, channel, slice(start, stop), words, weight / total_weight, is_searchable))
        start = stop
    return Layout(blocks)
