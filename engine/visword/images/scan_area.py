"""Finding the scan inside a scanner's screen, from one gray frame or from what changes in a cine."""

import math
from collections.abc import Sequence

import numpy as np

from visword.images.pixels import convert_to_gray, resize_longest_side
from visword.metadata.boxes import NormalizedBox
from visword.numerics.arrays import PixelArray

SIDE = 128  # pixels at which the screen is analyzed
CINE_FRAME_COUNT = 12

_MAX_BACKGROUND_LEVEL, _FOREGROUND_CONTRAST, _MIN_BACKGROUND_FRACTION = 40, 8, 0.15
_SOLID_KERNEL, _GAP_KERNEL = np.ones((5, 5), np.uint8), np.ones((7, 7), np.uint8)
_MIN_CHANGE, _MIN_MOVING_FRACTION = 8, 0.2  # gray levels, and of a part's pixels
_MIN_PART_FRACTION = 0.3  # of the largest part; a dual view has two
_AREA_LIMITS = (0.04, 0.8)  # of the image
_WIDGET_CONTRAST = _MIN_EDGE_CONTRAST = 24
_MIN_WIDGET_FRACTION, _MIN_WIDGET_COUNT = 0.003, 6  # of the image, and separate items: scales, icons, panels
_MIN_EDGE_FRACTION, _EDGE_TOLERANCE = 0.6, 1.0  # of the scan's width, and in pixels


def find_scan_area(frames: Sequence[PixelArray]) -> NormalizedBox | None:
    """Return the scan's bounds in the RGB `frames`, or None unless they show a screen.

    A screen is a dark surround with widgets, or around a scan with a straight edge, which no anatomy has. In
    several frames, the scan is what changes.
    """
    import cv2

    grays = np.array([convert_to_gray(resize_longest_side(frame, SIDE)) for frame in frames])
    brightest = grays.max(axis=0)
    background = np.partition(brightest, rank := int(_MIN_BACKGROUND_FRACTION * brightest.size), axis=None)[rank]
    if background > _MAX_BACKGROUND_LEVEL:
        return None
    foreground = (brightest > background + _FOREGROUND_CONTRAST).view(np.uint8)
    solid = cv2.morphologyEx(foreground, cv2.MORPH_OPEN, _SOLID_KERNEL)
    if len(frames) == 1:  # nothing else joins the parts of a dark scan
        solid = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, _GAP_KERNEL)
    count, labels = cv2.connectedComponents(solid)
    areas = np.bincount(labels.ravel(), minlength=count)
    areas[0] = 0
    if len(frames) > 1:
        moving_areas = np.bincount(labels[brightest - grays.min(axis=0) >= _MIN_CHANGE], minlength=count)
        is_scan = (areas > 0) & (moving_areas > _MIN_MOVING_FRACTION * areas)
    else:
        is_scan = areas > _MIN_PART_FRACTION * areas.max()
    scan = is_scan[labels].view(np.uint8)
    x, y, width, height = cv2.boundingRect(scan)
    if not _AREA_LIMITS[0] <= width * height / scan.size <= _AREA_LIMITS[1]:
        return None
    widgets = (brightest > background + _WIDGET_CONTRAST).view(np.uint8)
    widgets[max(0, y - 2) : y + height + 2, max(0, x - 2) : x + width + 2] = 0
    has_widgets = widgets.mean() >= _MIN_WIDGET_FRACTION and cv2.connectedComponents(widgets)[0] > _MIN_WIDGET_COUNT
    if not (has_widgets or (len(frames) == 1 and _has_straight_edge(brightest, scan, width))):
        return None
    return NormalizedBox(*np.divide((x, y, x + width, y + height), scan.shape[::-1] * 2).tolist())


def _has_straight_edge(gray: PixelArray, scan: PixelArray, width: int) -> bool:
    """Return whether the mask `scan` in `gray`, `width` pixels wide, has a sharp and straight edge of most of that."""
    import cv2

    contrast = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    for contour in cv2.findContours(scan, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        corners = cv2.approxPolyDP(contour, _EDGE_TOLERANCE, True)[:, 0]
        for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            if math.dist(start, end) >= _MIN_EDGE_FRACTION * width:
                x, y = np.linspace(start, end, 15).round().astype(int).T
                is_inside = 1 < x[7] < scan.shape[1] - 2 and 1 < y[7] < scan.shape[0] - 2
                if is_inside and np.median(contrast[y, x]) >= _MIN_EDGE_CONTRAST:
                    return True
    return False
