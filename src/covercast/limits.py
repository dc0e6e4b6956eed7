"""Sizes past which input is refused up front. Each is well above what a demand job brings."""

MAX_HORIZON = 1_000
MAX_ROWS = 200_000_000
# Of a file that is not Parquet, once unpacked; and of any table in a file.
MAX_FILE_BYTES = 8_000_000_000
MAX_COLUMNS, MAX_CELLS = 20_000, 2_000_000_000
# Distinct names of the user's own events.
MAX_EVENT_NAMES = 100
# Rows that `gaps="zero"` may add in one call.
MAX_FILLED_ROWS = 50_000_000
# Numbers in one forecast (series by horizon), backtest, sample, table of marginal benefits or set of adaptive states.
MAX_VALUES = 200_000_000
