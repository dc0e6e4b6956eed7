import os

import pytest

from covercast.storage.atomic import Drafts, drafts


def test_one_failed_draft_publishes_none(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(ZeroDivisionError), drafts() as batch:
        batch.add(tmp_path / "a.csv").write_text("new")
        batch.add(tmp_path / "b.csv").write_text("half") / 0
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": "old"}


def test_publishing_clears_a_killed_runs_draft(tmp_path):
    os.utime(Drafts().add(tmp_path / "a[1].csv"), (0, 0))
    with drafts() as batch:
        batch.add(tmp_path / "a[1].csv").write_text("new")
    assert [path.name for path in tmp_path.iterdir()] == ["a[1].csv"]


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o666])
def test_a_draft_is_never_more_open_than_the_file_that_it_replaces(tmp_path, mode):
    (path := tmp_path / "a.csv").touch()
    path.chmod(mode)
    with drafts() as batch:
        assert not batch.add(path).stat().st_mode & ~mode & 0o077
    assert path.stat().st_mode & 0o777 == mode
