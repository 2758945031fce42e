"""Typed results of ranked queries."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from visword.features.description import Entry
from visword.metadata.record import Record
from visword.solr import documents, queries
from visword.solr.document_store import DocumentStore
from visword.solr.documents import read_blob
from visword.solr.indexed_fields import get_word_field
from visword.vocabulary.blocks import Block

_STABLE_ORDER = "score desc,id asc"


class Candidate(NamedTuple):
    """An image for re-ranking. `labels` is empty unless it was requested."""

    id: str
    signature: bytes
    labels: Sequence[str]


class CandidateFields(NamedTuple):
    """What to read of candidates. With `cached_signatures` by id, none is read, and other images are left out."""

    with_labels: bool = False
    cached_signatures: Mapping[str, bytes] | None = None


class DuplicateCandidate(NamedTuple):
    """An image for near-duplicate verification."""

    record: Record
    icon: bytes
    signature: bytes


class IndexMatcher:
    """Each method returns at most `count` images that match the filter queries `filters`."""

    def __init__(self, store: DocumentStore) -> None:
        self._store = store

    def match_words(
        self, query: str, count: int, filters: Sequence[str], fields: CandidateFields, *, post_filter: bool
    ) -> list[Candidate]:
        """Return the `fields` of the best matches of the word `query`. With `post_filter`, filter after scoring."""
        filter_parameters = queries.build_post_filter(filters) if post_filter else {"fq": filters}
        return self._find_candidates(f"{{!cache=false}}{query}", fields, rows=count, **filter_parameters)

    def list_candidates(self, count: int, filters: Sequence[str], fields: CandidateFields) -> list[Candidate]:
        """Return the `fields` of the first images in id order."""
        return self._find_candidates(queries.ALL_IMAGES, fields, rows=count, fq=filters, sort="id asc")

    def match_text(self, text: str | None, count: int, filters: Sequence[str]) -> list[tuple[Record, float]]:
        """Return the records and scores of the best matches of `text`, or without it of the first images."""
        query = queries.build_text_query(text) if text else queries.ALL_IMAGES
        found = self._store.find_documents(query, "id,record,score", count, filters, sort=_STABLE_ORDER)
        return [(documents.parse_record(document), document["score"]) for document in found]

    def match_duplicates(
        self, ids: Sequence[str], hash_terms: Sequence[str], count: int, filters: Sequence[str]
    ) -> list[DuplicateCandidate]:
        """Return the images `ids`, then those with most of `hash_terms`."""
        query = queries.build_duplicate_query(ids, hash_terms)
        found = self._store.find_documents(query, "id,record,icon,signature", count, filters, sort=_STABLE_ORDER)
        return [
            DuplicateCandidate(documents.parse_record(hit), read_blob(hit, "icon"), read_blob(hit, "signature"))
            for hit in found
        ]

    def match_icons(self, query: str, count: int, filters: Sequence[str]) -> dict[str, bytes]:
        """Return the icons of the best matches of the word `query`, then of images that share no word, by id."""
        found = self._store.find_documents(
            f"{{!cache=false}}{query} {queries.ALL_IMAGES}^=0", "id,icon", count, filters
        )
        return {hit["id"]: read_blob(hit, "icon") for hit in found}

    def match_word(self, block: Block, word: int, count: int) -> list[Entry]:
        """Return the entries, without icon and thumbnail, in which `word` of `block` is most frequent."""
        query = f"{get_word_field(block)}:{block.prefix}{word}"
        return list(map(documents.parse_entry, self._store.find_documents(query, "id,record,features", count)))

    def _find_candidates(self, query: str, fields: CandidateFields, **parameters: object) -> list[Candidate]:
        cached = fields.cached_signatures
        field_list = "id" + (",label" if fields.with_labels else "") + (",signature" if cached is None else "")
        found = self._store.select(query, fl=field_list, **parameters)["response"]["docs"]
        if cached is None:
            return [Candidate(hit["id"], read_blob(hit, "signature"), hit.get("label", ())) for hit in found]
        return [Candidate(hit["id"], cached[hit["id"]], hit.get("label", ())) for hit in found if hit["id"] in cached]
