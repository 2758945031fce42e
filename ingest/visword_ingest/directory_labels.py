"""Labels from directory names, without the names of data splits, patients, studies and series."""

import functools
import os
import re
from collections import defaultdict

from visword.images.content import SourceFile
from visword.images.decoding import read_header
from visword.images.formats import SUPPORTED_SUFFIXES
from visword.images.pixels import Header
from visword.metadata.normalization import MAX_LABEL_LENGTH, normalize_labels
from visword_ingest.sources import Listing

_SPLIT_PATTERN = re.compile(
    r"((seg)?(train(ing)?|test(ing)?|val|valid|validation|dev|eval|evaluation|holdout)(set|data|split|images)?\d*"
    r"|(fold|split)\d+)"
)
_CONTAINER_PATTERN = re.compile(r"images?|imgs?")
# The levels of a DICOM tree, and the names that exporters give their directories. An abbreviation needs a number,
# because PA, PE and SE are also class names, as is "cases".
_LEVEL_PATTERNS = (
    re.compile(r"(patient|subject)[a-z]?(\d.*)?|case[a-rt-z]|(pat|pt|pa|p|case|subj|sub)[a-z]?\d.*"),
    re.compile(r"(study|exam|visit|session)[a-z]?(\d.*)?|(stu|std|st|ses)[a-z]?\d.*"),
    re.compile(r"(series|scan)[a-z]?(\d.*)?|(ser|se|sr)[a-z]?\d.*"),
)
_MIN_TOKEN_LENGTH = 3


class DirectoryLabeler:
    """The labels of the files of `listing`. One header is read per directory and file type."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._labels: dict[tuple[str, str, str], list[str]] = {}

    def get_labels(self, file: SourceFile) -> list[str]:
        """Return the label of `file` from its subdirectory, if it has one."""
        if not file.subdirectory:
            return []
        suffix = os.path.splitext(file.path)[1].lower()
        key = (os.path.dirname(file.path), file.subdirectory, suffix if suffix in SUPPORTED_SUFFIXES else "")
        if key not in self._labels:
            self._labels[key] = self.convert_subdirectory(file.subdirectory, read_header(file.path))
        return self._labels[key]

    def convert_subdirectory(self, subdirectory: str, header: Header | None) -> list[str]:
        """Return the label, if any, in `subdirectory`, which holds a file with the DICOM `header` or without one."""
        names = subdirectory.split("/")
        splits = [index for index, name in enumerate(names[:-1]) if _SPLIT_PATTERN.fullmatch(_fold_name(name))]
        start = splits[-1] + 1 if splits else 0
        end = len(names) - self._is_split(subdirectory)
        names = [name for name in names[start:end] if not _CONTAINER_PATTERN.fullmatch(name.lower())]
        if header:
            names = names[: _find_patient_level(names, header)]
        return normalize_labels(["/".join(names)[:MAX_LABEL_LENGTH]])

    def _is_split(self, subdirectory: str) -> bool:
        """Return whether the innermost directory of `subdirectory` is a split. Beside `bus`, `train` is a class."""
        parent, _, name = subdirectory.rpartition("/")
        if not _SPLIT_PATTERN.fullmatch(_fold_name(name)):
            return False
        siblings = self._children.get(parent, set()) - {name}
        return not siblings or any(_SPLIT_PATTERN.fullmatch(_fold_name(sibling)) for sibling in siblings)

    @functools.cached_property
    def _children(self) -> dict[str, set[str]]:
        children = defaultdict(set)
        for subdirectory in {file.subdirectory for file in self._listing.files.values()}:
            while subdirectory:
                subdirectory, _, name = subdirectory.rpartition("/")
                children[subdirectory].add(name)
        return children


def _find_patient_level(names: list[str], header: Header) -> int:
    """Return the index in `names` of the directory of the patient with `header`, or `len(names)` if there is none."""
    patient_id = _fold_name(header.subject.patient_id)
    name_tokens = {token for token in _split_words(header.patient_name) if len(token) >= _MIN_TOKEN_LENGTH}
    usual_level = len(names) - len(_LEVEL_PATTERNS) if len(names) >= len(_LEVEL_PATTERNS) else len(names)
    for index, name in enumerate(names):
        folded = _fold_name(name)
        has_id = folded == patient_id or (len(patient_id) >= _MIN_TOKEN_LENGTH and patient_id in folded)
        if has_id or name_tokens.intersection(_split_words(name)):
            return index
        for level, pattern in enumerate(_LEVEL_PATTERNS):
            if pattern.fullmatch(folded):
                return max(0, index - level)
        if re.search(r"\d{3}|\d+[.-]\d+[.-]\d+", name) or folded == "dicom":  # an ID, a UID or a date
            return min(index, usual_level)
    return usual_level


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _fold_name(name: str) -> str:
    return "".join(_split_words(name))
