import os
import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example_prints_finite_results(example, capsys):
    if example.stem.endswith("_log") and not os.environ.get("COVERCAST_FULL_TESTS"):
        pytest.importorskip(example.stem.removesuffix("_log"))
    runpy.run_path(str(example), run_name="__main__")
    words = capsys.readouterr().out.lower().split()
    assert words and not {"nan", "inf", "-inf"} & set(words)
