"""Builders of Solr queries, which other packages pass on as opaque strings. Users' text enters only by `quote_text`."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from visword.errors import InputError
from visword.metadata.normalization import escape_surrogates, escape_unprintable
from visword.solr.indexed_fields import format_pair, get_word_field
from visword.vocabulary.blocks import Block

ALL_IMAGES = "kind:image"  # those in the results
REMOVED_IMAGES = "kind:removed"
STORED_IMAGES = "kind:(image removed)"
WITHHELD_IMAGES = "kind:withheld"
EXPORT_EDITED_IMAGES = "kind:edited"
ANCHORS = "kind:file"
TILES = "kind:tile"
HAS_SUBJECT = "subjects:*"
LABELED = "has:label"
UNLABELED = f"-{LABELED}"
IDS_PER_FILTER = 10_000
MAX_QUERY_TERMS = 1000  # Solr accepts 1,024 clauses
MAX_TEXT_WORDS = 100
MAX_TEXT_LENGTH = 10_000
_MAX_BOOST = 1000


def quote_text(text: str) -> str:
    """Return `text` as a quoted phrase."""
    return '"' + escape_surrogates(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def build_word_query(boosts: Mapping[str, float]) -> str:
    """Return a query that scores Σ boost × term frequency over the strongest terms of `boosts`."""
    strongest = dict(sorted(boosts.items(), key=lambda item: -item[1])[:MAX_QUERY_TERMS])
    return _build_boosted_query("words", strongest, "^")


def build_word_presence_query(block: Block, boosts: Mapping[str, float]) -> str:
    """Return a query that scores the sum of the `boosts` of the terms present, in the field of `block`."""
    return _build_boosted_query(get_word_field(block), boosts, "^=")


def _build_boosted_query(field: str, boosts: Mapping[str, float], operator: str) -> str:
    if not boosts:
        return "-*:*"
    scale = _MAX_BOOST / max(boosts.values())
    # Fixed-point notation, because Solr reads the boost 1e-05 as 1.
    return f"{field}:({' '.join(f'{term}{operator}{boost * scale:.2f}' for term, boost in boosts.items())})"


def build_duplicate_query(ids: Iterable[str], hash_terms: Iterable[str]) -> str:
    """Return a query that ranks the images `ids` first, then images by how many `hash_terms` they have."""
    return f"{{!cache=false}}id:({' '.join(ids)})^={_MAX_BOOST} copy_words:({' '.join(hash_terms)})"


def build_text_query(text: str) -> str:
    """Return a query for images with all words of `text` in their labels, fields or file name."""
    words = [word for word in unicodedata.normalize("NFC", text).split() if any(map(str.isalnum, word))]
    if not 1 <= len(words) <= MAX_TEXT_WORDS or len(text) > MAX_TEXT_LENGTH:
        raise InputError(
            f"text must have 1 to {MAX_TEXT_WORDS} words and at most {MAX_TEXT_LENGTH:,} characters, "
            f"got {len(words)} words and {len(text):,} characters"
        )
    return " ".join(f"+text:{quote_text(word)}" for word in words)


def build_id_filter(ids: Iterable[str]) -> str:
    """Return a filter for the documents `ids`, of any number."""
    return _build_terms_filter("id", ids)


def build_file_filter(file_ids: Iterable[str]) -> str:
    """Return a filter for all frames of the files `file_ids`, of any number."""
    return _build_terms_filter("file", file_ids)


def _build_terms_filter(field: str, terms: Iterable[str]) -> str:
    return f"{{!terms f={field} separator='\n' cache=false}}" + "\n".join(terms)  # no term has a line break


def build_digest_filter(digests: Iterable[str]) -> str:
    """Return a filter for the anchors of the files with the content `digests`."""
    return _build_terms_filter("digest", digests)


def build_subject_filter(groups: Iterable[str]) -> str:
    """Return a filter for the images to which a header or a manifest gives one of the hashed `groups`."""
    return _build_terms_filter("subjects", groups)


def build_location_filter(paths: Iterable[str]) -> str:
    """Return a filter for all frames at exactly `paths`, of any number."""
    return _build_terms_filter("location", map(escape_unprintable, paths))


def build_path_filter(paths: Iterable[str]) -> str:
    """Return a filter for the files at or below `paths`. A path that ends in `*` is a prefix of any kind."""
    clauses = []
    for path in dict.fromkeys(paths):
        prefix = escape_unprintable(path[:-1] if path.endswith("*") else os.path.join(path, ""))
        clauses += [quote_text(escape_unprintable(path)), re.sub(r"(\W)", r"\\\1", prefix) + "*"]
    return " OR ".join(f"location:{clause}" for clause in clauses)


def build_frame_filter(frames: range) -> str:
    """Return a filter for the frame indices `frames`. A still image is frame 0."""
    query = f"number_frame:[{frames.start} TO {'*' if frames.stop == sys.maxsize else frames.stop - 1}]"
    return query if frames.start else f"{query} OR (*:* -number_frame:*)"


def build_change_filter(change_id: str, *, is_revertible: bool = False) -> str:
    """Return a filter for the images that the change `change_id` touched, or those where it `is_revertible`."""
    return f"{{!prefix f={'revertible' if is_revertible else 'changes'} cache=false}}{change_id} "


def build_negation(query: str) -> str:
    """Return a filter for the documents that the filter `query` does not match."""
    return f"{{!bool cache=false filter=*:* must_not={quote_text(query)}}}"


def build_pair_filter(name: str, value: str) -> str:
    """Return a filter for the images that have `value` in the field `name`, in any letter case."""
    return f"pairs:{quote_text(format_pair(name, value))}"


def build_has_field_filter(name: str) -> str:
    """Return a filter for the images that have a value in the field `name`."""
    return f"has:{quote_text(name)}"


def build_exclusion_filters(ids: Sequence[str], groups: Iterable[str | None]) -> list[str]:
    """Return filters that exclude the images `ids` and the `groups` that are not None."""
    return [
        build_negation(_build_terms_filter(field, terms))
        for field, terms in (("id", ids), ("group", [group for group in groups if group]))
        if terms
    ]


def build_post_filter(filters: Sequence[str]) -> dict[str, object]:
    """Return the request parameters that apply `filters` to a query's matches, as a post filter.

    With an ordinary filter, Lucene scores a many-term query one document at a time, which takes four times as long.
    """
    return {
        "fq": "{!frange cache=false cost=200 l=1}exists(query($conjunction))",
        "conjunction": "{!bool filter=$filters}",
        "filters": filters,
    }
