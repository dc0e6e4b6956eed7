"""Rules about the source that import contracts cannot state."""

import ast
import re
from collections import Counter
from pathlib import Path

import covercast
from covercast import tuning

SOURCE = Path(covercast.__file__).parent
TUNED = [
    *SOURCE.glob("combination/*.py"),
    *SOURCE.glob("calibration/spreads/*.py"),
    *(
        SOURCE / f"panel/knowledge/{name}.py"
        for name in ("endings", "kinds", "likeness", "silences", "smoothing", "windows")
    ),
    *(SOURCE / f"backtesting/{name}.py" for name in ("cases", "sample_size", "volatility")),
    *(
        SOURCE / f"panel/drivers/{name}.py"
        for name in ("demand", "encoding", "model", "regression", "responses", "seasons", "vintage")
    ),
    SOURCE / "calibration/strata.py",
]
# Names for what is not a matter of tuning: positions, the calendar, the size of a chunk, the width of a hash.
PLAIN_LINES = re.compile(r"rtol=|= range\(5\)|^_HOURS, _DAYS =|^_CHUNK_VALUES =|>> np.uint64")


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text("utf-8")) for path in SOURCE.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_tuned_constants_are_only_in_tuning():
    def is_tuned(node):
        # Under a ten-thousandth is a guard against dividing by zero.
        is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
        return is_number and node.value not in (0.5, 1, 2) and node.value >= 1e-4

    found = []
    for path in TUNED:
        text = path.read_text("utf-8")
        lines = [text.splitlines()[node.lineno - 1] for node in ast.walk(ast.parse(text)) if is_tuned(node)]
        found += [f"{path.name}: {line}" for line in lines if not PLAIN_LINES.search(line)]
    assert found == []


def test_each_tuned_constant_is_used_and_described():
    used = set(re.findall(r"tuning\.([A-Z_]+)", "".join(path.read_text("utf-8") for path in SOURCE.rglob("*.py"))))
    assert used == {name for name in vars(tuning) if name.isupper()}
    body = ast.parse(Path(tuning.__file__).read_text("utf-8")).body[1:]
    assert [type(node) for node in body] == [ast.Assign, ast.Expr] * (len(body) // 2)
