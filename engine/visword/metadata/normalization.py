"""Normalization and validation of labels, groups, field names and field values."""

import datetime
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable

from visword.errors import InputError

FieldValue = str | int | float
Labels = Iterable[str] | str  # a string may hold several, joined by ";"

BUILT_IN_FIELDS = ("label", "suggested", "group", "path")
MAX_LABELS_PER_IMAGE = 1000
MAX_LABEL_LENGTH = 1000
MAX_FIELD_NAME_LENGTH = 200
MAX_VALUE_LENGTH = 100_000
_MISSING_MARKERS = frozenset({"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "-", "--", "–", "—"})
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_JOINERS = "\u200c\u200d"  # not printable, but part of the spelling of Persian, Indic scripts and emoji


def escape_surrogates(text: str) -> str:
    """Escape the surrogates in `text`, which stand for a file name's non-UTF-8 bytes and cannot be encoded."""
    return text.encode(errors="backslashreplace").decode()


def escape_unprintable(text: str) -> str:
    """Escape the control characters and surrogates in `text`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in _JOINERS else ascii(char)[1:-1] for char in text)


def escape_formula(text: str) -> str:
    """Put an apostrophe before `text` if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula` on `text`."""
    return text[1:] if text.startswith("'") and text[1:].lstrip().startswith(_FORMULA_PREFIXES) else text


def is_missing_marker(text: str) -> bool:
    """Return whether the cell `text` is blank, or stands for a missing value, as `NA` does."""
    return text.lower() in _MISSING_MARKERS


def normalize_text(text: str) -> str:
    """Return the form in which `text` is compared: NFC, case-folded, with single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def normalize_field_name(name: str) -> str:
    """Return `name` in snake case: `Exam Date` becomes `exam_date`."""
    normalized = re.sub(r"\W+", "_", normalize_text(name)).strip("_")
    if not normalized or len(normalized) > MAX_FIELD_NAME_LENGTH:
        raise InputError(f'invalid field name "{name[:50]}"; use 1 to {MAX_FIELD_NAME_LENGTH} letters and digits')
    return normalized


def normalize_labels(labels: Labels) -> list[str]:
    """Return `labels` as a list, without empty labels and duplicates."""
    if isinstance(labels, str):
        labels = labels.split(";")
    unique: dict[str, str] = {}
    for label in labels if isinstance(labels, Iterable) else [labels]:  # a class number is one label
        if normalized := normalize_name("label", label):
            unique.setdefault(normalize_text(normalized), normalized)
    if len(unique) > MAX_LABELS_PER_IMAGE:
        raise InputError(f"{len(unique)} labels on one image exceed the limit of {MAX_LABELS_PER_IMAGE}")
    return list(unique.values())


def normalize_name(kind: str, value: object) -> str:
    """Return `value` as one printable line. `kind`, "label" or "group", is for the error message."""
    text = escape_unprintable(" ".join(unicodedata.normalize("NFC", str(value)).split()))
    if len(text) > MAX_LABEL_LENGTH:
        raise InputError(f'the {kind} "{text[:30]}…" exceeds the limit of {MAX_LABEL_LENGTH} characters')
    return text


def normalize_value(name: str, value: object) -> FieldValue:
    """Return `value` of the field `name` as a number or a string. Dates become ISO 8601; None and NaN become ""."""
    if normalize_field_name(name) in BUILT_IN_FIELDS:
        raise InputError(f'the field name "{name}" is reserved for a built-in field; rename it')
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if not math.isfinite(number):
            return ""
        return int(number) if value == int(number) else number
    text = "" if value is None else escape_surrogates(str(value).strip())
    if len(text) > MAX_VALUE_LENGTH:
        raise InputError(f'the value of "{name}" exceeds the limit of {MAX_VALUE_LENGTH:,} characters')
    return text


def parse_iso_datetime(value: FieldValue) -> datetime.datetime | None:
    """Return `value` as a naive UTC datetime, or None if it is not an ISO 8601 date."""
    if not (isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d($|[T ])", value)):
        return None
    try:
        parsed = datetime.datetime.fromisoformat(value)
        return parsed.astimezone(datetime.UTC).replace(tzinfo=None) if parsed.tzinfo else parsed
    except (ValueError, OverflowError):
        return None
