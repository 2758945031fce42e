"""Finding the rows of a manifest for each file: by its path, its directories, its patient, or its former path."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from more_itertools import map_reduce

from visword.errors import InputError
from visword.images.formats import SUPPORTED_SUFFIXES
from visword.metadata.groups import GroupHasher, parse_subject, remove_issuer
from visword.metadata.provenance import Scope
from visword_ingest.manifest.file_rows import FileRows, ScopedRow, compute_row_key, merge_rows
from visword_ingest.manifest.matching import UnmatchedRow, match_rows, split_path
from visword_ingest.manifest.parsing import Manifest, Row
from visword_ingest.sources import Listing


class RowIndex:
    """The rows of `manifest` for the files of `listing`, with patients' groups from `hasher`.

    `stored_paths` are as for `match_rows`.
    """

    def __init__(
        self, manifest: Manifest, listing: Listing, hasher: GroupHasher, stored_paths: Container[str] = ()
    ) -> None:
        self.manifest = manifest
        self._matches = matches = match_rows(manifest, listing, stored_paths)
        self._used_lines: set[int] = set()
        self._groups_by_patient: dict[str, set[str]] = defaultdict(set)
        self._directory_rows: dict[str, list[ScopedRow]] = {}
        self._files = {path: merge_rows(manifest, rows) for path, rows in matches.files.items()}
        self._directories = {path: merge_rows(manifest, rows) for path, rows in matches.directories.items()}
        self._missing = self._index_by_key(matches.missing)
        self._names_stored_file = False
        self._pathless = [row for row in manifest.rows if not row.path]
        # A patient's ID may also stand in the path column.
        self._patient_rows = [row for row in self._pathless if row.patient] + [
            row._replace(patient=parse_subject(row.path)) for row in matches.missing if _may_be_patient_id(row)
        ]
        hasher.preload_groups(row.patient for row in (*manifest.rows, *self._patient_rows) if row.patient)
        self._patients: dict[str, list[Row]] = defaultdict(list)
        for row in self._patient_rows:
            if row.patient and (group := hasher.compute_group(row.patient)):
                self._patients[group].append(row)

    @property
    def has_patient_rows(self) -> bool:
        """Whether `find_rows` needs a file's group."""
        return bool(self._patients)

    def find_rows(self, path: str, group: str, row_keys: Iterable[str]) -> FileRows:
        """Return the rows for the source file at `path`, whose header gives `group`.

        `row_keys` are those of its earlier rows, which it keeps while their paths name no file.
        """
        directory_rows = self._find_directory_rows(os.path.dirname(path)) if self._directories else []
        file_rows = [(Scope.FILE, row) for row in self._files.get(path, ())]
        former_rows = [scoped for key in row_keys for scoped in self._missing.get(key, ())] if self._missing else []
        if former_rows := [(scope, row) for scope, row in former_rows if scope == Scope.DIRECTORY or not file_rows]:
            self._used_lines.update(row.line for _, row in former_rows)
        rows = [*self._find_patient_rows(group), *former_rows, *directory_rows, *file_rows]
        return FileRows(self.manifest.source, rows)

    def find_unlisted_rows(self, group: str, row_keys: Sequence[str]) -> FileRows:
        """Return the rows for a stored file outside the sources, if its patient has some, or its row names no file.

        `group` and `row_keys` are as for `find_rows`.
        """
        rows = self._find_patient_rows(group)
        if rows or any(key in self._missing for key in row_keys):
            self._names_stored_file = True
            rows += [scoped for key in row_keys for scoped in self._all_rows.get(key, ())]
        return FileRows(self.manifest.source, rows)

    def has_any_match(self) -> bool:
        """Return whether some row names a file, a directory or a patient that was looked up."""
        return bool(self._files or self._directories or self._used_lines or self._names_stored_file)

    def list_unmatched_rows(self) -> list[UnmatchedRow]:
        """Return the rows that no call of `find_rows` could use."""
        reasons = [
            *((row, "no such file") for row in self._matches.missing),
            *((row, "it is not among the images of the sources") for row in self._matches.outside),
            *(
                (row, "no DICOM file has this patient's ID" if row.patient else "the row has no path")
                for row in self._pathless
            ),
        ]
        return [UnmatchedRow(row.line, row.path, reason) for row, reason in reasons if row.line not in self._used_lines]

    @functools.cached_property
    def _all_rows(self) -> dict[str, list[ScopedRow]]:
        return self._index_by_key(row for row in self.manifest.rows if row.path)

    def _index_by_key(self, rows: Iterable[Row]) -> dict[str, list[ScopedRow]]:
        """Return `rows` under the keys of both scopes, since it is not known whether a path was a directory."""
        by_key: dict[str, list[ScopedRow]] = defaultdict(list)
        for same_path in map_reduce(rows, lambda row: split_path(row.path)).values():
            for row, scope in itertools.product(merge_rows(self.manifest, same_path), (Scope.FILE, Scope.DIRECTORY)):
                by_key[compute_row_key(scope, row)].append((scope, row))
        return by_key

    def _find_directory_rows(self, directory: str) -> list[ScopedRow]:
        if directory not in self._directory_rows:
            parent = os.path.dirname(directory)
            outer_rows = self._find_directory_rows(parent) if parent != directory else []
            own_rows = [(Scope.DIRECTORY, row) for row in self._directories.get(directory, ())]
            self._directory_rows[directory] = outer_rows + own_rows
        return list(self._directory_rows[directory])

    def _find_patient_rows(self, group: str) -> list[ScopedRow]:
        if not (group and self._patients):
            return []
        patient = remove_issuer(group)
        if group != patient and group not in self._patients and (rows := self._patients.get(patient)):
            self._groups_by_patient[patient].add(group)
            if len(self._groups_by_patient[patient]) > 1:
                raise InputError(
                    f"{self.manifest.path}, line {rows[0].line}: patients of several issuers have this ID; "
                    'add a column "issuer" with the header\'s IssuerOfPatientID'
                )
        rows = self._patients.get(group) or self._patients.get(patient) or []
        self._used_lines.update(row.line for row in rows)
        return [(Scope.PATIENT, row) for row in merge_rows(self.manifest, rows)]


def _may_be_patient_id(row: Row) -> bool:
    has_suffix = os.path.splitext(row.path)[1].lower() in SUPPORTED_SUFFIXES
    return len(split_path(row.path)) == 1 and not has_suffix and not row.patient
