"""Every tuned constant of the reading of sales, the spread and the combination. A test keeps others out of that code.

Levels and errors are in volatilities, which are a series' mean absolute change. A path is one window of `horizon`
outcomes. `benchmarks/allowances.py` measures each allowance by setting it to the value that its note calls off.

Saved networks depend on the history, baselines, seasons, effects and features: to change one of those is to
change the saved format.
"""

# What sales say about demand. Spans are in days unless they say periods, and integer times count as days.

YEAR, MEMORY_DAYS, MEMORY_PERIODS = 364, 1100, (36, 750)
"""A year in whole weeks; how far back a series' usual values are looked for, and the range of that in periods."""
PERSISTENCE, RECENT_PERIODS = 3, 14
"""So many like values are no accident, and if they are this near each other they are a new level."""
SPIKE_RATIO, SPIKE_UNITS = 3, 10
"""A spike is over this many times its series' second highest value, plus so many units for a count."""
SPIKE_DOUBT, NO_SALES = 8, 0.1
"""That ratio grows by this over the number of earlier sales, where none counts as so many."""
EVENT_RATIO, EVENT_SHARE, FEAST_DRIFT, HABIT_SHARE = 10, 0.3, 7, 0.1
"""It grows this much on a new feature, a date when this share of sellers jump, within these days of a like value last
year, or for a repeat that is rarer than this share of sales."""
LUMP_SHARE, FEWEST_LUMPS, MISTYPED_RATIO = 0.002, 10, 1000
"""A spike's outcome stops at the ratio that this share of cells reach, or so many. Past the last ratio none is real."""
GROSS_RATIO, SLIP_RATIO = 10, 100
"""A spike of this ratio earns a warning. A new level of the second that ends within a week was a slip after all."""
ABSURD_CHANCE, RATE_PERIODS, SHORTEST_SILENCE = 1e-9, 24, 7
"""A run of zeros is absurd at this chance, by the rate over at least so many periods, and if it lasts this long."""
STOPPED_IN_STOCK, STOPPED, ENDED = 28, 182, 42
"""An item is discontinued after an absurd run this long in stock, or this long in any case, or so long without rows."""
FEWEST_FOR_SHUTDOWN, SEASON_NOTICE = 5, 91
"""So many series that all fall silent are shut, not discontinued; and how long ahead a second season is allowed for."""
SHUT_WEEKS, TIMES_SHUT = 8, 2
"""A day that sold next to nothing is judged by so many of its weekday. Shut so often running, a date will be again."""
STOPPED_COUNT, STOPPED_SHARE = 0.2, 0.05
"""The most that a count is then forecast to sell in a period; under this share of its old level it gets no order."""
AHEAD_SHARE = 0.01
"""The share of series that may run ahead of the date that counts as today."""
LAUNCH_PERIODS, STEADIEST = 4, 0.01
"""The first periods on sale that stand in for those before; and the least squared variation of steady sales."""
BRIDGED_PERIODS = 2
"""Totals are still scored across so many unknown periods in a row."""
STAND_IN_HALF_LIVES = (4, 24, 48, 12)
"""The memories of a stand-in's two levels and its noise, in periods, and of its season, in cycles."""
GAP_PATIENCE = 3
"""Over a gap, a level gives way to one with a longer memory this many times as slowly as it forgets."""
SEASON_VARIANCE, FEATURE_VARIANCE = 0.04, 0.25
"""The variance expected of a stand-in's seasonal factors, and of the effects of features."""
GAMMA_LIFT, LEAST_NEWS = 1.0, 0.1
"""How many means below zero a measurement's gamma law starts, and the least that sales must add to it to be scored."""
USUAL_DISPERSION, DISPERSION_PRIOR, DISPERSION_RANGE = 0.1, 20, (1e-6, 3)
"""The first guess at a series' squared variation beyond a count's own, the information behind it, and its range."""
POISSON_SHARE, RAREST_DRAW = 0.9, 0.001
"""A count's dispersion cannot err below zero, so this share of its own variance is used; the tail where draws stop."""
ODD_SHARE, COUNT_PANEL = 0.02, 0.9
"""A count may have one fraction, and this share more. With so many counts, a panel's errors follow their rules."""
RETURNS_SHARE, RETURNS_RUN = (0.1, 0.25), (3, 5)
"""Negative values are returns up to this share of periods, and short of so many in a row: in general, and in sales."""
SIGNED_PANEL, PANEL_SAMPLE = 0.6, 500
"""Where this share of series is signed, so are all that are not counts. Shares of the panel are taken of so many."""
LIKE_DAYS, LIKE_BINS, LIKE_RIDGE, LIKE_OFFSET, LIKE_FOLDS = 91, 20, 1.0, 0.1, 10
"""Like items: the span of their level, the bands of a numeric column, the items' worth of evidence for no effect, what
is added before a log, in median levels, and the folds that keep an item out of its own estimate."""
STAND_IN_LAUNCHES = 2000
"""Windows of established items that stand in for launches, where those are too few."""

