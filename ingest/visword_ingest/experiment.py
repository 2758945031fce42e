"""Experiments that compare recipes, re-rankers, vocabulary sizes and annotation methods."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from more_itertools import always_iterable

from visword.collection import Collection, create_temporary_collection
from visword.errors import InputError
from visword.evaluation.annotation_results import AnnotationEvaluation
from visword.evaluation.retrieval import QueryProgress
from visword.evaluation.retrieval_results import Evaluation
from visword.indexing.creation import load_valid_recipe
from visword.metadata.irma import read_code_table
from visword.metadata.presets import DEFAULT_RECIPE
from visword.metadata.recipe import Recipe, RecipeSource
from visword.ranking.rerankers.registry import get_reranker
from visword.runtime.config import RuntimeConfig
from visword.runtime.defaults import DEFAULT_EVALUATION_DEPTH, DEFAULT_MAX_QUERIES
from visword.solr.client import SolrAddress
from visword_ingest.job import ingest
from visword_ingest.queries import load_query_entries
from visword_ingest.sources import Sources

PathLike = str | os.PathLike[str]

_COLLECTION_PREFIX = "evaluation"
_MAX_NOTED_ROWS = 10

logger = logging.getLogger(__name__)


def evaluate(
    subject: Collection | Sources,
    *,
    recipe: Sequence[RecipeSource] | RecipeSource = (),
    manifest: PathLike | None = None,
    queries: PathLike | None = None,
    rerank: Sequence[str] | str = (),
    sweep: Sequence[int] = (),
    solr: SolrAddress = None,
    depth: int = DEFAULT_EVALUATION_DEPTH,
    max_queries: int = DEFAULT_MAX_QUERIES,
    progress: QueryProgress | None = None,
    config: RuntimeConfig | None = None,
) -> list[Evaluation]:
    """Return one retrieval evaluation per recipe, vocabulary size and re-ranker. Temporary collections are dropped.

    Args:
        subject: A collection, which is not changed, or directories to index.
        recipe: With directories, one or several recipes. By default `deep`.
        manifest: With directories, their labels and groups.
        queries: A directory or manifest of other labeled images. By default the indexed ones are the queries.
        rerank: One or several re-rankers. By default the recipe's.
        sweep: Codebook sizes. By default the recipe's.
        solr: With directories, as for `Collection`.
        depth: Hits per query, at least 100.
        max_queries: More queries than this are sampled evenly from the classes.
        progress: Called with the numbers of finished queries and of all queries.
        config: With directories, as for `Collection`.
    """
    recipes = [load_valid_recipe(source) for source in always_iterable(recipe, base_type=(str, Recipe))]
    reranker_names: list[str | None] = list(always_iterable(rerank)) or [None]
    for name in filter(None, reranker_names):
        get_reranker(name)

    def evaluate_variants(collection: Collection) -> list[Evaluation]:
        entries = load_query_entries(collection, queries) if queries else None

        def evaluate_rerankers(variant: Collection) -> list[Evaluation]:
            return [
                variant.evaluate(entries, rerank=name, depth=depth, max_queries=max_queries, progress=progress)
                for name in reranker_names
            ]

        return _sweep_codebook_sizes(collection, sweep, evaluate_rerankers) if sweep else evaluate_rerankers(collection)

    if isinstance(subject, Collection):
        if recipes or manifest:
            raise InputError("recipe and manifest apply to directories to index; a collection is evaluated as it is")
        return evaluate_variants(subject)
    evaluations = []
    for candidate in recipes or [load_valid_recipe(DEFAULT_RECIPE)]:
        logger.info("Indexing with %s", candidate.name)
        with create_temporary_collection(_COLLECTION_PREFIX, candidate, solr, config) as collection:
            images_per_second, notes = _index_sources(collection, subject, manifest)
            for evaluation in evaluate_variants(collection):
                evaluation.images_per_second = images_per_second
                evaluation.notes += notes
                evaluations.append(evaluation)
    if len({evaluation.name for evaluation in evaluations}) < len(evaluations):
        for number, evaluation in enumerate(evaluations, 1):
            evaluation.name = f"{number}-{evaluation.name}"
    return evaluations


def evaluate_annotation(
    collection: Collection,
    *,
    queries: PathLike | None = None,
    methods: Sequence[str] = (),
    top: int | None = None,
    codes: PathLike | None = None,
) -> list[AnnotationEvaluation]:
    """Return one annotation evaluation per method.

    Args:
        collection: The labeled collection.
        queries: A directory or manifest of other labeled images. By default the collection is cross-validated by group.
        methods: Names of methods to fit. By default the collection's own annotator is evaluated.
        top: Labels per image. By default all that are probable.
        codes: A file of valid IRMA codes, for the hierarchical error.
    """
    code_table = read_code_table(Path(codes)) if codes else None
    entries = load_query_entries(collection, queries) if queries else None
    names: Sequence[str | None] = methods or [None]
    return [collection.evaluate_annotation(entries, method=name, top=top, codes=code_table) for name in names]


def _index_sources(collection: Collection, sources: Sources, manifest: PathLike | None) -> tuple[float, list[str]]:
    """Return the ingestion rate in images per second, and notes on what was not indexed."""
    start = time.perf_counter()
    report = ingest(collection, sources, manifest=manifest)
    rate = report.added / (time.perf_counter() - start)
    if not report.added:
        raise InputError(f"no image could be read; {report.failed[0].path}: {report.failed[0].reason}")
    notes = [f"{path} was refused: {reason}" for path, reason in report.failed]
    unmatched_rows = report.rows_without_file[:_MAX_NOTED_ROWS]
    return rate, notes + [f"line {line} of the manifest ({path}): {reason}" for line, path, reason in unmatched_rows]


def _sweep_codebook_sizes(
    collection: Collection, sizes: Sequence[int], evaluate_variant: Callable[[Collection], list[Evaluation]]
) -> list[Evaluation]:
    recipes = [collection.get_settings().recipe.with_codebook_size(size) for size in sizes]
    evaluations = []
    for size, recipe in zip(sizes, recipes, strict=True):
        with create_temporary_collection(_COLLECTION_PREFIX, recipe, collection.client, collection.config) as variant:
            variant.writer.copy_images(collection.writer)
            for evaluation in evaluate_variant(variant):
                evaluation.name, evaluation.words = f"{evaluation.name}@{size}", size
                evaluations.append(evaluation)
    return evaluations
