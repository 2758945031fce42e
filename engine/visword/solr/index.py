"""One state of one generation of a collection."""

from collections.abc import Sequence

from visword.metadata.groups import GroupHasher
from visword.metadata.settings import Settings
from visword.numerics.arrays import FloatArray
from visword.solr.client import SolrClient
from visword.solr.document_store import DocumentStore
from visword.solr.filters import FilterParser
from visword.solr.matcher import IndexMatcher
from visword.solr.reader import IndexReader
from visword.solr.statistics import IndexStatistics
from visword.solr.writer import IndexWriter
from visword.vocabulary.vocabulary import Vocabulary


class Index:
    """The generation that `settings` names. Its statistics are cached, so `Alias` replaces it after every change.

    Attributes:
        reader: Reads by id, and scans.
        matcher: Ranked queries.
        statistics: Counts and idf.
        writer: Writes.
        hasher: The digests of groups.
        filter_parser: Users' filters.
    """

    def __init__(self, client: SolrClient, settings: Settings, vocabulary: Vocabulary) -> None:
        assert settings.generation
        self.generation = settings.generation
        self.settings = settings
        self.vocabulary = vocabulary
        store = DocumentStore(client, settings.generation)
        self.reader = IndexReader(store)
        self.matcher = IndexMatcher(store)
        self.statistics = IndexStatistics(store, vocabulary.layout)
        self.writer = IndexWriter(store, settings, vocabulary)
        self.hasher = GroupHasher(settings.group_hmac_key)
        self.filter_parser = FilterParser(self.statistics, self.hasher)

    def compute_vectors(self, signatures: Sequence[bytes]) -> FloatArray:
        """Expand `signatures` to (n, layout.length) with the collection's current idf."""
        return self.vocabulary.compute_vectors(signatures, self.statistics.idf)
