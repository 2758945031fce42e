import os

import numpy as np
import tifffile
from PIL import Image

from support.images import draw_text, generate_scene, save_image, write_dicom
from visword.images.pixels import resize_image
from visword_ingest import ingest


def test_duplicates_are_grouped_and_disagreeing_labels_marked(writable_collection, scene_directory, run_cli, tmp_path):
    assert writable_collection.duplicates() == []
    writable_collection.add((scene_directory / "moss/1.jpg").read_bytes(), names="twin", labels="Moss")
    writable_collection.add(
        [resize_image(generate_scene(2, "sand"), 120, 120), np.rot90(generate_scene(2, "sand"))],
        names=["small", "turned"],
        labels="coral",
    )
    (line,) = run_cli("duplicates", "-c", writable_collection.name, "--json", "--sheet", tmp_path / "copies.png").lines
    assert [
        (group["exact"], group["labels_disagree"], [image["path"] for image in group["images"]])
        for group in line["groups"]
    ] == [
        (False, True, [str(scene_directory / "sand/2.jpg"), "small", "turned"]),
        (True, False, [str(scene_directory / "moss/1.jpg"), "twin"]),
    ]
    assert Image.open(tmp_path / "copies.png").width > 3 * 192


def list_groups(collection):
    return {
        tuple(os.path.basename(image.path) for image in group.images): group.exact for group in collection.duplicates()
    }


def test_images_that_differ_in_a_detail_are_no_copies(fast_collection, tmp_path):
    screen = draw_text(np.full((720, 1280, 3), 30, np.uint8), "Cardiac report\n\nEF\n\nLVEDV\n\nMass", (60, 40), 40)
    for index, value in enumerate(("58 %", "53 %", "58 %")):
        save_image(
            draw_text(screen, value, (400, 150), 16), tmp_path / f"report{index}.{'jpg' if index == 2 else 'png'}"
        )
    for seed in range(2):
        emblem = np.zeros((720, 1280, 3), np.uint8)
        emblem[340:380, 620:660] = generate_scene(seed, size=(40, 40))
        save_image(emblem, tmp_path / f"emblem{seed}.png")
        channels = np.stack([generate_scene(index + seed * (index > 3))[..., 0] for index in range(5)])
        tifffile.imwrite(tmp_path / f"channels{seed}.tif", channels, photometric="minisblack", planarconfig="separate")
    ingest(fast_collection, tmp_path)
    assert list_groups(fast_collection) == {("report0.png", "report2.jpg"): False}


def test_exact_means_equal_pixels_and_links_are_one_file(fast_collection, tmp_path):
    pixels, gray = generate_scene(0), generate_scene(1)[..., 1].astype(np.int16)
    save_image(pixels, tmp_path / "a.png"), save_image(pixels, tmp_path / "a.bmp")
    for index, value in enumerate((1000, 2000)):  # both are white under the window
        gray[0, 0] = value
        write_dicom(tmp_path / f"b{index}.dcm", gray, WindowCenter=128, WindowWidth=256)
    linked = save_image(generate_scene(2), tmp_path / "c.png")
    (tmp_path / "hard.png").hardlink_to(linked), (tmp_path / "soft.png").symlink_to(linked)
    ingest(fast_collection, tmp_path)
    assert list_groups(fast_collection) == {("a.bmp", "a.png"): True, ("b0.dcm", "b1.dcm"): False}
    save_image(generate_scene(3), tmp_path / "a.bmp")  # it has changed since it was indexed
    assert list(list_groups(fast_collection)) == [("b0.dcm", "b1.dcm")]
