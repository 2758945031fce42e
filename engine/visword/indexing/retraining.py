"""The rebuild that trains a new vocabulary, and refits the learned metric to it."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace

from more_itertools import chunked, take

from visword.errors import InputError
from visword.features.description import Entry
from visword.indexing.rebuild import RebuildPlan
from visword.metadata.recipe import Recipe
from visword.metadata.settings import Settings, compute_capacity
from visword.ranking.metric import MetricParameters, fit_metric, select_learnable_labels
from visword.solr.index import Index
from visword.solr.queries import build_id_filter
from visword.solr.writer import WRITE_BATCH_SIZE
from visword.vocabulary.metric import Metric
from visword.vocabulary.product_quantizer import QUANTIZER_TRAINING_IMAGES
from visword.vocabulary.training import TRAINING_SAMPLE_SIZE, train_vocabulary
from visword.vocabulary.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


def plan_retraining(recipe: Recipe | None = None, model_digests: list[str] | None = None) -> RebuildPlan:
    """Return the plan that trains a vocabulary for `recipe`, by default the collection's own.

    `model_digests` is given if, and only if, the descriptors are extracted again.
    """
    reuses_descriptors = model_digests is None

    def train_generation(source: Index, entries: Iterator[Entry]) -> tuple[Settings, Vocabulary, Iterator[Entry]]:
        new_recipe = recipe or source.settings.recipe
        sample = take(TRAINING_SAMPLE_SIZE, entries)
        if not sample:
            raise InputError("the collection has no images to train on; drop it, and ingest with the new recipe")
        stored_entries = source.reader.scan_entries() if reuses_descriptors else ()
        quantizer_sample = itertools.islice(stored_entries, TRAINING_SAMPLE_SIZE, QUANTIZER_TRAINING_IMAGES)
        vocabulary = train_vocabulary(
            new_recipe, [entry.description for entry in sample], (entry.description for entry in quantizer_sample)
        )
        if (metric := source.vocabulary.metric) and reuses_descriptors:
            vocabulary = replace(vocabulary, metric=_refit_metric(metric, source, vocabulary))
        elif metric:
            logger.warning("The learned metric was fitted on the old descriptors and is dropped; run `visword learn`")
        changes = {
            "recipe": new_recipe,
            "model_digests": source.settings.model_digests if reuses_descriptors else model_digests,
            "capacity": compute_capacity(source.statistics.count_images() if reuses_descriptors else len(sample)),
        }
        return source.settings.model_copy(update=changes), vocabulary, itertools.chain(sample, entries)

    return train_generation


def _refit_metric(metric: Metric, source: Index, vocabulary: Vocabulary) -> Metric | None:
    """Fit `metric` again for `vocabulary`, on the same images with their current labels. None if too few remain."""
    filters = [build_id_filter(metric.training_ids)]
    try:
        dataset = select_learnable_labels(source.reader.load_labeled_dataset(filters))
    except InputError:
        return None
    signatures: dict[str, bytes] = {}
    for batch in chunked(source.reader.scan_entries(filters), WRITE_BATCH_SIZE):
        batch_signatures = vocabulary.compute_signatures([entry.description for entry in batch])
        signatures |= zip((entry.record.id for entry in batch), batch_signatures, strict=True)
    zero_signature = bytes(vocabulary.layout.dense_length)  # for an image that has just been deleted
    vectors = vocabulary.compute_vectors([signatures.get(image_id, zero_signature) for image_id in dataset.ids])
    return fit_metric(vectors, dataset, MetricParameters(metric.penalty, metric.weight))
