import pytest

from support.images import generate_scene, write_clip, write_slice, write_still
from support.internals import get_labels, get_store, list_generations
from visword import InputError, NotFoundError
from visword.indexing import erasure
from visword.metadata.groups import GroupHasher, Subject
from visword.solr.generations import Generations
from visword_ingest import ingest


def find_files_with(directory, needles):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.name for path in files if any(needle in data for data in [path.read_bytes()] for needle in needles)}


def test_no_byte_of_an_erased_patient_stays_and_ingest_leaves_the_files_out(fast_collection, run_cli, config, tmp_path):
    kept = [write_slice(tmp_path / f"other/{seed}.dcm", seed, PatientID="1000002") for seed in range(2)]
    paths = [write_slice(tmp_path / f"zqcanaryqz/{seed}.dcm", seed, PatientID="1000001") for seed in range(2, 5)]
    fast_collection.add(generate_scene(0), names="unlabelled")
    ingest(fast_collection, tmp_path)
    fast_collection.relabel(paths, "xjformerjx")
    fast_collection.relabel(paths, "vkpresentkv")
    fast_collection.save_suggestions(top=2)
    assert "vkpresentkv" in fast_collection.get("unlabelled").suggested
    needles = [b"zqcanaryqz", b"xjformerjx", b"vkpresentkv", fast_collection.thumbnail(paths[0])]
    fast_collection.delete(paths[2])
    assert all(find_files_with(config.home, [needle]) for needle in needles)

    arguments = ("erase", "--patient", "1000001", "-c", fast_collection.name, "--json")
    assert "erase 3 images" in run_cli(*arguments, status=2).output
    assert run_cli(*arguments, "--yes").lines == [{"erased": 3}]
    assert find_files_with(config.home, needles) == set()
    assert (fast_collection.history(), get_store(fast_collection).count_images(query="kind:removed")) == ([], 0)
    assert run_cli(*arguments, "--yes").lines == [{"erased": 0}]
    with pytest.raises(NotFoundError, match="no image has this patient"):
        fast_collection.erase(patient="1000003")

    paths[0].rename(tmp_path / "moved.dcm")
    write_slice(tmp_path / "later.dcm", 9, PatientID="1000001")
    report = ingest(fast_collection, tmp_path)
    assert (report.added, report.left_out, fast_collection.count()) == (0, 4, 3)
    assert fast_collection.search(kept[0])[0].path == str(kept[0])
    assert ingest(fast_collection, tmp_path, readmit=True).added == 4


def test_erase_takes_whole_files_and_finishes_after_an_interruption(fast_collection, tmp_path, monkeypatch):
    video, still = write_clip(tmp_path / "exam.mp4", range(3)), write_still(tmp_path / "0.jpg", 0)
    write_still(tmp_path / "1.jpg", 1)
    ingest(fast_collection, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Generations, "_delete_generation", lambda *_: None)
        patch.setattr(erasure, "_delete_stale_copies", lambda _: None)
        assert fast_collection.erase(filters=["frame=1"]) == 3
    assert (fast_collection.erase(filters=["frame=1"]), len(list_generations(fast_collection))) == (0, 1)
    assert fast_collection.erase(still) == 1
    write_clip(video, range(4))  # the same examination, extended
    write_still(still, 2)  # another picture at an erased path
    ingest(fast_collection, tmp_path)
    assert get_labels(fast_collection, tmp_path) == {"0.jpg": "", "1.jpg": ""}


def test_erase_takes_only_what_it_counted(fast_collection, tmp_path):
    paths = [write_still(tmp_path / f"{seed}.jpg", seed) for seed in range(4)]
    ingest(fast_collection, tmp_path)
    fast_collection.relabel(paths[:2], "rare")
    assert fast_collection.save_suggestions(top=1) == 2
    # Erasing the label's last examples removes the suggestions, so the other two images then match as well.
    assert fast_collection.erase(filters=["suggested="], dry_run=True) == 2
    assert (fast_collection.erase(filters=["suggested="]), fast_collection.count()) == (2, 2)


def test_patients_are_told_apart_by_issuer_and_placeholders_by_study(fast_collection, tmp_path):
    headers = [
        *({"PatientID": "1000001", "IssuerOfPatientID": issuer} for issuer in ("A", "B", "A")),
        *({"PatientID": "Anonymous", "StudyInstanceUID": uid} for uid in ("1.2.3", "1.2.4", "1.2.3")),
    ]
    paths = [write_slice(tmp_path / f"{seed}.dcm", seed, **header) for seed, header in enumerate(headers)]
    ingest(fast_collection, tmp_path)
    groups = [fast_collection.get(path).group for path in paths]
    assert [groups.index(group) for group in groups] == [0, 1, 0, 3, 4, 3]
    values = ("1000001", "1000001^^^B", groups[0], "1.2.3", "Anonymous")
    assert [fast_collection.count(filters=[f"group={value}"]) for value in values] == [3, 1, 2, 2, 0]
    (tmp_path / "labels.csv").write_text("patient_id,label\n1000001,tumour")
    with pytest.raises(InputError, match="several issuers"):
        ingest(fast_collection, tmp_path, manifest=tmp_path / "labels.csv")
    with pytest.raises(InputError, match=r"2 issuers.*1000001\^\^\^ISSUER"):
        fast_collection.erase(patient="1000001")
    assert fast_collection.erase(patient="1000001^^^A", dry_run=True) == 2


def test_stored_groups_keep_their_values():
    """Another value would split every stored patient. The first needs scrypt, and the others cannot be guessed."""
    subjects = [Subject("1000001"), Subject("1000001", "A"), Subject("f" * 32), Subject("UNKNOWN", "", "1.2.3")]
    assert list(map(GroupHasher("key").compute_group, subjects)) == [
        "499359a07ff418f4",
        "499359a07ff418f4-d8a0a000",
        "ccec5c604494ab72",
        "3074f3314a0c004f",
    ]