# Drivers: seasons, events and responses to features. Saved drivers depend on the regressors.

VINTAGES = (0.8, 0.65, 0.5, 1 / 3, 1 / 6, 0)
"""Drivers are learned as of these shares of the usual series' length before the end."""
DRIVER_DAYS, DRIVER_PERIODS = 1130, (72, 1200)
"""Each reads a little over three years, within this range of periods."""
RELEVANT_MEMORIES = 1.5
"""A longer history counts as this many times that, for vintages and for the backtest."""
DRIVER_CELLS, FEATURE_COST, PRIOR_SERIES, MOST_GROUPINGS = 1_000_000, 0.25, 150, 3
"""A large panel is sampled to so many cells, with a feature as this share of one; the series that a prior needs; and
the most static columns that make groups."""
CYCLES_SEEN = {"week": 3, "month": 3, "year": 0.85, "52 weeks": 1.5}
"""How much of a cycle the history must hold before it is modelled."""
MOST_HARMONICS = {"week": 3, "month": 7, "year": 52, "52 weeks": 26}
"""Its finest detail."""
EVENT_SPELLS = (
    *((0, 0, 2), (-1, -1, 1), (1, 1, 1), (-2, -2, 0.5), (2, 2, 0.5)),
    *((-3, -1, 0.7), (-7, -1, 0.7), (-14, -1, 0.3), (1, 7, 0.4)),
)
"""The spells around an event that each have an effect: the first day, the last, and the effect's usual size."""
FIRST_NOISE, LEAST_NOISES, SHORT_MEMORY = (0.3, 0.02, 0.003, 1e-7), (1e-4, 0, 0, 0), 0.1
"""The first guess at each kind of noise, its least, and the squared frequency below which a short memory is flat."""
PRIOR_ROUNDS, USUAL_SIGNAL, MOST_SIGNAL = 6, (0.5, 0.15), 100
"""The rounds in which priors are fitted; where nothing tells, an effect's variance over its estimate's, for a group
and for one series; and the most that it is then taken to be."""
SHIFT_DAYS, SHIFT_JUMPS = 28, 3
"""A lasting shift is a jump between the means of so many days, this many times the usual one, after which no such mean
is among the earlier ones."""
STEADY_SHARE = 0.8
"""An item out of season is expected back if a year ago it then sold on this share of periods."""
LEVERAGE_SHARE = 0.9
"""Past errors are enlarged for this share of what the drivers took from them."""
LOG_LIFT, LOG_EFFECT_RANGE = 0.1, (-5, 4)
"""The share of the expected demand that is added before a log, and the range of the log of a factor."""
MOST_LABELS, DIP_DAYS, FEATURE_REACH = 9, 7, (1.5, 10)
"""The categories of a feature that get a response; how long one lingers; and how many times its largest move is
believed, where effects multiply and where they add."""
SLIP_SHARE, SLIP_MOVES, SLIP_FACTOR = 0.01, 10, 4
"""A feature's usual reach leaves out this share of its changes. A slip is so many times as far or, for an amount
such as a price, beyond the reach that is believed and off by this factor."""
RESPONSE_DAYS, RESPONSE_PERIODS = 56, 13
"""Responses are measured against a moving level of so many days, and at least so many periods."""
RESPONSE_VARIANCE, RESPONSE_NOISE, RESPONSE_ROUNDS, OWN_ROUNDS = 0.003, 0.01, 4, 2
"""One series' worth of belief in how much responses differ, and in noise; the steps to fit all, and one series."""
ADDITIVE_LOSS = 0.9
"""Effects add, in place of multiplying, if that leaves no more than this share of the error."""
FEAST_DOUBT, HOLIDAY_DOUBT = ((-7, 1, 0.15), (-3, 0, 0.15), (-7, 7, 0.05)), ((-3, 1, 0.05), (0, 0, 0.15))
"""The doubt, as the log of a factor, in spells around a great feast or a user's event that was never seen; and around
any other holiday. Off: no spell has a size."""
REPEAT_DOUBT, SHARP_HARMONIC = 0.4, 8
"""An event's effect may be off by this share over the times it was seen, as may the year's harmonics from this on."""

