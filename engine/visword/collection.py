"""`Collection`, the library's entry point. Methods import their implementation on first use, for a fast start."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from typing_extensions import TypedDict

from visword.errors import InputError
from visword.features.description import Entry
from visword.features.pipeline import PipelineCache
from visword.images.decoding import ImageSource
from visword.indexing.add import add_images
from visword.indexing.creation import CreationOptions, load_valid_recipe
from visword.indexing.editing import Selection, delete_images, relabel_images, store_suggestions
from visword.indexing.writer import CollectionWriter
from visword.metadata.boxes import Region
from visword.metadata.edits import Edit, normalize_values
from visword.metadata.frames import FrameSelection, parse_frame_range
from visword.metadata.groups import GroupHasher
from visword.metadata.normalization import Labels, normalize_labels
from visword.metadata.recipe import RecipeSource
from visword.metadata.record import Hit, Record
from visword.metadata.settings import Settings
from visword.runtime import defaults
from visword.runtime.config import RuntimeConfig, load_config
from visword.search.candidates import build_vector_query
from visword.search.examples import Example, extract_frames, load_example
from visword.search.query import MAX_QUERY_EXAMPLES, Query, compute_query_vector
from visword.search.retrieval import search_images
from visword.solr.alias import Alias, CollectionSummary
from visword.solr.client import SolrAddress, SolrClient, connect
from visword.solr.errors import StorageError
from visword.solr.filters import Filters
from visword.solr.generations import list_aliases
from visword.solr.index import Index
from visword.solr.lookup import ImageReference, ImageReferences, fetch_image, list_references, select_images
from visword.solr.plain_request import SolrRequest, build_plain_request
from visword.solr.queries import STORED_IMAGES, build_id_filter

if TYPE_CHECKING:
    from visword.annotation.audit import LabelIssue
    from visword.annotation.prediction import Annotation
    from visword.evaluation.annotation_results import AnnotationEvaluation
    from visword.evaluation.retrieval import QueryProgress
    from visword.evaluation.retrieval_results import Evaluation
    from visword.indexing.changes import ChangeSummary, UndoResult
    from visword.learning.annotator import AnnotatorReport, LearningReport
    from visword.metadata.irma import IrmaCodeTable
    from visword.search.duplicates import DuplicateGroup
    from visword.search.explanation import Explanation
    from visword.search.word_examples import WordPage

MAX_INFO_LABELS = 1000


class CollectionInfo(TypedDict):
    """A collection's size, recipe, label counts, field names and storage settings."""

    name: str
    images: int
    recipe: str
    words: int
    labels: dict[str, int]
    fields: list[str]
    learned: bool
    format: int
    thumbnails: bool
    shards: int
    replicas: int
    generation: str


def collections(solr: SolrAddress = None, *, config: RuntimeConfig | None = None) -> list[CollectionSummary]:
    """Return each collection's name, image count and recipe. `solr` and `config` are as for `Collection`."""
    config = config or load_config()
    client = connect(solr, config)
    return [summary for name in list_aliases(client) if (summary := _open_alias(client, name, config).fetch_summary())]


