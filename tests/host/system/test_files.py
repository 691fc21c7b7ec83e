import os
from types import SimpleNamespace

import pytest

from byre.system import files

WRITERS = [files.write_whole, files.write_private]


@pytest.mark.parametrize("write", WRITERS)
def test_a_file_that_cannot_be_synced_does_not_replace_the_old_one(write, tmp_path, monkeypatch):
    def full(_):
        raise OSError("no space left")

    write(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        write(tmp_path / "file", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


@pytest.mark.parametrize("write", WRITERS)
def test_it_needs_no_call_that_windows_lacks(write, tmp_path, monkeypatch):
    portable = {name: getattr(os, name) for name in ("open", "close", "fdopen", "fsync", "O_RDWR")}
    monkeypatch.setattr(files, "os", SimpleNamespace(name="nt", **portable))
    write(tmp_path / "new" / "file", "é\n")
    assert (tmp_path / "new" / "file").read_bytes() == "é\n".encode()
