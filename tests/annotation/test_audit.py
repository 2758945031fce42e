from support.images import generate_scene, write_dicom
from visword_ingest import ingest


def test_audit_finds_swapped_labels_and_headers(writable_collection, scene_directory, tmp_path, run_cli):
    writable_collection.relabel(scene_directory / "moss/1.jpg", "sand")
    for index in range(16):
        label, part = ("coral", "CHEST") if index % 2 else ("slate", "HAND")
        write_dicom(
            tmp_path / f"scans/{index}",
            generate_scene(50 + index, label),
            "RGB",
            BodyPartExamined="HAND" if index == 3 else part,
        )
    ingest(writable_collection, tmp_path / "scans")
    (line,) = run_cli("audit", "-c", writable_collection.name, "--json", "--sheet", tmp_path / "audit.png").lines
    found = {(issue["path"], issue["field"], issue["suggested"]) for issue in line["suspects"][:2]}
    assert found == {
        (str(scene_directory / "moss/1.jpg"), "label", "moss"),
        (str(tmp_path / "scans/3"), "body_part", "CHEST"),
    }