# The trees of "auto". Saved trees depend on their inputs.

TREE_WINDOW_BY_SEASON, TREE_WINDOW, TREE_SEASONS = {7: 112, 24: 504, 52: 60}, 48, 4
"""The periods that they read; at other frequencies so many periods or seasons, whichever is longer."""
TREE_HALF_LIVES, TREE_STRETCH = (0.7, 2, 6, 18, 60), (1, 3)
"""The memories of the levels, whose middle three make the base; and how much longer they are in a long window."""
TREE_LAGS, TREE_CYCLES, TREE_PATTERN_HALF_LIVES = 3, 8, (1, 4)
"""The latest values and cycles that are read, and the memories of the patterns in those cycles."""
LEAST_UNIT, COUNT_UNIT = 0.01, 0.2
"""Added to the mean change to make the unit of the target: a share of the level, and of one for a count."""
TREE_ROWS, STEPS_A_PAIR = 36_000, 4
"""The rows that are trained on, and how many of them come from one origin of a series."""
HUBER, WILD_TARGET = 1.0, 15
"""The error, in units, past which a steady seller's outcome pulls no harder; and the most that any counts as."""
N_TREES = 70
"""Few and small: larger models learn the shocks of the dates that they saw, and do worse."""
TREES = {
    "learning_rate": 0.1,
    "num_leaves": 14,
    "feature_fraction": 0.5,
    "lambda_l2": 50,
    "min_data_in_leaf": 100,
    "max_bin": 63,
}
"""LightGBM's settings."""

# The history that a case holds

WINDOW_BY_SEASON = {7: 182, 12: 66, 24: 504}
"""Half a year of days, five years of months, three weeks of hours."""
SHORTEST_WINDOW, WINDOW_SEASONS = 112, 2.5
"""At other frequencies: so many periods or seasons, whichever is longer."""
WINDOW_HORIZONS, LONGEST_WINDOW_FOR_HORIZON = 4, 512
"""A long horizon stretches the window to this many horizons, up to so many periods."""
LONG_WINDOW = 400
"""A longer window holds short periods, such as hours, and takes the second of each pair of half-lives below."""
NEGATIVE_LIFT, HIGHEST_LEVEL = 50, 200
"""How far above zero a history that goes negative is lifted, and down to what level a higher one is brought."""

# A stale backtest

STALE = 4 / 3
"""A backtest with this many times the final learner's error is tried against a refit, which must win by as much."""
STALENESS_CELLS, STALENESS_PAIRS = 8_000, 1_000
"""That ratio is measured on no more forecasts than this."""
REFITS, ORIGINS_A_REFIT, PAIRS_A_REFIT = 6, 8, 64
"""A stale backtest is replaced by about so many refits, each serving so many origins, or pairs where series are few."""

# Past volatility

FEWEST_CHANGES, VOLATILITY_OF_SIZE = 3, 0.25
"""With fewer changes, a series that is not a count is taken to move by this share of its size."""
SEASONAL_CHANGES = 12
"""The changes beyond one season that it takes to measure volatility from season to season."""
LEAST_COUNT_SPREAD = 0.5
"""A count errs by whole units, so its spread is at least this."""
DORMANT_QUANTILE = 0.05
"""A series with no volatility of its own takes this quantile of the panel's."""
STEP_GROWTH, TOTAL_GROWTH, GROWTH_GUESS = (0.0, 1.5), (0.5, 2.5), 0.25
"""The range of the power of the step by which errors grow, for steps and totals, and a guess above its low end."""
WILD_SHARE = 0.01
"""The share of extreme errors that is capped when growth, or how series move together, is measured."""

# Baselines

LEVEL_HALF_LIVES = (0.5, 2, 6, 18, 60), (0.5, 4, 18, 54, 180)
"""The memories of the smoothed levels, in periods."""
TREND_WIDTH, GROWTH_HALF_LIFE, MOST_GROWTH = 12, 24, 0.5
"""The least width of the average that seasons are measured against, the memory of its growth, and the most growth."""
DRIFT_CYCLES = 0.25
"""The memory, in seasons, of the drift that is added to the last season."""
BASELINE_CEILING = 3
"""No baseline passes this many times the highest value in the window."""

# Seasons

