import json
from pathlib import Path

import pytest

from covercast.cli.exits import BusyError
from covercast.cli.state import State, locked_state
from covercast.errors import StateError
from covercast.storage.atomic import Drafts


def store(folder, text, commit=True):
    with locked_state(folder, 0, create=True) as state:
        state.put("model.zip", text.encode())
        state.notes["text"] = text
        if commit:
            state.commit()


def stored(folder):
    with locked_state(folder, 0) as state:
        return state.notes["text"], Path(state.get("model.zip")).read_text()


def test_only_a_commit_changes_the_state(tmp_path):
    store(tmp_path, "first")
    store(tmp_path, "second", commit=False)
    store(tmp_path, "first", commit=False)
    assert stored(tmp_path) == ("first", "first")
    assert len(list(tmp_path.glob("model.*"))) == 1
    store(tmp_path, "third")
    assert stored(tmp_path) == ("third", "third")
    assert len(list(tmp_path.glob("model.*"))) == 1


def test_the_users_own_files_are_left_alone(tmp_path):
    (tmp_path / "model.zip").write_text("mine")
    store(tmp_path, "first")
    assert (tmp_path / "model.zip").read_text() == "mine"


def test_a_held_folder_is_busy(tmp_path):
    store(tmp_path, "first")
    with locked_state(tmp_path, 0), pytest.raises(BusyError, match="--wait"):
        store(tmp_path, "second")
    assert stored(tmp_path) == ("first", "first")


def test_an_altered_file_is_noticed(tmp_path):
    store(tmp_path, "first")
    next(tmp_path.glob("model.*")).write_text("fir5t")
    with pytest.raises(StateError, match="damaged"):
        stored(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), ("[]", "damaged"), (json.dumps({"format": 99}), "newer")]
)
def test_a_bad_manifest_deletes_nothing(tmp_path, text, message):
    store(tmp_path, "first")
    (tmp_path / "state.json").write_text(text)
    with pytest.raises(StateError, match=message):
        store(tmp_path, "second")
    assert next(tmp_path.glob("model.*")).read_text() == "first"


def test_a_missing_folder_is_not_made(tmp_path):
    with pytest.raises(StateError, match="forecast --state"):
        stored(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_a_commit_clears_what_a_killed_run_left(tmp_path):
    store(tmp_path, "first")
    killed = State(tmp_path)
    killed.put("scores.parquet", b"whole")
    Drafts().add(tmp_path / "model.0123456789abcdef.zip")
    store(tmp_path, "second")
    assert sorted(path.name.split(".")[0] for path in tmp_path.glob("*.*.*")) == ["model"]
