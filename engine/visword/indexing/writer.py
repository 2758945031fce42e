"""The write path of a collection, which `Collection` and bulk jobs share."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from more_itertools import chunked

from visword.errors import InputError, ViswordError
from visword.features.description import Entry
from visword.features.pipeline import PipelineCache
from visword.indexing.creation import CreationOptions, load_valid_recipe
from visword.indexing.erasure_list import load_erased_keys
from visword.indexing.frame_writing import ExtractedFrame, write_frames
from visword.indexing.rebuild import CopyRules, replace_generation
from visword.indexing.retraining import plan_retraining
from visword.metadata.recipe import Recipe, RecipeSource
from visword.metadata.settings import Settings, compute_capacity
from visword.solr.alias import Alias
from visword.solr.documents import METADATA_FIELDS, StoredFile, parse_entry
from visword.solr.generations import ConcurrentRebuildError
from visword.solr.index import Index
from visword.solr.queries import ALL_IMAGES, EXPORT_EDITED_IMAGES, STORED_IMAGES, WITHHELD_IMAGES, build_id_filter
from visword.solr.writer import WRITE_BATCH_SIZE
from visword.vocabulary.training import TRAINING_SAMPLE_SIZE, train_vocabulary

# Reads the files of some entries without features, and yields each with those of a recipe.
FileExtractor = Callable[[Recipe, list[Entry]], Iterator[Entry]]

logger = logging.getLogger(__name__)


class CollectionWriter:
    """Writes to the collection behind `alias`, which its first write creates with `options`."""

    def __init__(self, alias: Alias, options: CreationOptions, pipelines: PipelineCache) -> None:
        self.alias = alias
        self.options = options
        self.pipelines = pipelines
        self._erased_keys: tuple[str | None, frozenset[str]] = (None, frozenset())

    def resolve_settings(self) -> Settings:
        """Return the collection's settings after checking them against the options, or those of a new collection."""
        if not self.alias.exists():
            return self.options.create_settings(self.pipelines)
        settings = self.alias.get_index().settings
        self.options.check_settings(settings, self.alias.name)
        return settings

    def load_files(self) -> list[StoredFile]:
        """Return every stored file, including missing and deleted ones."""
        return self.alias.run(lambda index: index.reader.load_files())

    def load_withheld_entries(self) -> list[Entry]:
        """Return, without descriptions, the images that are out of the results although their files have them."""
        return self.alias.run(lambda index: list(index.reader.scan_metadata(query=WITHHELD_IMAGES)))

    def find_stored_ids(self, ids: Sequence[str]) -> set[str]:
        """Return those of `ids` that are stored, including removed images."""
        filters = [build_id_filter(ids)]
        return set(self.alias.run(lambda index: index.reader.load_versions(filters, STORED_IMAGES)))

    def load_export_edited_ids(self) -> set[str]:
        """Return the images that have been changed through an edited export."""
        return set(self.alias.run(lambda index: index.reader.load_versions(query=EXPORT_EDITED_IMAGES)))

    def load_erased_keys(self) -> frozenset[str]:
        """Return the digests of what has been erased."""
        return self.alias.run(self._get_erased_keys)

    def write_frames(self, frames: Sequence[ExtractedFrame], settings: Settings, *, population_size: int = 0) -> None:
        """Merge `frames` with the stored images. `settings` and `population_size` are as for `write_entries`."""
        self._ensure_created([entry for _, entry in frames], settings, population_size)

        def write_batch(index: Index, batch: list[ExtractedFrame]) -> None:
            self._check_features(index, settings)
            write_frames(index, batch, self._get_erased_keys(index))

        for batch in chunked(frames, WRITE_BATCH_SIZE):
            self.alias.run(functools.partial(write_batch, batch=batch))

    def write_entries(self, entries: Sequence[Entry], settings: Settings, *, population_size: int = 0) -> None:
        """Store `entries` as they are. Their features were extracted under `settings`.

        The first entries of a collection train its vocabulary. If they are a random sample of `population_size`
        images, retraining is postponed accordingly.
        """
        self._ensure_created(entries, settings, population_size)

        def write_batch(index: Index, batch: list[Entry]) -> None:
            self._check_features(index, settings)
            index.writer.write_entries(batch)

        for batch in chunked(entries, WRITE_BATCH_SIZE):
            self.alias.run(functools.partial(write_batch, batch=batch))

    def commit(self) -> None:
        """Make all writes searchable."""
        self.alias.commit()

    def commit_and_retrain(self) -> None:
        """Commit, and train a new vocabulary if the collection has reached its capacity."""
        self.commit()
        index = self.alias.get_index()
        if index.statistics.count_images() >= index.settings.capacity:
            logger.info('"%s" has outgrown its vocabulary; training a new one', self.alias.name)
            try:
                replace_generation(self.alias, plan_retraining())
            except ConcurrentRebuildError:
                logger.info("Another job is rebuilding it already")

    def rebuild(
        self, recipe: RecipeSource | None, *, extract_files: FileExtractor | None = None, force_extraction: bool = False
    ) -> None:
        """Train a new vocabulary for `recipe`, by default the current one, and replace the generation.

        The stored descriptors are reused, unless the extractors differ or `force_extraction` is set. In those cases
        `extract_files` provides new ones.
        """
        old_recipe = self.alias.get_index().settings.recipe
        new_recipe = load_valid_recipe(recipe) if recipe else old_recipe
        if new_recipe.has_same_extractors(old_recipe) and not force_extraction:
            replace_generation(self.alias, plan_retraining(new_recipe))
        elif extract_files:

            def provide_entries(index: Index, filters: Sequence[str]) -> Iterator[Entry]:
                stored = index.reader.scan_serialized_entries(filters, ALL_IMAGES, f"{METADATA_FIELDS},icon")
                for entry in extract_files(new_recipe, list(map(parse_entry, stored))):
                    entry.description.thumbnail = entry.description.thumbnail if index.settings.thumbnails else None
                    yield entry

            model_digests = self.pipelines.get_pipeline(new_recipe).load_model_digests()
            replace_generation(self.alias, plan_retraining(new_recipe, model_digests), CopyRules(provide_entries))
        else:
            raise InputError(
                f'the recipe "{new_recipe.name}" has other extractors than "{old_recipe.name}", so the files must be '
                "read again; use visword_ingest.rebuild"
            )
        self.options = replace(self.options, recipe=None)

    def copy_images(self, source: "CollectionWriter") -> None:
        """Create this collection, under its own recipe, from the stored descriptors of `source`."""
        index = source.alias.get_index()
        changes = {
            "recipe": self.options.recipe or index.settings.recipe,
            "generation": None,
            "shards": 1,
            "replicas": 1,
        }
        settings = index.settings.model_copy(update=changes)
        for batch in chunked(index.reader.scan_entries(), TRAINING_SAMPLE_SIZE):
            self.write_entries(batch, settings, population_size=index.statistics.count_images())
        self.commit_and_retrain()

    def _ensure_created(self, entries: Sequence[Entry], settings: Settings, population_size: int) -> None:
        if not settings.generation and not self.alias.exists():
            sample = [entry.description for entry in entries[:TRAINING_SAMPLE_SIZE]]
            vocabulary = train_vocabulary(settings.recipe, sample)
            # A product quantizer's size depends on the images that it has seen, so a sample does not represent more.
            sample_size = len(entries) if vocabulary.quantizers else max(len(entries), population_size)
            self.alias.create(settings.model_copy(update={"capacity": compute_capacity(sample_size)}), vocabulary)

    def _check_features(self, index: Index, settings: Settings) -> None:
        if not index.settings.has_same_features(settings):
            raise ViswordError(f'another job changed the recipe or model of "{self.alias.name}"; run this job again')

    def _get_erased_keys(self, index: Index) -> frozenset[str]:
        generation_id, keys = self._erased_keys  # they change only with the generation
        if generation_id != index.settings.generation_id:
            self._erased_keys = (index.settings.generation_id, keys := load_erased_keys(index))
        return keys