SLOW_SEASON, FAST_SEASON, WEEKLY_SEASON = 12, 1.25, 2
"""The half-lives, in cycles, of the two seasonal patterns and of the week in hourly data."""
LEAST_SIGNAL, LEAST_FACTOR, LEAST_FREEDOM = 0.05, 0.01, 0.01
"""Floors on the share of a pattern that is signal, on a factor, and on the degrees of freedom left for noise."""
UNREPEATED_FROM = 0.7
"""From this inverse count of cycles up to 1, noise is judged more and more by roughness."""
PROFILE_LEVEL, PROFILE_PRIOR = 3, 10
"""The level past which a series has no more say in the panel's pattern, and the mass that pulls it to flat."""
CYCLE_SAMPLE, CYCLE_CLIP, CYCLE_ECHO, CYCLE_SIGMAS = 256, 5, 0.15, 3.5
"""To find a cycle: the windows read, a cap on changes, and the autocorrelation needed, also in standard errors."""

# Effects of known-future features

EFFECT_WIDTH = 28
"""Effects are measured against a moving average of this many periods."""
EFFECT_VARIANCE, EFFECT_RIDGE = (1e-5, 1), 1e-3
"""The range of an effect's variance between series, and the evidence that pulls it to zero."""
EFFECT_RANGE, EFFECT_OFFSET = (0.02, 20), 0.1
"""The range of the factor by which features move the target, and what is added before a ratio or log of it."""

# The network's features

ERROR_HALF_LIVES, ERROR_SEASON = ((3, 12, 48), (6, 24, 168)), 6
"""The memories of the baselines' past errors: in periods, and in cycles for each place in the season."""
ERROR_PRIOR, ERROR_PRIOR_FADE = 4, 8
"""The weight of one volatility in a mean of past errors, and the count of errors at which that is quartered."""
FAR_LAG_SHARE = 0.25
"""Past errors are measured half a horizon ahead, but no further than this share of the window."""
LEAST_NOISE, COUNT_NOISE = 0.05, 0.3
"""Added to the usual error: in volatilities, and in units for counts, however quiet they have been."""
TOTAL_NOISE_POWER, DISAGREEMENT_SHARE = 0.4, 0.5
"""A cell's unit is its noise, averaging out over a total by this power, plus this share of the baselines' spread."""
LOG_OFFSET, DISTANCE_OFFSET, MOST_AGE = 0.02, 0.1, 24
"""What is added before a log, and to the learner's distance from the baselines; the oldest age that is told apart."""
RANGE_TAIL, RANGE_SAMPLE, MOST_DEVIATIONS, LEAST_DEVIATION = 0.002, 5000, 4, 0.05
"""Features are clipped to these tails of so many training cells, and to so many padded standard deviations."""

# The network and its training

HIDDEN_UNITS, LOGIT_RANGE, LOG_SCALE_RANGE, LEAST_SCALE = 32, (-20, 20), (-6, 3), 0.05
"""Its width, the ranges of its outputs, and the floor of its expected error in units."""
LEARNER_LOGIT = 1.0
"""The learner starts with more say than any one baseline."""
LOSS_QUANTILES, LOGISTIC_SCALE, EXPECTED_LOSS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975), 0.7, 2.2
"""The loss is pinball at these quantiles of a logistic law with a mean size of about one; that law's own loss."""
LOSS_POWER, MOST_LOSS = 0.75, 100
"""The power of the scale that divides the loss, and the loss in scales past which an outcome pulls no harder."""
TRAINING_STEPS, WARM_UP_STEPS, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 200, 10, 512, 0.02, 2.5
"""The schedule."""
ADAM_RATES, ADAM_EPSILON, BIAS_SPEED = (0.1, 0.02), 1e-3, 3
"""One less Adam's betas, and its epsilon. Output biases are few and well determined, so they move faster."""
TRAINING_CELLS, TRAINING_VALUES, FEWEST_PAIRS = 120_000, 4_000_000, 200
"""Training samples a large backtest: so many cells, or values of history and features, but no fewer pairs."""

# Cross-fitting, and the choice between a network and past volatility

