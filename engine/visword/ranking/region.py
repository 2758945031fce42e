"""Matching the local descriptors of a query region against those of candidates."""

from dataclasses import dataclass

import numpy as np

from visword.features.extractor import Features
from visword.metadata.boxes import NormalizedBox
from visword.numerics.arrays import BoolArray, FloatArray
from visword.numerics.vectors import compute_rms_radius, compute_squared_distances, select_top_k
from visword.vocabulary.blocks import Block
from visword.vocabulary.codebook import Codebook
from visword.vocabulary.signatures import WordCounts

NETWORK_CHANNEL_WEIGHT = 1 / 3  # a patch token attends to the whole image, so it is less specific to the region
MAX_REGION_DESCRIPTORS = 48
OFFSET_WEIGHT = 0.5  # of a descriptor's offset in its vote for the center; full offsets mislead in rotated images
VOTE_KERNEL_GAMMA = 2  # of the Gaussian kernel on votes, in units of the region's size


def select_positions_in_region(box: NormalizedBox, positions: FloatArray) -> BoolArray:
    """Return which of `positions` (n, 2) lie in `box`. If none does, the nearest is selected."""
    low, high = np.reshape(box, (2, 2))
    distances = np.abs((positions - (low + high) / 2) / (high - low)).max(axis=1)
    return distances <= max(0.5, distances.min(initial=np.inf))


@dataclass
class RegionDescriptors:
    """The m local descriptors of one channel in a query region.

    Attributes:
        block: The channel's histogram block.
        codebook: The channel's codebook.
        descriptors: (m, k) in the codebook's space, without position, since the match may be anywhere.
        offsets: (m, 2) from the region's center.
        weights: (m,) contrast with the rest of the image, summing to 1.
        word_distances: (m, words) to the centroids.
        distance_scale: The distance at which similarity falls to 1/e.
        channel_weight: Weight of this channel in the region's score.
    """

    block: Block
    codebook: Codebook
    descriptors: FloatArray
    offsets: FloatArray
    weights: FloatArray
    word_distances: FloatArray
    distance_scale: float
    channel_weight: float

    def compute_similarities(self, distances: FloatArray) -> FloatArray:
        """Convert descriptor `distances` of any shape to similarities in (0, 1]."""
        return np.exp(-distances / self.distance_scale)

    def score_quantized(self, word_counts: WordCounts, image_count: int) -> FloatArray:
        """Score `image_count` candidates from their `word_counts`, as if each descriptor lay on its centroid."""
        rows, words, _ = word_counts
        in_block = (words >= self.block.words.start) & (words < self.block.words.stop)
        scored_rows, starts = np.unique(rows[in_block], return_index=True)
        scores = np.zeros(image_count)
        if len(scored_rows):
            distances = self.word_distances[:, words[in_block] - self.block.words.start]
            scores[scored_rows] = (
                self.compute_similarities(np.minimum.reduceat(distances, starts, axis=1).T) @ self.weights
            )
        return scores


def describe_region(block: Block, codebook: Codebook, features: Features, box: NormalizedBox) -> RegionDescriptors:
    """Select the most distinctive of `features` inside `box`, for the channel of `block` and `codebook`."""
    centroids = codebook.drop_position(codebook.centroids)
    descriptors = codebook.drop_position(codebook.project_descriptors(features))
    is_inside = select_positions_in_region(box, features.positions)
    inside, outside = descriptors[is_inside], descriptors[~is_inside]
    contrast = compute_squared_distances(inside, outside).mean(axis=1) + 1e-9 if len(outside) else np.ones(len(inside))
    selected = select_top_k(contrast, MAX_REGION_DESCRIPTORS)
    return RegionDescriptors(
        block,
        codebook,
        descriptors=inside[selected],
        offsets=features.positions[is_inside][selected] - np.reshape(box, (2, 2)).mean(axis=0),
        weights=contrast[selected] / contrast[selected].sum(),
        word_distances=np.sqrt(compute_squared_distances(inside[selected], centroids)),
        distance_scale=compute_rms_radius(centroids),
        channel_weight=1 if features.whole is None else NETWORK_CHANNEL_WEIGHT,
    )


def match_region(
    regions: list[RegionDescriptors], channels: list[Features], box: NormalizedBox
) -> tuple[float, NormalizedBox]:
    """Match the `regions` of the query's `box` against a candidate's features by channel, `channels`.

    Returns:
        The weighted mean similarity over channels, and a box of the same size where the best matches agree.
    """
    score, center_votes, vote_weights = 0.0, [np.full((1, 2), 0.5)], [np.zeros(1)]
    for region in regions:
        features = channels[region.block.channel]
        if not len(features.descriptors):
            continue
        descriptors = region.codebook.drop_position(region.codebook.project_descriptors(features))
        distances = np.sqrt(compute_squared_distances(region.descriptors, descriptors))
        similarities = region.compute_similarities(distances.min(axis=1))
        score += region.channel_weight * float(similarities @ region.weights)
        center_votes.append(features.positions[distances.argmin(axis=1)] - OFFSET_WEIGHT * region.offsets)
        vote_weights.append(region.channel_weight * region.weights * similarities)
    size = np.array([box.right - box.left, box.bottom - box.top])
    center = _find_mode(np.vstack(center_votes), np.concatenate(vote_weights) + 1e-12, size)
    origin = (center - size / 2).clip(0, 1 - size)
    total_weight = sum(region.channel_weight for region in regions)
    return score / total_weight, NormalizedBox(*origin.tolist(), *(origin + size).tolist())


def _find_mode(points: FloatArray, weights: FloatArray, bandwidth: FloatArray) -> FloatArray:
    """Return one mean-shift step from the densest of the weighted `points` (n, 2)."""
    support = np.exp(-VOTE_KERNEL_GAMMA * compute_squared_distances(points / bandwidth, points / bandwidth)) * weights
    densest = support[support.sum(axis=1).argmax()]
    return densest @ points / densest.sum()
