"""Data that ships with covercast, for trying it out."""

from importlib import resources

import pandas as pd

__all__ = ["load_grocery"]


def load_grocery() -> pd.DataFrame:
    """Daily units sold in 300 grocery categories through 2017.

    The data is summed from The Complete Journey by 84.51°, released under CC0 through the R package
    `completejourney`. Nothing was sold on 25 December.

    Returns:
        109,500 rows sorted by category and day: `unique_id` (the category), `ds` (the day), `y` (units)
        and the static feature `department`.

    Examples:
        >>> from covercast.datasets import load_grocery
        >>> sales = load_grocery()
        >>> list(sales), sales.unique_id.nunique()
        (['unique_id', 'ds', 'y', 'department'], 300)
    """
    with (resources.files(__name__) / "grocery.parquet").open("rb") as file:
        return pd.read_parquet(file)
