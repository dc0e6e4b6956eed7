import json
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from seeds import rng

from covercast.cli.commands import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def summary(self):
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, in an empty folder, and insist on its exit code."""
    monkeypatch.chdir(tmp_path)

    def cli(command, expect=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        run = Run(stop.value.code, *capsys.readouterr())
        assert run.code == expect, run.err
        return run

    return cli


@pytest.fixture(scope="session")
def sales():
    """Ninety days of counts with a weekly pattern."""
    ids, days = ["001", "01", "1", "NA", "=A1", "<b>"], pd.date_range("2024-01-01", periods=90)
    rates = np.outer([3, 6, 12, 25, 50, 100], 1 + 0.5 * (days.dayofweek == 5))
    return pd.DataFrame(
        {
            "item": np.repeat(ids, len(days)),
            "date": np.tile(days, len(ids)),
            "sales": rng().poisson(rates).ravel(),
            "department": np.repeat(["food", "home"], 3 * len(days)),
        }
    )
