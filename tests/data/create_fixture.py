"""Write a stored-format fixture with the installed release: `python create_fixture.py OUTPUT_DIRECTORY`.

The output holds a backup of a collection with a plug-in recipe, and the records, results and history that the release
gave. `tests` and `tests/support/plugins` must be on PYTHONPATH. Never regenerate a released fixture.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

from support.images import write_slice

ARCHIVE_DIRECTORY = Path(tempfile.gettempdir(), "archive")
TINTS = [(200, 110, 95), (110, 150, 90), (195, 170, 110), (95, 120, 170)]
IMAGE_COUNT = 48
FRAME_COUNT = 5
PLUGIN_RECIPE = """copies = true
[[channels]]
extractor = "extractors:mean_colour"
weight = 0.7
[[channels]]
extractor = "salient"
weight = 0.3
words = 60
pca = 6
position = 1.0
"""


def generate_image(seed):
    """Return a 96 × 96 RGB image. Seeds 0 to 3 modulo 8 have a lesion."""
    rng = np.random.default_rng(seed)
    noise = cv2.resize(rng.normal(size=(8, 8, 3)), (96, 96), interpolation=cv2.INTER_CUBIC)
    pixels = (TINTS[seed % 4] + 14 * noise).clip(0, 255).astype(np.uint8)
    return cv2.circle(pixels, (20 + seed % 50, 48), 5, (120, 10, 25), -1) if seed % 8 < 4 else pixels


def write_archive():
    shutil.rmtree(ARCHIVE_DIRECTORY, ignore_errors=True)
    ARCHIVE_DIRECTORY.mkdir()
    rows = ["path,label,group,age,Exam Date,note"]
    for seed in range(IMAGE_COUNT):
        cv2.imwrite(ARCHIVE_DIRECTORY / f"{seed}.jpg", generate_image(seed)[..., ::-1])
        label = "lesion" if seed % 8 < 4 else "clear"
        rows.append(f"{seed}.jpg,{label},patient-{seed // 2},{20 + seed}.5,2024-03-{1 + seed % 28:02},visit {seed}")
    (ARCHIVE_DIRECTORY / "labels.csv").write_text("\n".join(rows))
    with av.open(ARCHIVE_DIRECTORY / "exam.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=5, width=96, height=96, bit_rate=10**6)
        for seed in range(100, 100 + FRAME_COUNT):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(generate_image(seed), "rgb24")))
        container.mux(stream.encode())
    for seed in (1, 2):
        write_slice(ARCHIVE_DIRECTORY / f"scans/{seed}.dcm", seed, PatientID=f"100000{seed}", IssuerOfPatientID="A")


def run_command(*arguments):
    command = [sys.executable, "-m", "visword_app", *map(str, arguments), "--json"]
    lines = list(map(json.loads, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()))
    return lines if arguments[0] == "history" else lines[0]


def create_collection(recipe):
    """Fill the default collection, and return its records and the output of some commands."""
    run_command("ingest", ARCHIVE_DIRECTORY, "--manifest", ARCHIVE_DIRECTORY / "labels.csv", "--recipe", recipe)
    frames = run_command("search", "--text", "exam.mp4")["hits"]
    frame_id = next(hit["id"] for hit in frames if hit["frame"] == 3)
    run_command("relabel", frame_id, "--label", "clear;έλκος", "--field", "reader=second")
    run_command("relabel", ARCHIVE_DIRECTORY / "0.jpg", "--label", "lesion;polyp", "--group", "patient-x")
    run_command("erase", "--patient", "1000002", "--yes")
    (ARCHIVE_DIRECTORY / "1.jpg").rename(ARCHIVE_DIRECTORY / "moved.jpg")
    (ARCHIVE_DIRECTORY / "2.jpg").unlink()
    run_command("ingest", ARCHIVE_DIRECTORY, "--sync")
    run_command("delete", ARCHIVE_DIRECTORY / "exam.mp4", "--frame", 0)
    assert run_command("learn", "--method", "tagprop", "--method", "svm-intersection")["kept"]
    run_command("annotate", "--save")
    records = run_command("search", "--filter", "label!=none", "-k", 1000)["hits"]
    first_id, second_id = (record["id"] for record in records[:2])
    commands = [
        ["search", first_id],
        ["search", frame_id, "--distinct"],
        ["search", second_id, "--region", "10,30,40,40"],
        ["search", first_id, "--unlike", frame_id, "--filter", "age>=40"],
        ["search", first_id, "--rerank", "chi2", "--filter", "exam_date=2024-03-05..2024-03-20"],
        ["explain", first_id, second_id],
        ["annotate", first_id],
        ["annotate", frame_id, "--top", "2"],
        ["facets"],
    ]
    results = [[command, run_command(*command)] for command in commands]
    return {"records": records, "results": results, "history": run_command("history")}


def write_fixture(output_directory, home):
    os.chdir(output_directory)
    os.environ["VISWORD_HOME"] = str(home)
    write_archive()
    (home / "plugin.toml").write_text(PLUGIN_RECIPE)
    try:
        expected = create_collection(home / "plugin.toml")
        run_command("backup", "backup.visword")
    finally:
        run_command("solr", "stop")
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home_directory:
        write_fixture(Path(sys.argv[1]).resolve(), Path(home_directory))
