"""Re-ranking by geometric verification of keypoint matches."""

import cv2
import numpy as np

from visword.errors import InputError
from visword.features.description import Entry
from visword.features.extractor import Features
from visword.features.registry import load_extractor
from visword.numerics.arrays import FloatArray
from visword.numerics.vectors import compute_squared_distances, select_top_k
from visword.ranking.batch import Batch

RATIO_TEST_THRESHOLD = 0.8
MIN_INLIERS = 5
REPROJECTION_THRESHOLD = 0.02  # fraction of the longest side


def score_geometry(query: Batch, candidates: Batch) -> FloatArray:
    """Return, for each of `candidates`, the mean of its cosine with `query` and √(inliers / query keypoints).

    Inliers are mutual matches that pass the ratio test and agree on a similarity transform under RANSAC.
    """
    recipe = query.vocabulary.recipe
    has_keypoints = [load_extractor(channel.extractor).keypoints for channel in recipe.channels]
    if not any(has_keypoints):
        raise InputError(f'geometric verification needs keypoints, and "{recipe.name}" has none; use sift or surf')
    channel = has_keypoints.index(True)
    keypoints = _load_keypoints(query.entries[0], channel)
    inlier_counts = np.array(
        [_count_inliers(keypoints, _load_keypoints(entry, channel)) for entry in candidates.entries]
    )
    return (candidates.vectors @ query.vectors[0] + np.sqrt(inlier_counts / max(len(keypoints.descriptors), 1))) / 2


def _load_keypoints(entry: Entry, channel: int) -> Features:
    """Return the features of `channel`, with both coordinates in units of the image's longest side."""
    features, size = entry.description.load_features()[channel], np.array(entry.record.size, np.float32)
    return Features(features.descriptors, features.positions * size / size.max())


def _count_inliers(query: Features, candidate: Features) -> int:
    if min(len(query.descriptors), len(candidate.descriptors)) < MIN_INLIERS:
        return 0
    distances = compute_squared_distances(query.descriptors, candidate.descriptors)
    nearest = select_top_k(-distances, 2)
    first, second = np.take_along_axis(distances, nearest, axis=1).T
    is_mutual = distances.argmin(axis=0)[nearest[:, 0]] == np.arange(len(nearest))
    is_match = (first < RATIO_TEST_THRESHOLD**2 * second) & is_mutual
    if is_match.sum() < MIN_INLIERS:
        return 0
    _, inlier_mask = cv2.estimateAffinePartial2D(
        query.positions[is_match],
        candidate.positions[nearest[is_match, 0]],
        ransacReprojThreshold=REPROJECTION_THRESHOLD,
    )
    count = 0 if inlier_mask is None else int(inlier_mask.sum())
    return count if count >= MIN_INLIERS else 0
