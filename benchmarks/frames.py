"""An archive of any size: 336² random crops of the capsule frames, flipped and transposed."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from measurement import CPU_COUNT

SIDE = 336
FRAMES_PER_DIRECTORY = 1000
SOURCE_STRIDE = 7919  # a prime, so that consecutive frames come from distant sources


def generate_frames(workspace, count):
    """Write `count` frames with their source's label unless they exist; return their manifest's rows and path."""
    sources = workspace.read_rows("capsule")
    rows, missing_by_source = [], {}
    for index in range(count):
        source = sources[index * SOURCE_STRIDE % len(sources)]
        path = workspace.directory / f"frames/{index // FRAMES_PER_DIRECTORY}/{index}.jpg"
        rows.append(source | {"path": str(path), "age": index % 100})
        if not path.exists():
            missing_by_source.setdefault(source["path"], []).append(index)

    def write_crops(source_path):
        pixels = cv2.imread(source_path)
        for index in missing_by_source[source_path]:
            rng = np.random.default_rng(index)
            side = round(min(pixels.shape[:2]) * rng.uniform(0.6, 1))
            y, x = (rng.integers(length - side + 1) for length in pixels.shape[:2])
            crop = cv2.flip(cv2.resize(pixels[y : y + side, x : x + side], (SIDE, SIDE)), int(rng.integers(-1, 2)))
            Path(rows[index]["path"]).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(rows[index]["path"], cv2.transpose(crop) if index % 2 else crop, [cv2.IMWRITE_JPEG_QUALITY, 90])

    with ThreadPoolExecutor(CPU_COUNT) as executor:
        list(executor.map(write_crops, missing_by_source))
    return rows, workspace.write_manifest(f"frames-{count}", rows)


def list_frame_directories(workspace, count):
    """Return the directories of the first `count` frames."""
    return [workspace.directory / f"frames/{index}" for index in range(count // FRAMES_PER_DIRECTORY)]
