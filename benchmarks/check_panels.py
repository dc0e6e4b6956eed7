"""Check rebuilt data against the catalogue, before any benchmark runs on it.

    python benchmarks/check_panels.py --panels DIR --data DIR

`catalog/catalog.json` describes the arena's panels, and `catalog/data.json` the other data sets.
"""

import argparse
import json
import math
from pathlib import Path

import pandas as pd

CATALOG = Path(__file__).with_name("catalog")


def facts(df):
    """What the catalogue keeps under `check`. Sums catch wrong values, and one weighted by time catches a shift."""
    found = {"rows": len(df), "columns": list(df)}
    sums = df.select_dtypes(["number", "bool"]).astype(float).sum().to_dict()
    if "unique_id" in df:
        found |= {"series": df["unique_id"].nunique(), "first": str(df["ds"].min()), "last": str(df["ds"].max())}
        sums["y times period"] = (df["y"].astype(float) * df["ds"].rank(method="dense")).sum()
    return found | {"sums": {name: round(float(total), 4) for name, total in sums.items()}}


def differences(path, entry):
    if not path.exists():
        yield "the file is missing"
        return
    df = pd.read_parquet(path)
    found, expected = facts(df), dict(entry["check"])
    for name, total in expected.pop("sums").items():
        if not math.isclose(found["sums"].get(name, math.nan), total, rel_tol=1e-9):
            yield f"the sum of {name} is {found['sums'].get(name)}, not {total}"
    for name, value in expected.items():
        if found.get(name) != value:
            yield f"{name}: {found.get(name)}, not {value}"
    if "ids" in entry and set(df.get("unique_id", [])) != set((CATALOG / entry["ids"]).read_text().splitlines()):
        yield f"the ids are not those in {entry['ids']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--panels", type=Path, metavar="DIR")
    parser.add_argument("--data", type=Path, metavar="DIR")
    options = parser.parse_args()
    if not (options.panels or options.data):
        parser.error("give --panels, --data or both")
    wrong = False
    for folder, file in ((options.panels, "catalog.json"), (options.data, "data.json")):
        for name, entry in json.loads((CATALOG / file).read_text()).items() if folder else ():
            problems = list(differences(folder / f"{name}.parquet", entry))
            print(f"{name}: {'; '.join(problems) or 'as in the catalogue'}")
            wrong |= bool(problems)
    raise SystemExit(wrong)


if __name__ == "__main__":
    main()