DATE_SPANS, FOLDS = 9, 3
"""The backtest's dates are cut into spans, which are dealt to folds."""
FEWEST_CELLS, FEWEST_PATHS, FEWEST_SPANS = 60, 3, 6
"""With a smaller backtest, no network is trained."""
PATHS_TOGETHER = 3
"""Series that move together still differ in ways that can be learned: for training, they count this much more."""
CHOICE_LEVELS, CHOICE_CAP = (0.5, 0.9), 0.995
"""The two are compared by the loss of these intervals, capped at this quantile."""
QUANTILE_SHARES, QUANTILE_OFFSET = (0.5, 0.0, 0.9), 0.3
"""A learner's own quantiles have the first share of the spread, unless another proves better; `TSCQR` takes the last.
Their tails get this much of the learned ones first, since they may have no width."""
REGRESSOR_FLOOR = 0.1
"""A user's regressor may predict zero or less, so its spread stops at this share of the mean error."""
PERIODS_TO_REFIT = 14
"""`retrain` tests the backtest for staleness, and fits the spread again, once it is this old."""
RETRAINING_DAYS = 28
"""The nightly job trains its learner again after so many days of new sales, unless it is told otherwise."""

# Pools

STRATUM_SIZE, MOST_STRATA, BLOCK_SIZE = 2_000, 6, 4_000
"""The scores that a stratum needs, the most strata, and the scores that a block of steps needs in each."""

# Allowances for what a backtest cannot show

PATHS_FOR_SIGNS = 100
"""Symmetry: with fewer independent paths, skew is mostly luck, and both tails use absolute scores. Off: 0."""
HISTORY_MARGIN, NETWORK_MARGIN = 0.5, 1.5
"""Margin: scores grow by this over the independent paths, as few understate the next error. Off: 0, 0."""
AMPLE_PATHS, AMPLE_TOTALS, SHORTAGE_POWER = 300, 600, 0.75
"""Shrinkage: the network's weights decay harder by this power of the shortfall from so many paths. Off: power 0."""
HINDSIGHT_PATHS = 2.0
"""Hindsight: with this many paths, a network has to halve the loss to be believed. Off: 0."""
YOUNG_QUANTILE, YOUNG_DOUBT, YOUNG_POWER = 0.1, 2, 0.35
"""Youth: series younger than this quantile of the backtest's widen, by this power of their doubt. Off: power 0."""

BLIND_POWER = 0.2
"""Blindness: the spread grows by this power of the time since demand was last seen. Off: 0."""

# How errors follow the forecast

COUNT_OFFSET, UNIT_OFFSET = 0.03, 0.05
"""What is added to a forecast before a ratio is taken: to a count, and to anything else in rough errors."""
USUAL_POWER, COUNT_POWER = 0.75, 0.5
"""Errors follow a power of the forecast: its prior, and its least for counts."""
BETWEEN_PRIOR, WITHIN_PRIOR = 1, 5
"""The weight, for each step, of that prior against differences between series, and of those against moves within."""
MOST_RETURNS = 0.1
"""A series whose negative values add up to no more than this share of its sum is still an amount."""
FORECAST_TAIL = 0.001
"""The share of the backtest's forecasts at each end that lies outside its range."""
LEAST_UNDERSHOOT = 0.1
"""A forecast below zero by no more than this share of its series' mean stands for nothing, not for a negative value."""

# Repeat orders

N_PATHS, TAIL_FOCUS = 128, 2.5
"""The paths of an item's demand, and the power by which they crowd into its upper tail."""
INDEPENDENT_PATHS, LATER_GROWTH = 10, 0.75
"""The backtest paths' worth of belief that steps are independent; the power by which errors grow past the horizon."""
N_LEAD_TIMES, LATER_ORDERS = 32, 32
"""The equally likely values that stand for an uncertain lead time; the most later orders that may overtake one."""
RUN_REVIEWS, PLAYED_REVIEWS, PLAYED_VALUES = 32, (2048, 6144), 20_000_000
"""The policy is played in runs of so many reviews; the fewest and most in all, and the most values of their paths."""
DRAWN_WEIGHT = 0.15
"""What a review with drawn demand counts for, beside one from the backtest."""
COST_MEMORY, MISSES_IN_MEMORY, REVIEWS_IN_MEMORY = 24, 0.6, 1000
"""The half-life of past reviews for a cost; for a target, it holds so many misses an item; and so many in all."""
EVENNESS = 0.1
"""For a fill rate, the share of holding that is counted as the cycle goes by, and not at the ends of its periods."""
COST_FACTORS = (0.22, 0.37, 0.6, 1, 1.7)
"""The corrections to the cost of a shortage that are tried."""
TARGET_PLAYS, TARGET_TOLERANCE = 14, 0.01
"""The most plays in the search for a target, which ends once the miss rate is within this share of the one allowed."""
FORCED_RATIO = 2
"""An order is flagged if it is this many times both the need and a cycle's demand, or the need its best sales."""
EXPIRED_SHARE = 0.01
"""It is also flagged where this share of the cycle's demand comes after it has expired."""
