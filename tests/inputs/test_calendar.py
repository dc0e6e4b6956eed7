"""A calendar keeps the grid that it has laid out, which must not show in its answers."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_index_equal

from covercast.panel.calendar import Calendar


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("freq", ["D", "B", "W-FRI", "MS", "QE"])
def test_answers_do_not_depend_on_earlier_questions(freq, zone):
    times = pd.date_range("2022-01-01", periods=130, freq=freq, tz=zone)
    calendar = Calendar.through(times[10:], freq)
    for wanted in ([3, 0], [100], [-10, 5], [7, 7, 2], [119, 100], [50]):
        periods = np.array(wanted)
        for shift in (0, 1):
            found, on_grid = calendar.periods(times[periods + 10] + pd.Timedelta(shift, "h"))
            assert found.tolist() == wanted
            assert on_grid.tolist() == [not shift] * len(wanted)
        assert_index_equal(calendar.times(periods), times[periods + 10])
