import os

from visword_ingest.sources import list_files


def test_a_file_system_that_reports_inode_0_is_listed_whole_and_once(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in ("a/1.jpg", "a/b/2.jpg", "c/3.jpg")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    real_stat = os.stat

    def stat_without_inode(*arguments, **options):
        mode, _, *rest = real_stat(*arguments, **options)
        return os.stat_result((mode, 0, *rest))

    monkeypatch.setattr(os, "stat", stat_without_inode)
    listing = list_files(tmp_path)
    assert sorted(listing.files) == sorted(map(str, paths))
    assert [failure.path for failure in listing.failures] == [str(tmp_path / "a/loop")]
