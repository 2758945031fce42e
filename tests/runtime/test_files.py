import stat

import pytest

from visword.runtime.files import open_atomic


def test_a_failed_atomic_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "state"
    with open_atomic(path, private=True) as file:
        file.write(b"old")
    with pytest.raises(RuntimeError), open_atomic(path) as file:
        file.write(b"new")
        raise RuntimeError
    assert path.read_bytes() == b"old"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [path]
