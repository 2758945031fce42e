"""The process of a `DecoderPool`."""

import contextlib
import functools
import importlib
import pickle
import sys

from visword.errors import ImageError
from visword.images.decoding import decode_frames
from visword.runtime.processes import open_worker_output, send_message


def main() -> None:
    """Read a file and a request, and write a frame for it and for each None that follows, until input ends."""
    send_reply = functools.partial(send_message, open_worker_output())
    for module_name in ("cv2", "visword.images.decoders.stills"):
        importlib.import_module(module_name)
    send_reply(None)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            if job := pickle.load(sys.stdin.buffer):
                images = decode_frames(job[0], job[1]._replace(report_damage=send_reply))
            try:
                if image := next(images, None):
                    image.samples = None
                send_reply(image)
            except ImageError as error:
                send_reply(error)
