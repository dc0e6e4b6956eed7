"""A learner, a spread model and a method from outside the package, through the public names alone."""

import re
import subprocess
import sys
import textwrap
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from panels import fitted, linear, long_frame, numbers, sales, split
from seeds import seed
from statsforecast import StatsForecast
from statsforecast.models import Naive

from covercast import (
    ACI,
    MSCP,
    PID,
    TSCQR,
    Calibrator,
    ConformalForecaster,
    EnbPI,
    InputError,
    Method,
    NexCP,
    Specification,
    SpreadModel,
    backtest,
    compare,
    newsvendor,
)
from covercast.distributed import DistributedForecaster
from covercast.learners import Learner, Prediction

TRAIN, TEST = split(sales(12, 120, counts=False), 4)


class Last(Learner):
    needs_training = False

    def fit(self, history, horizon):
        raise AssertionError("It needs no training.")

    def predict(self, request):
        point = np.repeat(request.history.targets(1), request.horizon, axis=1)
        return {"m": Prediction(point, {0.1: point / 2, 0.9: point * 2})}


class Clock(Learner):
    """On a target that counts the days, it forecasts the last day that it was trained on."""

    def fit(self, history, horizon):
        self.seen = history.to_frame()["y"].max()
        return self

    def predict(self, request):
        shape, past = (len(request), request.horizon), request.history.targets(500)
        spies = {"trained": self.seen, "newest": past[:, -1:], "oldest": np.nanmin(past, axis=1, keepdims=True)}
        planned = request.to_frame()["day"].to_numpy().reshape(shape)
        return {name: Prediction(np.zeros(shape) + values) for name, values in {**spies, "planned": planned}.items()}


DAYS = long_frame(np.tile(np.arange(80.0), (3, 1)), np.arange(80)).assign(day=lambda df: df["y"])


@dataclass
class Answering(Learner):
    answer: object

    def predict(self, request):
        return self.answer(np.ones((len(request), request.horizon)))


@dataclass
class Spread(SpreadModel):
    function: object

    def predict(self, cases):
        return self.function(cases)


@dataclass
class Weighted(Method):
    weights: object
    refit: bool = False

    def specification(self):
        return Specification(weights=self.weights, weighted_refit=self.refit)


def test_a_learner_gives_what_the_same_model_gives_through_an_adapter():
    # Only ours gives quantiles unasked, and this scale does not read them.
    ours, theirs = (
        fitted(TRAIN, each, n_windows=10, method=MSCP(scale="history"))
        for each in (Last(), StatsForecast([Naive(alias="m")], "D"))
    )
    for model in (ours, theirs):
        model.update(TEST).retrain()
    assert_frame_equal(ours.predict_interval(), theirs.predict_interval())
    assert_frame_equal(*(newsvendor(each.predict_distribution().total(), 4, 1) for each in (ours, theirs)))


def test_a_learner_sees_nothing_after_its_origin_and_is_not_changed():
    learner = Clock()
    frame = backtest(learner, DAYS, 3, n_windows=6, refit=2, input_size=20).to_frame()
    assert (frame["newest"] == frame["cutoff"]).all()
    assert (frame["oldest"] == frame["cutoff"] - 19).all()
    assert (frame["planned"] == frame["ds"]).all()
    assert list(frame.groupby("cutoff")["trained"].max()) == [61, 61, 67, 67, 73, 73]
    assert not hasattr(learner, "seen")


def test_a_frame_of_history_holds_one_origin():
    class Framed(Learner):
        def predict(self, request):
            names, past = request.history.columns, request.history.to_frame()
            newest = past.groupby(names.id)[names.target].transform("max").groupby(past[names.id], sort=False).last()
            return Prediction(np.tile(newest.to_numpy()[:, None], request.horizon))

    days = DAYS.rename(columns={"unique_id": "item", "y": "units"})
    model = ConformalForecaster(Framed(), 3).fit(days[days["ds"] < 70], id_col="item", target_col="units")
    scored = model.update(days[days["ds"] >= 70]).backtest_.to_frame()
    assert (scored["Framed"] == scored["cutoff"]).all()
    Framed.is_batched = True
    with pytest.raises(InputError, match="several origins"):
        fitted(DAYS, Framed())


def test_a_batched_learner_gives_the_same_backtest():
    batched = Clock()
    batched.is_batched = True
    assert_frame_equal(*(backtest(each, DAYS, 3, refit=4).to_frame() for each in (batched, Clock())))


def test_each_training_starts_from_the_untrained_learner(tmp_path):
    class Counting(Learner):
        fits = 0

        def fit(self, history, horizon):
            self.fits += 1
            return self

        def predict(self, request):
            return Prediction(np.full((len(request), request.horizon), self.fits))

    fitted(TRAIN, Counting()).retrain().save(tmp_path)
    assert (ConformalForecaster.load(tmp_path).retrain().predict_interval()["Counting"] == 1).all()


