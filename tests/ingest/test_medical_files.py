"""Slides, volumes, damaged and skipped files in a collection, and files that an earlier decoder had read."""

import os
import unicodedata
from unittest import mock

import av
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from support.format_1 import downgrade_collection
from support.images import (
    draw_text,
    generate_scene,
    generate_speckle,
    generate_tissue,
    save_image,
    write_clip,
    write_dicom,
    write_still,
    write_svs,
    write_video,
)
from support.internals import get_labels
from visword.images.content import describe_file
from visword_ingest import ingest
from visword_ingest.extraction import Extraction


def test_a_cutout_finds_its_position_on_a_slide(collection_factory, extracted_paths, run_cli, tmp_path):
    collection, slide = collection_factory(), np.full((1536, 2048, 3), 243, np.uint8)
    slide[256:, 256:] = generate_tissue(0, (1792, 1280))
    assert ingest(collection, write_svs(tmp_path / "slide.svs", slide)).added == 35
    assert len({record.group for record in collection.records()}) == 1
    for x, y in np.random.default_rng(0).integers(256, [1792, 1280], (10, 2)).tolist():
        tile = collection.search(Image.fromarray(slide[y : y + 256, x : x + 256]))[0].tile
        assert max(abs(tile.x - x), abs(tile.y - y)) < 170
    query = save_image(slide[512:768, 768:1024], tmp_path / "cutout.png")
    (line,) = run_cli("search", query, "-c", collection.name, "--json", "--csv", tmp_path / "hits.csv").lines
    assert line["hits"][0]["tile"] == [768, 512, 256, 256]
    assert (tmp_path / "hits.csv").read_text().splitlines()[1].endswith("768,512,256,256")
    assert "slide.svs at x 768, y 512" in run_cli("search", query, "-c", collection.name).stdout
    assert ingest(collection, tmp_path / "slide.svs").unchanged == 35


def test_the_report_names_what_was_skipped_refused_or_damaged(fast_collection, run_cli, tmp_path):
    archive = tmp_path / "archive"
    for name in ("#recycle/0.jpg", "@Recycle/0.jpg", "#snapshot/a/0.jpg", "$Recycle.Bin/0.jpg", ".hidden.jpg"):
        write_still(archive / name, 0)
    write_still(archive / unicodedata.normalize("NFD", "hémorragie.jpg"), 1)
    nibabel.save(nibabel.Nifti1Image(generate_scene(0).astype(np.int16), np.eye(4)), archive / "brain.nii.gz")
    write_dicom(archive / "label.dcm", generate_scene(2), "RGB", SpecimenLabelInImage="YES")
    for name in ("notes.txt", "cells.czi"):
        (archive / name).write_text("other content")
    video = write_video(archive / "exam.mp4", [generate_scene(seed) for seed in range(6)], "libx264", g="1")
    with av.open(video) as container, video.open("r+b") as file:
        file.seek(list(container.demux(video=0))[2].pos)
        file.write(b"\x7f" * 4)

    arguments = ("ingest", archive, "-c", fast_collection.name)
    fast_collection.add(generate_scene(9))
    result = run_cli(*arguments, "--json", "--report", tmp_path / "report.csv", status=3)
    (report,) = result.lines
    names = {
        key: [os.path.basename(item["path"]) for item in report[key]] for key in ("skipped_files", "failed", "damaged")
    }
    assert names == {
        "skipped_files": ["#recycle", "#snapshot", "$Recycle.Bin", ".hidden.jpg", "@Recycle", "label.dcm", "notes.txt"],
        "failed": ["cells.czi"],
        "damaged": ["exam.mp4"],
    }
    assert (report["added"], report["skipped"]) == (1 + 3 + 5, 7)
    for text in (result.stderr, (tmp_path / "report.csv").read_text()):
        assert all(part in text for part in ("notes.txt", "Zeiss CZI format is not read", "the first at frame 2"))
    assert [fast_collection.count(text=text) for text in ("hémorragie", "hemorragie")] == [1, 1]
    queries = (video, archive / "brain.nii.gz")
    assert [line["frame"] for line in run_cli("search", *queries, "-c", fast_collection.name, "--json").lines] == [0, 1]


def test_only_files_whose_pixels_have_changed_are_read_again_and_keep_their_labels(
    fast_collection, extracted_paths, tmp_path
):
    """The collection is built from files that the present decoder shows as the earlier one showed the real files."""
    archive, gray = tmp_path / "archive", generate_scene(0)[..., 1].copy()
    write_still(archive / "plain.jpg", 0), write_clip(archive / "plain.mp4", range(3))
    save_image(draw_text(generate_speckle(0), "DOE^JANE 1960", (10, 10), 20), archive / "banner.png")
    write_dicom(archive / "inverse.dcm", np.stack([gray, gray.T]))
    write_dicom(archive / "label.dcm", generate_scene(1), "RGB")
    tifffile.imwrite(archive / "slide.svs", np.stack([generate_scene(seed) for seed in range(3)]))
    ingest(fast_collection, archive)

    write_dicom(archive / "inverse.dcm", np.stack([gray, gray.T]), PresentationLUTShape="INVERSE")
    write_dicom(archive / "label.dcm", generate_scene(1), "RGB", SpecimenLabelInImage="YES")
    slide = np.full((256, 768, 3), 243, np.uint8)
    slide[:, 256:] = generate_tissue(0, (512, 256))
    write_svs(archive / "slide.svs", slide)
    labels = {
        ("banner.png", None): "cyst",
        ("inverse.dcm", 1): "nodule",
        ("slide.svs", 0): "carcinoma",
        ("slide.svs", 1): "thumbnail",
    }

    def edit_record(record, _):
        record["file_stamp"] = describe_file("", os.stat(record["path"])).fingerprint
        record["labels"] = list(filter(None, [labels.get((os.path.basename(record["path"]), record["frame"]))]))

    downgrade_collection(fast_collection, tmp_path / "backup", edit_record)
    with pytest.raises(KeyboardInterrupt), mock.patch.object(Extraction, "run", side_effect=KeyboardInterrupt):
        ingest(fast_collection, archive)
    extracted_paths.clear()
    report = ingest(fast_collection, archive)
    assert set(map(os.path.basename, extracted_paths)) == {"banner.png", "inverse.dcm", "label.dcm", "slide.svs"}
    assert (report.unchanged, report.updated, report.skipped) == (4, 3, 1)
    assert {key: label for key, label in get_labels(fast_collection, archive).items() if "plain" not in str(key)} == {
        "banner.png": "cyst",
        ("inverse.dcm", 0): "",
        ("inverse.dcm", 1): "nodule",
        ("slide.svs", 1): "carcinoma",
        ("slide.svs", 2): "carcinoma",
    }
    expected = fast_collection.describe(archive / "inverse.dcm").description.icon
    assert fast_collection.describe(fast_collection.get(archive / "inverse.dcm")).description.icon == expected
    extracted_paths.clear()
    assert (ingest(fast_collection, archive).unchanged, extracted_paths) == (9, [str(archive / "label.dcm")])
