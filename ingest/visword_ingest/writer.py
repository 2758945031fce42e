"""Batching of extracted entries, which are written while the workers continue."""

import time

from visword.indexing.frame_writing import Completion, ExtractedFrame, complete_files
from visword.indexing.updates import Updater
from visword.indexing.write_queue import WriteQueue
from visword.indexing.writer import CollectionWriter
from visword.metadata.settings import Settings
from visword.solr.writer import WRITE_BATCH_SIZE
from visword.vocabulary.training import TRAINING_SAMPLE_SIZE

MAX_TRAINING_BATCH_DELAY = 90  # seconds; a slow recipe trains on a smaller sample
MAX_BATCH_DELAY = 5
_MAX_PENDING_BATCHES = 2


class BatchWriter:
    """Writes batches through `writer` and `updater` in order, for a job of `file_count` files under `settings`.

    The first batch of a new collection is larger, because it trains the vocabulary.
    """

    def __init__(self, writer: CollectionWriter, updater: Updater, settings: Settings, file_count: int) -> None:
        self._writer = writer
        self._updater = updater
        self._settings = settings
        self._file_count = file_count
        self._is_training_batch = not settings.generation
        self._batch: list[ExtractedFrame] = []
        self._completions: list[Completion] = []
        self._batch_start = time.monotonic()
        self._queue = WriteQueue(_MAX_PENDING_BATCHES)

    def add_frame(self, frame: ExtractedFrame) -> None:
        """Add `frame` to the current batch."""
        self._batch.append(frame)
        max_size = TRAINING_SAMPLE_SIZE if self._is_training_batch else WRITE_BATCH_SIZE
        max_delay = MAX_TRAINING_BATCH_DELAY if self._is_training_batch else MAX_BATCH_DELAY
        if len(self._batch) >= max_size or time.monotonic() - self._batch_start > max_delay:
            self._flush_batch()

    def add_completion(self, completion: Completion) -> None:
        """Write `completion` after all frames that have been added. A request is not atomic across shards."""
        self._completions.append(completion)

    def close(self) -> None:
        """Write the remaining frames, and wait for all writes."""
        self._flush_batch()
        self._queue.close()

    def _flush_batch(self) -> None:
        batch, completions = self._batch, self._completions
        self._batch, self._completions, self._batch_start = [], [], time.monotonic()
        # Video frames, or the few files of an interrupted job, are not a random sample of the job.
        is_random_sample = len(batch) >= TRAINING_SAMPLE_SIZE and all(entry.record.frame is None for _, entry in batch)
        self._is_training_batch &= not batch

        def write_batch() -> None:
            if batch:
                population_size = self._file_count if is_random_sample else 0
                self._writer.write_frames(batch, self._settings, population_size=population_size)
            complete_files(self._updater, completions)

        self._queue.submit(write_batch)
