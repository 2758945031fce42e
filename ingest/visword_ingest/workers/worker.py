"""A worker process: it reads pickled tasks from standard input, and writes pickled results to standard output."""

import contextlib
import functools
import gc
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from visword.errors import ImageError, SkippedImageError, ViswordError
from visword.features.description import Entry
from visword.features.pipeline import FeaturePipeline
from visword.images.content import compute_file_digest
from visword.images.decoders.request import FrameRequest
from visword.images.decoding import decode_frames, decode_image
from visword.images.pixels import DecodedImage, resize_image
from visword.metadata.identifiers import compute_image_id
from visword.metadata.record import Record
from visword.numerics.arrays import FloatArray
from visword.runtime.defaults import STARTUP_GC_THRESHOLD
from visword.runtime.processes import open_worker_output, send_message

COMPARISON_SIDE = 32  # pixels
# A frame repeats the last retained one if both differences, in levels out of 255, are below these.
MAX_MEAN_DIFFERENCE = 3.0
MAX_PIXEL_DIFFERENCE = 24.0  # a small lesion barely changes the mean


class Task(NamedTuple):
    """The frames of the file at `path` in the partition `partition_index` of `partition_count`.

    With `skip_similar`, repeated frames are left out, except `required_frames`. With `is_probe`, nothing is extracted.
    """

    path: str
    skip_similar: bool = False
    partition_index: int = 0
    partition_count: int = 1
    required_frames: frozenset[int] = frozenset()
    is_probe: bool = False


class TaskCompletion(NamedTuple):
    """The message after the entries of `task`.

    Attributes:
        error: The reason if it ended early.
        is_skipped: Whether that reason is no fault, as for a slide's label.
        damage: A description of the frames that were lost although it went on.
    """

    task: Task
    error: str | None = None
    is_skipped: bool = False
    damage: str | None = None


WorkerMessage = Entry | TaskCompletion | ViswordError | None  # None is a heartbeat


def run_task(task: Task, pipeline: FeaturePipeline, heartbeat: Callable[[], None]) -> Iterator[Entry | TaskCompletion]:
    """Yield an entry from `pipeline` for each frame of `task`, then its completion. Other work calls `heartbeat`."""
    digest = "" if task.is_probe else compute_file_digest(task.path, heartbeat)
    create_entry = pipeline.create_probe if task.is_probe else pipeline.create_entry
    damages: list[str] = []
    request = FrameRequest(pipeline.min_side, 0, task.partition_index, task.partition_count, damages.append)
    images = decode_frames(task.path, request)
    try:
        for image in _skip_repeated(images, task, request, heartbeat) if task.skip_similar else images:
            entry = create_entry(Record(compute_image_id(task.path, image.frame), task.path, on_disk=True), image)
            entry.provenance.digest = digest
            yield entry
    except ImageError as error:
        yield TaskCompletion(task, error.reason, isinstance(error, SkippedImageError))
    except (ViswordError, BrokenPipeError):
        raise
    except Exception as error:  # an extractor's exception fails only this file
        yield TaskCompletion(task, f"the extractor failed: {type(error).__name__}: {error}")
    else:
        yield TaskCompletion(task, damage=next(iter(damages), None))


def _skip_repeated(
    images: Iterator[DecodedImage], task: Task, request: FrameRequest, heartbeat: Callable[[], None]
) -> Iterator[DecodedImage]:
    def reduce_image(image: DecodedImage) -> FloatArray:
        return resize_image(image.pixels, COMPARISON_SIDE, COMPARISON_SIDE).astype(np.float32)

    previous = None
    for image in images:
        if previous is None and image.frame and task.partition_index:  # the last frame of the partition before
            with contextlib.suppress(ImageError):
                previous = reduce_image(decode_image(task.path, min_side=request.min_side, frame=image.frame - 1))
        current = reduce_image(image)
        if previous is None or image.tile or image.frame in task.required_frames or not _is_repeated(current, previous):
            previous = current
            yield image
        else:
            heartbeat()


def _is_repeated(frame: FloatArray, previous: FloatArray) -> bool:
    differences = np.abs(frame - previous).mean(axis=2)
    return bool(differences.mean() < MAX_MEAN_DIFFERENCE and differences.max() < MAX_PIXEL_DIFFERENCE)


def main() -> None:
    """Read a (recipe, config) pair, then run lists of tasks until standard input closes."""
    import cv2  # here, because the job's own process also imports this module

    cv2.setNumThreads(0)
    gc.set_threshold(STARTUP_GC_THRESHOLD)
    send_reply: Callable[[WorkerMessage], None] = functools.partial(send_message, open_worker_output())
    try:
        pipeline = FeaturePipeline(*pickle.load(sys.stdin.buffer))
        send_reply(None)
        while True:
            for task in pickle.load(sys.stdin.buffer):
                for result in run_task(task, pipeline, lambda: send_reply(None)):
                    send_reply(result)
    except ViswordError as error:
        send_reply(error)
    except (EOFError, BrokenPipeError):  # the job has ended
        os._exit(0)