def test_working_in_place_on_what_is_given_changes_no_order():
    class Careless(Last):
        def predict(self, request):
            answer = super().predict(request)
            request.history.last[:] -= 1
            request.history.series[:] = 0
            return answer

    def careless(cases):
        size = cases.point
        size += 1
        return size

    models = (
        fitted(TRAIN, learner, method=MSCP(scale=Spread(spread)))
        for learner, spread in ((Careless(), careless), (Last(), lambda cases: cases.point + 1))
    )
    forecasts = [model.update(TEST).predict_distribution() for model in models]
    assert_frame_equal(*(newsvendor(each, 4, 1) for each in forecasts))
    assert_frame_equal(*(newsvendor(each.total(), 4, 1) for each in forecasts))


def test_a_learner_that_scores_out_of_bag_is_trained_once_on_everything():
    learner = Clock()
    learner.scores_out_of_bag = True
    for run in (backtest(learner, DAYS, 3), fitted(DAYS, learner, 3, method=EnbPI()).backtest_):
        assert (run.to_frame()["trained"] == 79).all()


def test_a_forecast_outlives_the_retraining_of_a_learner_that_changes_itself():
    model = fitted(DAYS[DAYS["ds"] < 60], Clock(), 3)
    state = model.state_
    model.update(DAYS[DAYS["ds"] < 70]).retrain()
    assert (state.backtester.learner.seen, model.state_.backtester.learner.seen) == (59, 69)


def test_its_quantiles_are_corrected_as_the_same_columns_would_be():
    run, model = backtest(Last(), TRAIN, 4, n_windows=10), fitted(TRAIN, Last(), n_windows=10, method=TSCQR())
    points = model.predict_interval()[["unique_id", "ds", "m"]].eval("lo = m / 2\nhi = m * 2")
    spelled = {"lo": "m-lo-80.0", "hi": "m-hi-80.0", "m-lo-80": "m-lo-80.0", "m-hi-80": "m-hi-80.0"}
    calibrator = Calibrator(TSCQR(), random_state=seed()).fit(run.to_frame().rename(columns=spelled), TRAIN)
    assert_frame_equal(calibrator.predict_interval(points.rename(columns=spelled)), model.predict_interval())


def test_training_weights_reach_a_learner_that_takes_them():
    class Weighing(Learner):
        def fit(self, history, horizon):
            age = history.last.max() - history.to_frame()["ds"]
            np.testing.assert_allclose(history.sample_weight(), 1 / (1 + age))
            self.level = 1.0
            return self

        def predict(self, request):
            return Prediction(np.full((len(request), request.horizon), self.level))

    method = Weighted(lambda age: 1 / (1 + age), refit=True)
    with pytest.raises(InputError, match="takes sample weights"):
        fitted(DAYS, Weighing(), method=method)
    Weighing.takes_weights = True
    assert fitted(DAYS, Weighing(), method=method).models_ == ["Weighing"]


def test_a_missing_forecast_is_the_recent_mean():
    found = fitted(TRAIN, Answering(lambda ones: Prediction(ones * np.nan))).predict_interval(h=1)
    np.testing.assert_allclose(found["Answering"], split(TRAIN, 28)[1].groupby("unique_id")["y"].mean())


def test_partitions_share_the_whole_frames_frequency(tmp_path):
    sparse = TRAIN[(TRAIN["unique_id"] < "s006") | (TRAIN["ds"].dt.dayofweek == 0)]
    sparse = sparse.assign(store=(sparse["unique_id"] < "s006").astype(int))
    for learner in ("auto", Last()):
        cluster = DistributedForecaster(ConformalForecaster(learner, 4, gaps="zero"), tmp_path, partition_by="store")
        assert set(cluster.fit(sparse).predict_interval(50)["ds"]) == set(TEST["ds"])


def test_a_spread_gives_exact_ranks_of_errors_over_it():
    method = MSCP(scale=Spread(lambda cases: 1 + cases.point), symmetric=False)
    model = fitted(TRAIN, Last(), 1, n_windows=20, method=method)
    past, found = model.backtest_.to_frame(), model.predict_interval(80)
    scores = np.sort((past["y"] - past["m"]) / (1 + past["m"]))
    np.testing.assert_allclose(found["m-hi-80"], found["m"] + (1 + found["m"]) * scores[int(np.ceil(241 * 0.9)) - 1])


@pytest.mark.parametrize("steps", [None, 3])
def test_a_spread_that_memorises_errors_gains_nothing_by_it(steps):
    class Memory(SpreadModel):
        def fit(self, cases):
            self.sizes = dict(zip(zip(cases.series, cases.origin, strict=True), np.abs(cases.errors), strict=True))
            return self

        def predict(self, cases):
            assert np.isnan(cases.actual).all()
            unseen = np.full(cases.point.shape[1], np.nan)
            return np.nan_to_num(
                [self.sizes.get(key, unseen) for key in zip(cases.series, cases.origin, strict=True)], nan=1
            )

    forecasts = [
        fitted(TRAIN, Last(), method=MSCP(scale=each)).predict_distribution()
        for each in (Memory(), Spread(lambda _: 1.0))
    ]
    assert_frame_equal(*((each.total(steps) if steps else each).interval() for each in forecasts))


