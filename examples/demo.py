"""`make demo`: index a directory, or crops of scikit-image's sample images, and search it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from visword import Collection
from visword_app.cli.options import EXIT_PARTIAL_FAILURE

OUTPUT_DIRECTORY = Path("demo")
SAMPLE_NAMES = ("astronaut", "brick", "camera", "chelsea", "coffee", "immunohistochemistry", "retina", "rocket")
CROPS_PER_SAMPLE = 12
CROP_SIZE = (320, 320)


def write_crops() -> Path:
    """Write random crops of each sample into a subdirectory whose name becomes their label, and return the parent."""
    rng, image_directory = np.random.default_rng(0), OUTPUT_DIRECTORY / "images"
    for name in SAMPLE_NAMES:
        image = Image.fromarray(getattr(data, name)())
        (image_directory / name).mkdir(parents=True, exist_ok=True)
        for index in range(CROPS_PER_SAMPLE):
            side = int(min(image.size) * rng.uniform(0.35, 0.8))
            x, y = (int(rng.integers(length - side)) for length in image.size)
            image.crop((x, y, x + side, y + side)).resize(CROP_SIZE).save(image_directory / name / f"{index}.jpg")
    return image_directory


def run_command(*arguments: object) -> None:
    print("\n$ visword", *arguments, flush=True)
    status = subprocess.run([sys.executable, "-m", "visword_app", *map(str, arguments)]).returncode
    if status not in (0, EXIT_PARTIAL_FAILURE):
        sys.exit(status)


def main(images: str, recipe: str) -> None:
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    source = Path(images).expanduser().resolve() if images else write_crops().resolve()
    name = f"demo-{recipe}" if recipe else "demo"
    run_command("ingest", source, "-c", name, *(["--recipe", recipe] if recipe else []))
    query = next(record for record in Collection(name).records() if Path(record.path).is_relative_to(source))
    run_command("search", query.path, "-c", name, "--sheet", OUTPUT_DIRECTORY / "hits.png")
    print(f"\nFor the web page: .venv/bin/visword serve -c {name}\nTo stop Solr:     .venv/bin/visword solr stop")


if __name__ == "__main__":
    main(*sys.argv[1:])
