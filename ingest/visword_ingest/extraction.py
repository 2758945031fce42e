"""Extraction of a job's new and changed files. A file's fingerprint is written last, and marks it complete."""

import contextlib
import os
import random
from collections.abc import Callable
from dataclasses import dataclass

from visword.features.description import Entry
from visword.images.content import SKIP_SIMILAR_FLAG
from visword.images.formats import VIDEO_SUFFIXES
from visword.indexing.file_updates import FileUpdate
from visword.indexing.frame_writing import Completion, ExtractedFrame
from visword.indexing.updates import Updater
from visword.indexing.writer import CollectionWriter
from visword.vocabulary.training import TRAINING_SAMPLE_SIZE
from visword_ingest.plan import Plan
from visword_ingest.sources import Failure
from visword_ingest.workers.pool import WorkerPool
from visword_ingest.workers.worker import Task, TaskCompletion
from visword_ingest.writer import BatchWriter

IngestProgress = Callable[[int, int, int], None]  # finished files, all files, images so far

MIN_FILES_PER_WORKER = 4  # with fewer, each multi-frame file is divided among the workers
MIN_DIVIDED_BYTES = 16 << 20  # of a file that is not named like a video


@dataclass
class _FileProgress:
    """A file whose entries are arriving."""

    completed_task_count: int = 0
    frame_count: int = 0
    still: Entry | None = None
    error: str | None = None
    is_skipped: bool = False
    damage: str | None = None


class Extraction:
    """Extracts the files of `plan` that need it, and writes their entries through `writer` and `updater`.

    Attributes:
        frame_counts: One more than the last index in each completed multi-frame file, by path.
    """

    def __init__(self, writer: CollectionWriter, updater: Updater, plan: Plan) -> None:
        self.frame_counts: dict[str, int] = {}
        self._plan = plan
        self._updates = {update.file.path: update for update in plan.updates if update.needs_extraction}
        writer.pipelines.get_verified_pipeline(plan.settings)  # downloads and checks the model once, not per worker
        self._batches = BatchWriter(writer, updater, plan.settings, len(self._updates))
        self._files: dict[str, _FileProgress] = {}

    def run(self, pool: WorkerPool, progress: IngestProgress) -> None:
        """Extract with the workers of `pool`, calling `progress`."""
        file_count = image_count = 0
        progress(0, len(self._updates), 0)
        with (
            contextlib.closing(self._batches),
            contextlib.closing(pool.extract_entries(self._create_tasks(pool), self._plan.settings.recipe)) as results,
        ):
            for result in results:
                if isinstance(result, Entry):
                    self._add_entry(result)
                    image_count += 1
                elif self._complete_task(result):
                    file_count += 1
                progress(file_count, len(self._updates), image_count)

    def _create_tasks(self, pool: WorkerPool) -> list[Task]:
        """Put a random sample first, since it trains the vocabulary. The rest stay in order, which suits disks."""
        plan, paths = self._plan, list(self._updates)
        sample = set(random.Random(0).sample(range(len(paths)), min(TRAINING_SAMPLE_SIZE, len(paths))))
        order = random.Random(0).sample(sorted(sample), len(sample)) + [
            row for row in range(len(paths)) if row not in sample
        ]
        # An erased video that was saved again is recognized by its first frame, which must then arrive first.
        may_divide = len(paths) < MIN_FILES_PER_WORKER * pool.worker_count and not plan.has_erased_files
        tasks = []
        for path in (paths[row] for row in order):
            is_long = (
                os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES
                or self._updates[path].file.size >= MIN_DIVIDED_BYTES
            )
            count = pool.worker_count if may_divide and is_long else 1
            required_frames = (
                self._list_required_frames(self._updates[path]) if plan.options.skip_similar else frozenset()
            )
            tasks += [Task(path, plan.options.skip_similar, index, count, required_frames) for index in range(count)]
        return tasks

    def _list_required_frames(self, update: FileUpdate) -> frozenset[int]:
        """Return the frames that are stored already, and the first frame that each row names."""
        file_rows = self._plan.file_rows.get(update.file.path)
        named_frames = (row.frames.start for _, row in (file_rows.rows if file_rows else ()) if row.frames)
        return frozenset([*named_frames, *(update.frame_match.ids if update.frame_match else ())])

    def _get_progress(self, path: str) -> _FileProgress:
        return self._files.get(path) or self._files.setdefault(path, _FileProgress())

    def _add_entry(self, entry: Entry) -> None:
        record = entry.record
        update, file = self._updates[record.path], self._get_progress(record.path)
        update.digest = update.digest or entry.provenance.digest
        if entry.provenance.digest != update.digest:
            file.error = "it changed during the job; run it again"
        elif record.frame is None:
            file.still = entry
        else:
            file.frame_count = max(file.frame_count, record.frame + 1)
            self._add_frame(update, entry)

    def _add_frame(self, update: FileUpdate, entry: Entry) -> None:
        entry.record.id = update.allocate_image_id(entry.record.frame)
        update.image_ids.append(entry.record.id)
        self._batches.add_frame(ExtractedFrame(update, entry))

    def _complete_task(self, completion: TaskCompletion) -> bool:
        """Return whether this was its file's last task."""
        task = completion.task
        file = self._get_progress(task.path)
        file.completed_task_count += 1
        file.error, file.damage = file.error or completion.error, file.damage or completion.damage
        file.is_skipped |= completion.is_skipped
        if file.completed_task_count < task.partition_count:
            return False
        self._complete_file(self._updates[task.path], self._files.pop(task.path))
        return True

    def _complete_file(self, update: FileUpdate, file: _FileProgress) -> None:
        if file.damage:
            self._plan.report.damaged.append(Failure(update.file.path, file.damage))
        if file.is_skipped:
            self._plan.report.skipped_files.append(Failure(update.file.path, str(file.error)))
            return
        if file.error or not (file.still or file.frame_count):
            partial_note = f" ({len(update.image_ids)} frames before that were indexed)" if update.image_ids else ""
            self._plan.report.failed.append(Failure(update.file.path, (file.error or "it has no image") + partial_note))
            return
        if file.still:
            self._add_frame(update, file.still)
        if file.frame_count or update.stored:
            self.frame_counts[update.file.path] = file.frame_count
            flags = SKIP_SIMILAR_FLAG if self._plan.options.skip_similar and file.frame_count else 0
            self._batches.add_completion(Completion(update, file.frame_count, flags))
