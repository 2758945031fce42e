import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.images import generate_scene, save_image, write_dicom, write_scenes, write_video
from support.internals import get_store
from support.processes import build_command, run_command
from visword import Frame, InputError, Recipe, ViswordError
from visword.images.pixels import convert_to_gray
from visword_ingest import ingest


def get_counts(report):
    return report.added, report.updated, report.unchanged, report.removed


def test_invalid_files_are_reported_and_the_rest_are_indexed(collection_factory, tmp_path):
    good = save_image(generate_scene(0), tmp_path / "polyp" / "good.jpg")
    shutil.copy(good, os.fsencode(tmp_path) + b"/caf\xe9 [red]\n.jpg")
    (tmp_path / "empty.png").touch()
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:2000])
    (tmp_path / "notes.txt").write_text("no image")
    (tmp_path / ".DS_Store").write_text("no image")
    (tmp_path / "polyp" / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling.jpg").symlink_to(tmp_path / "nowhere")
    os.mkfifo(tmp_path / "pipe.jpg")
    collection = collection_factory()
    result = run_command(
        "ingest", tmp_path, "-c", collection.name, "--recipe", "salient", "--json", "--report", tmp_path / "refused.csv"
    )
    report = json.loads(result.stdout)
    reasons = {os.path.basename(failure["path"]): failure["reason"] for failure in report["failed"]}
    assert (result.returncode, report["added"], report["skipped"]) == (3, 2, 3)
    assert set(reasons) == {"empty.png", "cut.jpg", "loop", "dangling.jpg"}
    assert "empty" in reasons["empty.png"]
    assert "truncated" in reasons["cut.jpg"]
    assert "loop" in reasons["loop"]
    assert "empty.png" in (tmp_path / "refused.csv").read_text()
    assert sorted((os.path.isfile(hit.path), hit.labels) for hit in collection.search(good)) == [
        (True, []),
        (True, ["polyp"]),
    ]
    assert "caf\\udce9 [red]\\n.jpg" in run_command("search", good, "-c", collection.name).stdout


def test_a_second_run_indexes_only_changed_files(collection_factory, tmp_path):
    collection, manifest = collection_factory(), write_scenes(tmp_path, 3) / "labels.csv"
    assert get_counts(ingest(collection, tmp_path, manifest=manifest)) == (12, 0, 0, 0)
    # Garbage under the old size and time would be refused if the file were opened.
    untouched, status = tmp_path / "sand/0.jpg", os.stat(tmp_path / "sand/0.jpg")
    untouched.write_bytes(bytes(status.st_size))
    os.utime(untouched, ns=(status.st_atime_ns, status.st_mtime_ns))
    collection.relabel([tmp_path / "moss/0.jpg", tmp_path / "moss/1.jpg"], "checked")
    save_image(generate_scene(1, "moss"), tmp_path / "moss/1.jpg", quality=70)
    save_image(generate_scene(51, "slate"), tmp_path / "slate/new.jpg")
    manifest.write_text(manifest.read_text().replace("sand/0.jpg,sand", "sand/0.jpg,ulcer"))
    assert get_counts(ingest(collection, tmp_path, manifest=manifest, dry_run=True)) == (1, 2, 10, 0)
    assert collection.count() == 12
    report = ingest(collection, tmp_path, manifest=manifest)
    assert (get_counts(report), report.failed, report.files_without_row) == (
        (1, 2, 10, 0),
        [],
        [str(tmp_path / "slate/new.jpg")],
    )
    assert get_counts(ingest(collection, tmp_path)) == (0, 0, 13, 0)
    assert [collection.get(tmp_path / name).labels for name in ("sand/0.jpg", "moss/0.jpg", "moss/1.jpg")] == [
        ["ulcer"],
        ["checked"],
        ["checked"],
    ]
    assert collection.search(tmp_path / "moss/1.jpg")[0].path == str(tmp_path / "moss/1.jpg")
    with pytest.raises(InputError, match='has the recipe "salient"'):
        ingest(type(collection)(collection.name, recipe="lbp"), tmp_path)


def test_sync_removes_deleted_files_unless_the_source_looks_unmounted(collection_factory, tmp_path):
    collection, source = collection_factory(), write_scenes(tmp_path / "archive", 10)
    ingest(collection, [source, save_image(generate_scene(99), tmp_path / "archive2" / "other.png").parent])
    (source / "moss/0.jpg").unlink()
    (tmp_path / "archive2/other.png").unlink()
    assert ingest(collection, source).removed == 0
    assert (ingest(collection, source, sync=True).removed, collection.count()) == (1, 40)
    for emptied in (source / "sand", source):
        shutil.rmtree(emptied)
        emptied.mkdir()
        with pytest.raises(ViswordError, match="looks unmounted"):
            ingest(collection, source, sync=True)
    assert collection.count() == 40
    assert (ingest(collection, source, sync=True, force=True).removed, collection.count()) == (39, 1)


def test_two_concurrent_jobs_create_and_write_one_collection(collection_factory, scene_directory):
    collection = collection_factory()
    with ThreadPoolExecutor() as threads:
        options = ("-c", collection.name, "--recipe", "salient", "--json", "--workers", 1, "--part")
        results = list(threads.map(lambda part: run_command("ingest", scene_directory, *options, part), ["1/2", "2/2"]))
    assert [result.returncode for result in results] == [0, 0], [result.stderr for result in results]
    added = [json.loads(result.stdout)["added"] for result in results]
    assert (sum(added), collection.count()) == (160, 160)
    assert min(added) > 50
    assert all(collection.search(path, 1)[0].score > 0.9999 for path in scene_directory.glob("*/?.jpg"))


def test_a_worker_crash_or_timeout_fails_only_one_file(collection_factory, tmp_path):
    for name, width in {"crash": 31, "hang": 32, "error": 33, **{f"good{index}": 64 for index in range(20)}}.items():
        save_image(generate_scene(len(name), size=(width, 64)), tmp_path / f"{name}.png")
    report = ingest(
        collection_factory(Recipe(name="own", channels=[{"extractor": "extractors:fail_by_width"}])),
        tmp_path,
        timeout=3,
    )
    assert report.added == 20
    assert [reason[:20] for _, reason in report.failed] == [
        "the decoder crashed,",
        "the extractor failed",
        "decoding took over 3",
    ]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_job_leaves_a_working_collection_and_resumes(writable_collection, tmp_path, signal_number):
    video = write_video(tmp_path / "exam.avi", [generate_scene(index, "sand") for index in range(20)] * 60)
    job = subprocess.Popen(
        build_command("ingest", video, "-c", writable_collection.name),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell job ignores it
    )
    while writable_collection.count() == 160 and job.poll() is None:
        writable_collection.writer.commit()
        time.sleep(0.05)
    job.send_signal(signal_number)
    assert "Traceback" not in job.communicate()[1]
    assert 160 < writable_collection.count() < 1360
    assert writable_collection.search(generate_scene(0, "moss"))[0].labels == ["moss"]
    assert ingest(writable_collection, video).unchanged == 0
    assert (ingest(writable_collection, video).unchanged, writable_collection.count()) == (1200, 1360)


def test_video(collection_factory, tmp_path):
    collection = collection_factory()
    video = write_video(tmp_path / "exam.mp4", [generate_scene(index // 3) for index in range(30)])
    save_image(generate_scene(40), tmp_path / "still.png")
    assert get_counts(ingest(collection, tmp_path, skip_similar=True)) == (11, 0, 0, 0)
    assert get_counts(ingest(collection, tmp_path, skip_similar=True)) == (0, 0, 11, 0)
    hit = collection.search(Frame(video, 12))[0]
    assert (hit.path, hit.frame, hit.seconds) == (str(video), 12, 2.4)
    assert [hit.frame for hit in collection.search(generate_scene(4), distinct=True)] == [12, None]
    assert get_counts(ingest(collection, tmp_path)) == (20, 10, 1, 0)
    write_video(video, [generate_scene(index) for index in range(5)])
    assert (get_counts(ingest(collection, tmp_path)), collection.count()) == ((5, 0, 1, 30), 6)
    assert (collection.delete(video), collection.count()) == (5, 1)


def test_no_identifier_from_dicom_is_stored(collection_factory, tmp_path):
    identifiers = {
        "PatientName": "Canary^One",
        "PatientBirthDate": "19551105",
        "InstitutionName": "Canary Clinic",
        "StudyInstanceUID": "1.2.3.777777",
    }
    for index, patient in enumerate(["CANARY1", "CANARY1", "CANARY2"]):
        write_dicom(
            tmp_path / f"IM{index}",
            convert_to_gray(generate_scene(index)),
            PatientID=patient,
            BurnedInAnnotation="YES" if index == 2 else "NO",
            **identifiers,
        )
    write_dicom(tmp_path / "IM3", np.stack([convert_to_gray(generate_scene(index)) for index in (3, 4)]))
    first, second = collection_factory(), collection_factory(thumbnails=False)
    assert [ingest(collection, tmp_path).added for collection in (first, second)] == [5, 5]
    groups = [first.get(tmp_path / f"IM{index}").group for index in range(3)]
    assert groups[0] == groups[1] != groups[2]
    assert second.get(tmp_path / "IM0").group != groups[0]
    stored = json.dumps(get_store(first).find_documents("*:*", "*", 100)).lower()
    assert "chest" in stored
    assert "canary" not in stored
    assert "19551105" not in stored
    assert ".777777" not in stored
    assert first.count(filters=["modality=cr"]) == 5
    assert [
        bool(collection.thumbnail(tmp_path / name))
        for collection, name in ((first, "IM0"), (first, "IM2"), (second, "IM0"))
    ] == [True, False, False]
