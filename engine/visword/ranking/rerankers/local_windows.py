"""Re-ranking by adaptive local windows."""

import numpy as np

from visword.errors import InputError
from visword.images.decoding import decode_image
from visword.images.pixels import convert_to_gray
from visword.numerics.arrays import FloatArray
from visword.numerics.histograms import compute_cosine
from visword.ranking.batch import Batch
from visword.ranking.windows import choose_grid, compute_window_histograms


def score_local_windows(query: Batch, candidates: Batch) -> FloatArray:
    """Return the mean cosine over windows of the thumbnails' gray histograms, of `query` and each of `candidates`."""
    query_thumbnail = query.entries[0].description.thumbnail
    thumbnails = [entry.description.thumbnail for entry in candidates.entries]
    if not query_thumbnail or not any(thumbnails):
        raise InputError("the windows re-ranker compares thumbnails, and these images have none; use another re-ranker")
    query_gray = convert_to_gray(decode_image(query_thumbnail).pixels)
    grid = choose_grid(query_gray)
    query_histograms = compute_window_histograms(query_gray, grid)

    def score_thumbnail(thumbnail: bytes) -> float:
        histograms = compute_window_histograms(convert_to_gray(decode_image(thumbnail).pixels), grid)
        return compute_cosine(query_histograms, histograms).mean()

    return np.array([score_thumbnail(thumbnail) if thumbnail else 0 for thumbnail in thumbnails])
