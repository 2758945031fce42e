"""Training an annotator on a collection's labels, and retraining it when it is stale."""

import contextlib
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

from visword.annotation.annotator import Annotator, FittedAnnotator
from visword.annotation.methods.registry import METHODS, load_method
from visword.annotation.model_selection import fit_annotator
from visword.annotation.neighbors import find_neighbors
from visword.annotation.novelty import estimate_novelty_threshold
from visword.annotation.storage import load_annotator, save_annotator
from visword.errors import InputError
from visword.metadata.labels import LabeledDataset
from visword.numerics.arrays import FloatArray
from visword.solr.errors import ForbiddenError
from visword.solr.index import Index
from visword.solr.queries import LABELED

QUICK_METHODS = ("ridge", "knn")
MAX_QUICK_QUERIES = 1000
MAX_QUERIES = 5000
# An annotator is stale when the labeled image count leaves this range, relative to that of its fit.
MIN_LABELED_RATIO, MAX_LABELED_RATIO = 0.75, 1.5

_cache_lock = threading.Lock()
_annotator_cache: weakref.WeakKeyDictionary[Index, FittedAnnotator] = weakref.WeakKeyDictionary()


@dataclass
class TrainingResult:
    """An annotator, its `dataset`, and the cross-validated `probabilities` (q, labels) of the first q images."""

    fitted: FittedAnnotator
    dataset: LabeledDataset
    probabilities: FloatArray


def train_annotator(index: Index, method_names: Sequence[str] = (), *, quick: bool = False) -> TrainingResult:
    """Fit an annotator to the labels in `index`, without storing it.

    It selects among `method_names`, by default all that suit the collection's size. With `quick`, it uses fewer
    images, and by default `QUICK_METHODS`.
    """
    for name in method_names:
        load_method(name)
    dataset = index.reader.load_labeled_dataset()
    if not dataset.ids:
        raise InputError(
            "the collection has no labels to annotate with; put images in subdirectories, or ingest with --manifest"
        )
    query_count = min(len(dataset.ids), MAX_QUICK_QUERIES if quick else MAX_QUERIES)
    size = query_count * len(dataset.labels)
    defaults = QUICK_METHODS if quick else [name for name, method in METHODS.items() if size <= method.max_default_size]
    vectors = index.vocabulary.compute_base_vectors(dataset.signatures)
    blocks = index.vocabulary.base.layout.blocks
    neighbors = find_neighbors(vectors[:query_count], vectors, dataset.y_true, blocks, dataset.groups)
    fitted, probabilities = fit_annotator(dataset, neighbors, method_names or defaults)
    annotator = fitted.annotator
    annotator.novelty_threshold = estimate_novelty_threshold(index, dataset.ids, neighbors)
    annotator.is_learned = not quick
    annotator.labeled_count = index.statistics.count_images([LABELED])
    annotator.generation_id = index.settings.generation_id
    return TrainingResult(fitted, dataset, probabilities)


def ensure_annotator(index: Index) -> FittedAnnotator:
    """Return the annotator of `index`. If it is missing or stale, train one and store it."""
    with _cache_lock:
        if index not in _annotator_cache:
            fitted = load_annotator(index)
            if not fitted or _is_stale(fitted.annotator, index):
                learned_methods = fitted.annotator.methods if fitted and fitted.annotator.is_learned else []
                fitted = train_annotator(index, learned_methods, quick=not learned_methods).fitted
                with contextlib.suppress(ForbiddenError):  # during a rebuild, or with a read-only login
                    save_annotator(index, fitted)
            _annotator_cache[index] = fitted
        return _annotator_cache[index]


def _is_stale(annotator: Annotator, index: Index) -> bool:
    labeled_count = index.statistics.count_images([LABELED])
    return annotator.generation_id != index.settings.generation_id or not (
        MIN_LABELED_RATIO * annotator.labeled_count <= labeled_count <= MAX_LABELED_RATIO * annotator.labeled_count
    )