class Collection:
    """A named set of images in Solr, created with its first image. Threads may share an instance.

    An existing collection keeps its `recipe`, `thumbnails`, `shards` and `replicas`, and rejects writes under others.

    In all methods, `filters` are expressions such as `label=polyp`, `age>=60` or `date=2020..2021-06`, or a mapping
    from a field to its accepted values. `text` selects images with all its words in their labels, fields or file name.

    Args:
        name: Up to 80 letters, digits, `_`, `-` and `.`.
        recipe: A preset's name, a TOML file or a `Recipe`. By default `deep`.
        solr: URLs of a SolrCloud's nodes. By default `config.solr`, or else the managed Solr.
        thumbnails: Whether thumbnails are stored. By default they are.
        shards: Number of shards. By default 1.
        replicas: Number of replicas of each shard. By default 1.
        config: Settings of this machine. By default from the environment.
    """

    def __init__(
        self,
        name: str = defaults.DEFAULT_COLLECTION_NAME,
        *,
        recipe: RecipeSource | None = None,
        solr: SolrAddress = None,
        thumbnails: bool | None = None,
        shards: int | None = None,
        replicas: int | None = None,
        config: RuntimeConfig | None = None,
    ) -> None:
        self.name = name
        self.config = config or load_config()
        self.client: SolrClient = connect(solr, self.config)
        self._alias = _open_alias(self.client, name, self.config)
        self._pipelines = PipelineCache(name, self.config)
        options = CreationOptions(load_valid_recipe(recipe) if recipe else None, thumbnails, shards, replicas)
        self.writer = CollectionWriter(self._alias, options, self._pipelines)  # for bulk jobs

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def exists(self) -> bool:
        """Return whether the collection has been created."""
        return self._alias.exists()

    def get_settings(self) -> Settings:
        """Return the stored settings, which include the recipe."""
        return self._alias.get_index().settings

    def info(self) -> CollectionInfo:
        """Return what `visword info` prints."""

        def describe_index(index: Index) -> CollectionInfo:
            settings, statistics = index.settings, index.statistics
            return {
                "name": self.name,
                "images": statistics.count_images(),
                "recipe": settings.recipe.name,
                "words": index.vocabulary.word_count,
                "labels": statistics.count_values(["label"], (), MAX_INFO_LABELS)["label"],
                "fields": statistics.field_names,
                "learned": index.vocabulary.metric is not None,
                "format": settings.format_version,
                "thumbnails": settings.thumbnails,
                "shards": settings.shards,
                "replicas": settings.replicas,
                "generation": index.generation,
            }

        return self._alias.run(describe_index)

    def count(self, *, filters: Filters = (), text: str | None = None) -> int:
        """Return the number of images that match `filters` and `text`."""
        return self._alias.run(lambda index: index.statistics.count_images(_build_filters(index, filters, text)))

    def facets(self, *, filters: Filters = (), text: str | None = None, limit: int = 50) -> dict[str, dict[str, int]]:
        """Return, for each field, the image counts of its `limit` commonest values under `filters` and `text`."""

        def count_values(index: Index) -> dict[str, dict[str, int]]:
            counts = index.statistics.count_values(
                index.statistics.field_names, _build_filters(index, filters, text), limit
            )
            return {name: value_counts for name, value_counts in counts.items() if value_counts}

        return self._alias.run(count_values)

    def get(self, image: ImageReference) -> Record:
        """Return the record of the indexed `image`: an id, path, name or record."""
        return self._alias.run(lambda index: fetch_image(index, index.reader.fetch_records, image, self.name))

    def records(self, *, filters: Filters = ()) -> Iterator[Record]:
        """Yield the records that match `filters`, in the order of their ids."""
        index = self._alias.get_index()
        return index.reader.scan_records(_build_filters(index, filters))

    def thumbnail(self, image: ImageReference) -> bytes | None:
        """Return a JPEG of up to 160 pixels of the indexed `image` with its text covered, or None if none is stored."""
        return (
            self._alias.run(lambda index: fetch_image(index, index.reader.fetch_thumbnails, image, self.name)) or None
        )

    def picture(self, image: ImageReference, *, original: bool = False) -> bytes | None:
        """Return a JPEG of up to 1,024 pixels of the indexed `image`, or None if it is stored without a thumbnail.

        Its text is covered, unless `original` is set, which needs its file.
        """
        from visword.reports.preview import render_entry_preview, render_original

        entry = self._alias.run(lambda index: fetch_image(index, index.reader.fetch_previews, image, self.name))
        return render_original(entry) if original else render_entry_preview(entry)

    def fetch_thumbnails(self, ids: Sequence[str]) -> dict[str, bytes]:
        """Return the thumbnails of those of `ids` that exist, by id. An image without one has b""."""
        return self._alias.run(lambda index: index.reader.fetch_thumbnails(ids))

    def describe(self, image: Example) -> Entry:
        """Return the features of `image`. Passing the result in place of the image avoids a repeated extraction."""
        return self._alias.run(lambda index: self._load_example(index, image))

    def describe_frames(self, source: ImageSource, frames: FrameSelection) -> Iterator[Entry]:
        """Yield the features of the `frames`, given as for `relabel`, of the file `source`. It is decoded once."""
        pipeline = self._pipelines.get_verified_pipeline(self.get_settings())
        return extract_frames(pipeline, source, parse_frame_range(frames))

    def search(
        self,
        image: Example | Sequence[Example] | None = None,
        k: int = defaults.DEFAULT_HIT_COUNT,
        *,
        unlike: Sequence[Example] = (),
        region: Region | None = None,
        text: str | None = None,
        filters: Filters = (),
        rerank: str | None = None,
        effort: float = defaults.DEFAULT_EFFORT,
        distinct: bool = False,
    ) -> list[Hit]:
        """Return the images most similar to `image`, best first.

        Args:
            image: A path, a file's bytes, an array (height, width[, channels]), a Pillow image, a `Frame`, or an
                indexed image's id or record. A list of those is one query. With None, `text` and `filters` alone
                select the hits.
            k: Number of hits, up to 10,000.
            unlike: Negative examples.
            region: (x, y, width, height) to search for, in the first image's pixels.
            text: Words that each hit must have.
            filters: Conditions that each hit must meet.
            rerank: Name of a re-ranker. By default the recipe's.
            effort: Factor on the number of candidates, up to 20.
            distinct: Whether to return only the best hit of each group.
        """
        positives = [] if image is None else image if isinstance(image, list | tuple) else [cast(Example, image)]
        if (example_count := len(positives) + len(unlike)) > MAX_QUERY_EXAMPLES:
            raise InputError(f"a query may have at most {MAX_QUERY_EXAMPLES} examples, got {example_count}")

        def run_search(index: Index) -> list[Hit]:
            query = Query(
                [self._load_example(index, example) for example in positives],
                [self._load_example(index, example) for example in unlike],
                k=k,
                region=region,
                text=text,
                filters=_build_filters(index, filters),
                rerank=rerank,
                effort=effort,
                distinct=distinct,
            )
            return search_images(index, query)

        return self._alias.run(run_search)

    def explain(self, image: Example, hit: ImageReference, *, region: Region | None = None) -> "Explanation":
        """Return the shared words behind the score of the indexed image `hit` for the query `image`.

        With `region`, (x, y, width, height) in the pixels of `image`, only its words in that box are listed.
        """
        from visword.search.explanation import explain_score

        def run_explanation(index: Index) -> "Explanation":
            query = self._load_example(index, image)
            return explain_score(index, query, fetch_image(index, index.reader.fetch_entries, hit, self.name), region)

        return self._alias.run(run_explanation)

    def solr_request(
        self, image: Example, k: int = defaults.DEFAULT_HIT_COUNT, *, text: str | None = None, filters: Filters = ()
    ) -> SolrRequest:
        """Return the plain Solr request for `k` hits of `image` under `text` and `filters`, valid until a rebuild."""

        def build_request(index: Index) -> SolrRequest:
            query = Query([self._load_example(index, image)], k=k, text=text, filters=_build_filters(index, filters))
            _, vector = compute_query_vector(index, query)
            return build_plain_request(self.client, self.name, build_vector_query(index, vector), query.all_filters, k)

        return self._alias.run(build_request)

    def words(self, start: int = 0, count: int = defaults.DEFAULT_WORD_PAGE_SIZE) -> "WordPage":
        """Return `count` visual words from offset `start`, each with example positions."""
        from visword.search.word_examples import list_word_examples

        return self._alias.run(lambda index: list_word_examples(index, start, count))

    def duplicates(self, *, threshold: float = defaults.DEFAULT_DUPLICATE_THRESHOLD) -> list["DuplicateGroup"]:
        """Return the groups of exact and near-duplicates. `threshold`, from 0.5 to 1, is the least similarity."""
        from visword.search.duplicates import find_duplicates

        return self._alias.run(lambda index: find_duplicates(index, threshold))

    def add(
        self,
        images: ImageSource | Iterable[ImageSource],
        *,
        labels: Sequence[Labels] | str | None = None,
        groups: Sequence[str] | str | None = None,
        fields: Sequence[Mapping[str, object]] | Mapping[str, object] | None = None,
        names: Sequence[str] | str | None = None,
    ) -> list[str]:
        """Index images in this process, and return their ids. For directories, see `visword_ingest.ingest`.

        Each option has one item per image, or is one string or mapping for all. The values are manual ones. An image
        that is added again keeps the metadata that is not given, and returns if it was deleted. If an image cannot be
        read, the others are added, then `ImageError` is raised.

        Args:
            images: One or several of: a path, a file's bytes, an array (height, width[, channels]), a Pillow image.
            labels: Each image's labels, as a list or joined by `;`.
            groups: Each image's patient, video or slide.
            fields: Each image's other metadata: text, numbers or dates by name.
            names: Each image's identity. By default a file's path, or a digest of bytes or an array.
        """
        return add_images(self.writer, images, labels=labels, groups=groups, fields=fields, names=names)

    def relabel(
        self,
        images: ImageReferences | None = None,
        labels: Labels | None = None,
        *,
        add_labels: Labels = (),
        remove_labels: Labels = (),
        group: str | None = None,
        fields: Mapping[str, object] | None = None,
        filters: Filters = (),
        frames: FrameSelection | None = None,
    ) -> int:
        """Assign manual values to images, and return their number. An argument of None changes nothing.

        A frame's own value stays above one that is assigned to its file or directory.

        Args:
            images: Ids, records, files or directories. By default all images that match `filters`.
            labels: The new labels, as a list or joined by `;`.
            add_labels: Labels to add to those that each image has when it is written, so concurrent calls both hold.
            remove_labels: Labels to remove from them.
            group: The new group. "" removes it.
            fields: The fields to set. A value of "" or None removes one.
            filters: Conditions that narrow the selection.
            frames: A frame's index, a `range`, or text such as `10..20`, which narrows it too.
        """
        values = normalize_values(labels, group, fields)
        edit = Edit(values, normalize_labels(add_labels), normalize_labels(remove_labels))
        selection = self._select_images(images, filters, frames)
        relabel_images(self._alias, selection, edit)
        return len(selection)

    def delete(
        self, images: ImageReferences | None = None, *, filters: Filters = (), frames: FrameSelection | None = None
    ) -> int:
        """Take images out of the results, and return their number. Ingestion leaves them out; `undo` restores them.

        `images`, `filters` and `frames` are as for `relabel`. No file is deleted.
        """
        selection = self._select_images(images, filters, frames)
        delete_images(self._alias, selection)
        return len(selection)

    def history(
        self, images: ImageReferences | None = None, *, limit: int = defaults.DEFAULT_HISTORY_LENGTH
    ) -> list["ChangeSummary"]:
        """Return the last `limit` changes of manual values and removals, newest first, of `images` or else of all."""
        from visword.indexing.changes import list_changes

        if limit < 1:
            raise InputError(f"limit must be >= 1, got {limit}")
        references = list_references(images)

        def list_selected(index: Index) -> list["ChangeSummary"]:
            ids = select_images(index, references, (), self.name, query=STORED_IMAGES) if references else None
            return list_changes(index, [build_id_filter(ids)] if ids else [], limit)

        return self._alias.run(list_selected)

    def undo(self, change_id: str | None = None) -> "UndoResult":
        """Revert the change `change_id`, by default the latest. Values that have changed again since are left alone."""
        from visword.indexing.changes import undo_change

        return undo_change(self._alias, change_id)

    def erase(
        self,
        images: ImageReferences | None = None,
        *,
        patient: str | None = None,
        filters: Filters = (),
        dry_run: bool = False,
    ) -> int:
        """Destroy what is stored of whole files, including removed images and history. Return the number of images.

        It cannot be undone, and rewrites the collection. Ingestion then leaves the files out. No file is deleted.

        Args:
            images: Ids, records, files or directories.
            patient: A patient's real ID, `ID^^^ISSUER`, or a group.
            filters: Conditions that select images, or narrow `images`.
            dry_run: Whether to only count the images.
        """
        from visword.indexing.erasure import erase_images, select_patient

        references = list_references(images)
        filters = filters if isinstance(filters, str | Mapping) else list(filters)
        if (patient is None) != bool(references or filters):
            raise InputError("erase needs either a patient, or images or filters; give one of them")

        def select_erased(index: Index) -> tuple[Iterable[str], Iterable[str]]:
            if patient is not None:
                return select_patient(index, patient)
            return select_images(index, references, _build_filters(index, filters), self.name, query=STORED_IMAGES), ()

        request = repr(([getattr(image, "id", str(image)) for image in references], patient, filters))
        erased_count = erase_images(self._alias, select_erased, request, dry_run=dry_run)
        if not dry_run:
            self._delete_group_cache()
        return erased_count

    def export(self, path: str | os.PathLike[str], *, filters: Filters = ()) -> int:
        """Write a row per image under `filters` to `path`, as CSV, xlsx or Parquet by its suffix. Return their number.

        When the file is ingested as a manifest, its edited cells become manual values, and nothing else changes.
        """
        from visword.reports.export import export_records

        return self._alias.run(lambda index: export_records(index, _build_filters(index, filters), Path(path)))

    def stream_export(self, *, filters: Filters = ()) -> Iterator[bytes]:
        """Yield the CSV that `export` writes under `filters`, in chunks."""
        from visword.reports.csv_export import stream_csv
        from visword.reports.export import build_export_table

        table = self._alias.run(lambda index: build_export_table(index, _build_filters(index, filters)))
        return stream_csv(table.columns, table.rows)

    def drop(self) -> None:
        """Delete the whole collection. No image file is deleted."""
        self._delete_group_cache()
        self._alias.generations.drop()

    def rebuild(self, recipe: RecipeSource | None = None) -> None:
        """Train a new vocabulary on the stored descriptors, for `recipe` or else the current one.

        A recipe with other extractors needs the files; use `visword_ingest.rebuild` for that.
        """
        self.writer.rebuild(recipe)

    def backup(self, path: str | os.PathLike[str]) -> int:
        """Write the whole collection to `path`, which may replace only its own backup. Return the image count."""
        from visword.indexing.backup import write_backup

        with contextlib.suppress(StorageError):  # a backup matters most when the disk is full
            self._alias.prepare_writes()
        return self._alias.run(lambda index: write_backup(index, Path(path)))

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Create this collection, which must not exist, from the backup at `path`."""
        from visword.indexing.backup import restore_backup

        options = self.writer.options
        restore_backup(self._alias, Path(path), options.shards or 1, options.replicas or 1, self.config.cache)

    def annotate(self, image: Example, top: int | None = None, *, always: bool = False) -> "Annotation":
        """Suggest labels. If the collection's annotator is missing or stale, one is trained and stored first.

        Args:
            image: As for `search`.
            top: Number of labels. By default all that are probable.
            always: Whether to suggest labels even for an image that is unlike all labeled ones.
        """
        from visword.annotation.prediction import predict_labels
        from visword.annotation.training import ensure_annotator

        def run_prediction(index: Index) -> "Annotation":
            entry = self._load_example(index, image)
            return predict_labels(index, ensure_annotator(index), entry, top, detect_novelty=not always)

        return self._alias.run(run_prediction)

    def save_suggestions(self, top: int | None = None) -> int:
        """Store `top` suggestions, as for `annotate`, in unlabeled images' `suggested`. Return how many got any."""
        from visword.annotation.prediction import suggest_for_unlabeled
        from visword.annotation.training import ensure_annotator

        suggestions = self._alias.run(lambda index: suggest_for_unlabeled(index, ensure_annotator(index), top))
        store_suggestions(self._alias, suggestions)
        return sum(map(bool, suggestions.values()))

    def audit(self) -> list["LabelIssue"]:
        """Return the images whose label, modality or body part disagrees with their neighbors', most suspect first."""
        from visword.annotation.audit import find_label_issues

        return self._alias.run(find_label_issues)

    def learn(self, methods: Sequence[str] = ()) -> "LearningReport":
        """Fit a metric, which is kept if it improves precision, and an annotator from `methods` or else from all."""
        from visword.learning.annotator import learn_models

        return learn_models(self._alias, methods)

    def learn_annotator(self, methods: Sequence[str] = ()) -> "AnnotatorReport":
        """Fit only the annotator, from `methods` or else from all, and return its cross-validated scores."""
        from visword.learning.annotator import learn_annotator

        return learn_annotator(self._alias, methods)

    def unlearn(self) -> bool:
        """Undo `learn`, and return whether there was anything to undo."""
        from visword.learning.annotator import delete_models

        return delete_models(self._alias)

    def evaluate(
        self,
        queries: Sequence[Entry] | None = None,
        *,
        rerank: str | None = None,
        depth: int = defaults.DEFAULT_EVALUATION_DEPTH,
        max_queries: int = defaults.DEFAULT_MAX_QUERIES,
        progress: "QueryProgress | None" = None,
    ) -> "Evaluation":
        """Measure retrieval against the labels, excluding each query's group. See also `visword_ingest.evaluate`.

        Args:
            queries: Labeled entries. By default the collection's labeled images.
            rerank: Name of a re-ranker. By default the recipe's.
            depth: Hits per query, at least 100.
            max_queries: More queries than this are sampled evenly from the classes.
            progress: Called with the numbers of finished queries and of all queries.
        """
        from visword.evaluation.retrieval import evaluate_retrieval

        return self._alias.run(
            lambda index: evaluate_retrieval(
                index, queries, rerank=rerank, depth=depth, max_queries=max_queries, progress=progress
            )
        )

    def evaluate_annotation(
        self,
        queries: Sequence[Entry] | None = None,
        *,
        method: str | None = None,
        top: int | None = None,
        codes: "IrmaCodeTable | None" = None,
    ) -> "AnnotationEvaluation":
        """Measure annotation against the labels. See also `visword_ingest.evaluate_annotation`.

        Args:
            queries: Labeled entries. By default the collection is cross-validated by group.
            method: Name of a method to fit. By default the collection's annotator is used.
            top: Labels per image. By default all that are probable.
            codes: The table for IRMA's hierarchical error.
        """
        from visword.evaluation.annotation import evaluate_annotation

        return self._alias.run(lambda index: evaluate_annotation(index, queries, method=method, top=top, codes=codes))

    def _load_example(self, index: Index, image: Example) -> Entry:
        return load_example(index, image, self._pipelines, self.name)

    def _select_images(
        self, images: ImageReferences | None, filters: Filters, frames: FrameSelection | None
    ) -> Selection:
        references, frame_range = list_references(images), None if frames is None else parse_frame_range(frames)

        def select_in(index: Index) -> Selection:
            filter_queries = _build_filters(index, filters)
            if images is None and not filter_queries:
                raise InputError("images and filters are both empty; name images, files or directories, or a filter")
            if images is not None and not references:
                return {}
            return select_images(index, references, filter_queries, self.name, frames=frame_range)

        filters = filters if isinstance(filters, str | Mapping) else list(filters)
        return self._alias.run(select_in)

    def _delete_group_cache(self) -> None:
        if key := self._alias.fetch_group_key():
            GroupHasher(key, self.config.cache).delete_cache()


@contextlib.contextmanager
def create_temporary_collection(
    name_prefix: str,
    recipe: RecipeSource,
    solr: SolrAddress,
    config: RuntimeConfig | None = None,
    *,
    thumbnails: bool = True,
) -> Iterator[Collection]:
    """Yield a collection with a unique name after `name_prefix`, and drop it afterwards.

    `recipe`, `solr`, `config` and `thumbnails` are as for `Collection`.
    """
    name = f"{name_prefix}-{secrets.token_hex(4)}"
    collection = Collection(name, recipe=recipe, solr=solr, thumbnails=thumbnails, config=config)
    try:
        yield collection
    finally:
        if collection.exists():
            collection.drop()


def _open_alias(client: SolrClient, name: str, config: RuntimeConfig) -> Alias:
    def migrate(alias: Alias, source: Index) -> None:
        from visword.indexing.migration import migrate_collection

        migrate_collection(alias, source, config.cache)

    return Alias(client, name, migrate)


def _build_filters(index: Index, filters: Filters, text: str | None = None) -> list[str]:
    filter_queries = index.filter_parser.parse_filters(filters) if filters else []
    return Query(text=text, filters=filter_queries).all_filters
