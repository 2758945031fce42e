"""Pseudonymous groups: keyed digests of patients' IDs, which are slow enough to resist enumeration."""

import contextlib
import hashlib
import hmac
import logging
import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ISSUER_SEPARATOR = "^^^"  # as in HL7's CX type
# 48 MiB and 0.35 s of a 2 GHz Xeon core, so the 10 million IDs of 7 digits take over a CPU week. Stored groups depend
# on these values.
SCRYPT_COST, SCRYPT_BLOCK_SIZE = 2**15, 12
MIN_UNGUESSABLE_LENGTH = 32  # of a UUID's digits; such an ID needs no key stretching
GROUP_PATTERN = re.compile(r"[0-9a-f]{16}(-[0-9a-f]{8})?")
_DIGEST_BYTES, _ISSUER_DIGITS = 8, 8
_SCRYPT_MAX_MEMORY = 64 << 20
_MAX_THREADS = 8
_MIN_ANNOUNCED_COUNT = 300  # above the images of one write
_PLACEHOLDER_PATTERN = re.compile(
    r"(patient|pat|id)*(anon|anonym[a-z]*|unknown|none|null|na|nn|no|removed|redacted|deidentified|deid|undefined"
    r"|unspecified|notavailable|default|dummy|test|empty|temp|x+|0+|)(patient|pat|id)*"
)

logger = logging.getLogger(__name__)

_stretched_digests: dict[str, str] = {}  # of this process, by keyed digest


class Subject(NamedTuple):
    """The identifiers in a DICOM header or a manifest. They are stored only as digests."""

    patient_id: str = ""
    issuer: str = ""
    study_uid: str = ""

    def __repr__(self) -> str:
        return "Subject(…)"

    @property
    def has_patient_id(self) -> bool:
        """Whether `patient_id` is more than a placeholder, such as `ANONYMOUS`, which many patients share."""
        return not _PLACEHOLDER_PATTERN.fullmatch(re.sub(r"[\W_]", "", self.patient_id.lower()))


def parse_subject(text: str) -> Subject:
    """Parse `text` of the form `ID` or `ID^^^ISSUER`."""
    patient_id, _, issuer = text.partition(ISSUER_SEPARATOR)
    return Subject(patient_id.strip(), issuer.strip())


def remove_issuer(group: str) -> str:
    """Return the part of `group` that depends on the patient's ID alone. Other groups are unchanged."""
    return group.partition("-")[0] if GROUP_PATTERN.fullmatch(group) else group


class GroupHasher:
    """The digests under a collection's `key`. With `cache_directory`, slow digests are kept there between runs."""

    def __init__(self, key: str, cache_directory: Path | None = None) -> None:
        self._key = key
        self._cache_path = cache_directory / "groups" / self.compute_digest("cache") if cache_directory else None

    def compute_digest(self, text: str) -> str:
        """Return the fast keyed digest of `text`, which is safe to store only if `text` cannot be guessed."""
        return hmac.digest(self._key.encode(), os.fsencode(text), "sha256")[:_DIGEST_BYTES].hex()

    def compute_group(self, subject: Subject) -> str:
        """Return the group of `subject`: its patient's, or else its study's, or else ""."""
        if not subject.has_patient_id:
            return self.compute_digest(f"study:{subject.study_uid}") if subject.study_uid else ""
        if len(subject.patient_id) >= MIN_UNGUESSABLE_LENGTH:
            group = self.compute_digest(f"patient:{subject.patient_id}")
        else:
            group = self.compute_migrated_group(subject)
        if issuer := subject.issuer.upper():
            return f"{group}-{self.compute_digest(f'issuer:{group}:{issuer}')[:_ISSUER_DIGITS]}"
        return group

    def compute_migrated_group(self, subject: Subject) -> str:
        """Return the group that format 1 gave `subject`, after migration."""
        return self.stretch_digest(self._compute_format_1_group(subject))

    def list_possible_groups(self, text: str) -> list[str]:
        """Return the groups that the patient's ID or study UID `text` may have. See `parse_subject`."""
        subject = parse_subject(text)
        groups = [self.compute_group(subject), self.compute_group(Subject(study_uid=subject.patient_id))]
        if subject.has_patient_id and not subject.issuer:
            groups.append(self.compute_migrated_group(subject))
        return list(filter(None, groups))

    def stretch_digest(self, digest: str) -> str:
        """Return the scrypt digest of `digest`, a result of `compute_digest`."""
        if digest not in _stretched_digests:
            _stretched_digests[digest] = hashlib.scrypt(
                digest.encode(),
                salt=self._key.encode(),
                n=SCRYPT_COST,
                r=SCRYPT_BLOCK_SIZE,
                p=1,
                maxmem=_SCRYPT_MAX_MEMORY,
                dklen=_DIGEST_BYTES,
            ).hex()
        return _stretched_digests[digest]

    def preload_groups(self, subjects: Iterable[Subject]) -> None:
        """Compute the groups of `subjects` in parallel, so that `compute_group` returns at once."""
        self.preload_digests(
            self._compute_format_1_group(subject)
            for subject in set(subjects)
            if subject.has_patient_id and len(subject.patient_id) < MIN_UNGUESSABLE_LENGTH
        )

    def preload_digests(self, digests: Iterable[str]) -> None:
        """Stretch `digests` in parallel, or read the results from the cache."""
        if not (missing := set(digests) - _stretched_digests.keys()):
            return
        with contextlib.ExitStack() as stack:
            cache = None
            if self._cache_path:
                with contextlib.suppress(OSError):  # the cache is optional
                    self._cache_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    cache = stack.enter_context(self._cache_path.open("a+", buffering=1))
                    cache.seek(0)
                    _stretched_digests.update(re.findall(r"([0-9a-f]{16}) ([0-9a-f]{16})\n", cache.read()))
            executor = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))
            stack.callback(executor.shutdown, cancel_futures=True)
            if len(pending := list(missing - _stretched_digests.keys())) >= _MIN_ANNOUNCED_COUNT:
                logger.info("Hashing %d patients' IDs, which is slow by design", len(pending))
            for digest, stretched in zip(pending, executor.map(self.stretch_digest, pending), strict=True):
                if cache:
                    cache.write(f"{digest} {stretched}\n")

    def delete_cache(self) -> None:
        """Delete this key's file in the cache directory."""
        if self._cache_path:
            self._cache_path.unlink(missing_ok=True)

    def _compute_format_1_group(self, subject: Subject) -> str:
        return self.compute_digest(f"dicom:{subject.patient_id or subject.study_uid}")
