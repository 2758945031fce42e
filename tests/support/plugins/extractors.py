"""A user's extractors. The stored fixtures name `extractors:mean_colour`, so that name must not change."""

import os
import signal
import time

import visword

CRASHING_WIDTH, HANGING_WIDTH, RAISING_WIDTH = 31, 32, 33


@visword.extractor()
def sample_colors(pixels, *, step=20):
    return pixels[::step, ::step].reshape(-1, 3)


@visword.extractor()
def mean_colour(pixels):
    return pixels.mean(axis=(0, 1))


@visword.extractor()
def fail_by_width(pixels):
    if pixels.shape[1] == CRASHING_WIDTH:
        os.kill(os.getpid(), signal.SIGKILL)
    if pixels.shape[1] == HANGING_WIDTH:
        time.sleep(600)
    if pixels.shape[1] == RAISING_WIDTH:
        raise ZeroDivisionError
    return sample_colors(pixels)