def test_a_methods_weights_are_those_of_the_scores():
    ours, theirs = (fitted(TRAIN, method=each) for each in (Weighted(lambda age: 0.9**age), NexCP(decay=0.9)))
    assert_frame_equal(ours.predict_interval(), theirs.predict_interval())
    assert not np.array_equal(numbers(ours.predict_interval()), numbers(fitted(TRAIN).predict_interval()))


@pytest.mark.parametrize(
    "method", [ACI(EnbPI(3)), PID(EnbPI(3)), NexCP(EnbPI(3)), NexCP(ACI()), ACI(Weighted(np.ones_like))]
)
def test_engines_take_any_base(method):
    forecast = fitted(TRAIN, method=method).update(TEST).predict_distribution()
    np.testing.assert_allclose(forecast.interval(80)["m-hi-80"], forecast.ppf(0.9)["m-q-90"], rtol=0.2)
    assert len(compare(linear(), TRAIN, 4, [method], level=80)) == 1


def test_a_method_can_replace_the_learner():
    class Naively(Method):
        def specification(self):
            return replace(MSCP().specification(), wrap_learner=lambda learner, seed: Last())

    assert_frame_equal(fitted(TRAIN, method=Naively()).predict_interval(), fitted(TRAIN, Last()).predict_interval())
    with pytest.raises(InputError, match="ConformalForecaster"):
        Calibrator(Naively()).fit(backtest(Last(), TRAIN, 4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": Last}, "an instance of"),
        ({"learner": Answering(lambda ones: ones)}, "must return a Prediction"),
        ({"learner": Answering(lambda ones: Prediction(ones[:, 0]))}, "arrays of shape"),
        ({"learner": Answering(lambda ones: Prediction(ones, {90: ones}))}, "fractions such as 0.9"),
        ({"learner": Answering(Prediction), "method": TSCQR()}, "needs pairs"),
        ({"learner": type("Forgetful", (Clock,), {"fit": lambda *_: None})()}, "must return the trained"),
        ({"learner": Last(), "method": EnbPI()}, "needs an MLForecast"),
        ({"method": MSCP(scale=Spread(lambda cases: 0 * cases.point))}, "not above zero"),
        ({"method": MSCP(scale=Spread(lambda cases: cases.point[:, 0]))}, "must give the shape"),
        ({"method": MSCP(scale=Spread(lambda cases: np.ones((4, 1))))}, "must give the shape"),
        ({"method": MSCP(scale=Spread(lambda cases: cases.point / np.nanmean(cases.point)))}, "about it alone"),
        ({"learner": Answering(lambda ones: {"y": Prediction(ones)})}, "cannot be named 'y'"),
        ({"method": MSCP(scale=Spread)}, "scale must be"),
        ({"method": Weighted(lambda age: 2.0 + age)}, "from 0 to 1"),
        ({"method": ACI(PID())}, "adaptive itself"),
        ({"method": NexCP(NexCP())}, "weights of its own"),
    ],
)
def test_a_broken_promise_is_named_by_fit(options, message):
    with pytest.raises(InputError, match=message):
        fitted(TRAIN, **options)


def test_classes_from_a_script_are_saved_with_public_names_only(tmp_path):
    script = """
        import numpy as np, pandas as pd
        from covercast import MSCP, ConformalForecaster, SpreadModel
        from covercast.learners import Learner, Prediction

        class Flat(Learner):
            def predict(self, request):
                return Prediction(np.ones((len(request), request.horizon)))

        class Unit(SpreadModel):
            def predict(self, cases):
                return 1.0

        model = ConformalForecaster(Flat(), 2, method=MSCP(scale=Unit())).fit(pd.read_parquet("sales.parquet"))
        model.save("model.zip")
        model.predict_interval().to_parquet("expected.parquet")
    """
    TRAIN.to_parquet(tmp_path / "sales.parquet")
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, check=True)
    found = ConformalForecaster.load(tmp_path).predict_interval()
    assert_frame_equal(found, pd.read_parquet(tmp_path / "expected.parquet"))
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        pickles = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".pickle"))
    assert set(re.findall(rb"covercast[\w.:]*", pickles)) == {
        b"covercast.learners:Learner",
        b"covercast.learners:Prediction",
        b"covercast:SpreadModel",
    }


def test_changing_a_method_after_the_fit_changes_no_total():
    spread = Spread(lambda cases: 1 + cases.point)
    model, expected = (fitted(TRAIN, method=MSCP(scale=spread)) for _ in range(2))
    expected = expected.predict_distribution().total().interval()
    spread.function = np.ones_like
    assert_frame_equal(model.predict_distribution().total().interval(), expected)
