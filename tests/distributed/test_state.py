"""The life of the state folder, on Fugue's in-process engine."""

import shutil

import pandas as pd
import polars as pl
import pytest

from covercast import ACI, ConformalForecaster, InputError, StateError
from covercast.distributed import DistributedForecaster, WaitingPartitionWarning, routing, tasks

CUT = pd.Timestamp("2024-05-20")


@pytest.fixture(scope="module")
def table(sales):
    return sales[["store", "unique_id", "ds", "y"]]


@pytest.fixture(scope="module")
def fitted_folder(table, make_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    DistributedForecaster(make_model(method=ACI()), folder, partition_by="store").fit(table[table.ds < CUT])
    return folder


@pytest.fixture
def cluster(fitted_folder, tmp_path):
    return DistributedForecaster.load(shutil.copytree(fitted_folder, tmp_path / "state"), "pandas")


def first_dates(cluster):
    return cluster.predict_interval(50).groupby("store").ds.min().to_dict()


def test_files_stay_inside_the_folder_and_differ_without_case(cluster, tmp_path):
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent for path in files} == {tmp_path / "state", tmp_path / "state" / "partitions"}
    assert len({path.name.lower() for path in files}) == 4


def test_a_partition_without_rows_keeps_its_forecast(cluster, table):
    cluster.update(table[(table.ds == CUT) & (table.store == "north")]).update(table.iloc[:0])
    assert first_dates(cluster) == {"north": CUT + pd.Timedelta(1, "D"), "NORTH": CUT, "../South: 1/2": CUT}


def test_a_function_runs_in_each_partition_and_is_not_changed(table, tmp_path):
    def last_value(df, h):
        ends = df.groupby("unique_id", observed=True).tail(1)[["unique_id", "ds", "y"]].rename(columns={"y": "m"})
        return pd.concat(ends.assign(ds=ends.ds + pd.Timedelta(step + 1, "D")) for step in range(h))

    cluster = DistributedForecaster(ConformalForecaster(last_value, 2), tmp_path, partition_by="store")
    result = cluster.fit(table[table.ds < CUT]).update(table[table.ds == CUT]).predict_interval(50)
    rows = result.merge(table[table.ds == CUT].drop(columns="ds"))
    assert len(rows) == len(result) and (rows["m"] == rows["y"]).all()
    assert not vars(last_value)


def test_zero_filling_reaches_a_partition_without_sales(table, make_model, tmp_path):
    past = table[(table.ds < CUT) & ((table.store != "NORTH") | (table.ds < "2024-04-15"))]
    cluster = DistributedForecaster(make_model(gaps="zero"), tmp_path, partition_by="store").fit(past)
    assert set(first_dates(cluster).values()) == {CUT}
    cluster.update(table[(table.ds == CUT) & (table.store == "north")])
    assert set(first_dates(cluster).values()) == {CUT + pd.Timedelta(1, "D")}
    with pytest.raises(InputError, match="mistyped date"):
        cluster.update(table.head(1).assign(store="east", ds=pd.Timestamp("2042-05-21")))


def test_retried_tasks_and_repeated_nights_are_harmless(cluster, fitted_folder, table, tmp_path, monkeypatch):
    night = table[table.ds == CUT]
    expected = cluster.update(night).predict_interval()
    once = tasks.Advance.__call__
    monkeypatch.setattr(tasks.Advance, "__call__", lambda *args: [once(*args), once(*args)][1])
    again = DistributedForecaster.load(shutil.copytree(fitted_folder, tmp_path / "again"))
    pd.testing.assert_frame_equal(again.update(night).update(night).predict_interval(), expected)


def test_a_partition_cut_into_many_parcels_arrives_whole(cluster, table, monkeypatch):
    expected = cluster.predict_interval()
    monkeypatch.setattr(routing, "_ROWS_A_PARCEL", 97)
    pd.testing.assert_frame_equal(cluster.fit(table[table.ds < CUT]).predict_interval(), expected)


def test_a_fault_in_one_partition_changes_none(cluster, table):
    night = table[table.ds == CUT]
    with pytest.raises(InputError, match=r"Partition 'north': .* missing or infinite"):
        cluster.update(night.assign(y=night.y.where(night.store != "north")))
    assert set(first_dates(cluster).values()) == {CUT}


def test_the_later_of_two_overlapping_runs_is_refused(cluster, table, tmp_path, monkeypatch):
    once = tasks.Advance.__call__

    def overtaken(*args):
        monkeypatch.undo()
        DistributedForecaster.load(tmp_path / "state", "pandas").retrain()
        return once(*args)

    monkeypatch.setattr(tasks.Advance, "__call__", overtaken)
    with pytest.raises(StateError, match="Another run"):
        cluster.update(table[table.ds == CUT])
    assert set(first_dates(cluster).values()) == {CUT}


def test_a_new_partition_waits_for_history_and_loses_no_rows(cluster, table, make_model):
    new = table[table.store == "north"].assign(store="east")
    with pytest.warns(WaitingPartitionWarning, match="'east'"):
        cluster.update(new[new.ds < "2024-01-03"])
    assert "east" not in first_dates(cluster)
    assert cluster.partitions().dropna().partition.tolist() == ["east"]
    with pytest.raises(InputError, match="missing dates"):
        cluster.update(new[new.ds == "2024-01-09"])
    found = cluster.update(new[new.ds >= "2024-01-02"]).predict_interval().query("store == 'east'")
    alone = make_model(method=ACI()).fit(new.drop(columns="store")).predict_interval()
    pd.testing.assert_frame_equal(found[alone.columns].astype(alone.dtypes).reset_index(drop=True), alone)


def test_a_refit_drops_old_partitions_and_only_its_own_files(cluster, table, tmp_path):
    folder = tmp_path / "state" / "partitions"
    (folder / "notes.zip").write_text("mine")
    cluster.fit(table[table.store == "north"])
    assert list(first_dates(cluster)) == ["north"]
    cluster.retrain()
    # Files are named after their contents, which retraining on the same rows need not change.
    assert {path.name[:5] for path in folder.iterdir()} == {"north", "notes"}


def test_any_fsspec_path_with_polars_and_integer_keys(sales, make_model, tmp_path):
    frame = pl.from_pandas(sales[["size", "unique_id", "ds", "y"]].astype({"unique_id": int}))
    path = f"memory://{tmp_path.name}"
    DistributedForecaster(make_model(), path, partition_by="size").fit(frame.rename({"y": "sold"}), target_col="sold")
    orders = DistributedForecaster.load(path, "pandas").orders(service_level=90, lead_time=2)
    assert sorted(zip(orders["size"], orders.unique_id, strict=True)) == [(i // 6, i) for i in range(12)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cluster, sales: cluster.fit(sales), "Name those in static_features"),
        (lambda cluster, sales: cluster.fit(sales.astype({"ds": str}), []), "'ds' must hold dates"),
        (lambda cluster, sales: cluster.fit(sales[sales.ds < "2024-01-03"], []), "No partition could be fitted"),
        (lambda cluster, sales: cluster.update(sales.drop(columns="store")), r"lacks the columns \['store'\]"),
        (lambda cluster, sales: cluster.update(sales.assign(store=sales.store.where(sales.y > 1))), "has nulls"),
        (lambda cluster, sales: cluster.update("sales.csv"), "must be a Spark, Dask"),
        (lambda cluster, sales: cluster.orders(4, 1, budget=10), "cannot share a budget"),
        (lambda cluster, sales: cluster.orders(4, 1, lead_time=9), "Partition .* steps must be"),
        (lambda cluster, sales: DistributedForecaster(cluster.model, "."), "either partition_by"),
    ],
)
def test_bad_input_is_named(cluster, sales, call, message):
    with pytest.raises(InputError, match=message):
        call(cluster, sales)


def test_a_loaded_state_is_not_quietly_run_on_the_driver(fitted_folder, tmp_path):
    with pytest.raises(InputError, match="pass engine="):
        DistributedForecaster.load(fitted_folder).predict_interval()
    with pytest.raises(StateError, match="call fit first"):
        DistributedForecaster.load(tmp_path)


@pytest.mark.parametrize(
    ("function", "columns", "message"),
    [
        (lambda forecast: forecast.ppf(0.9), ["q90"], r"lacks the columns \['q90'\]; it has .*'lgbm-q-90'"),
        (lambda forecast: forecast.ppf(0.9).drop(columns="ds"), ["lgbm-q-90"], r"lacks the columns \['ds'\]"),
        (lambda forecast: forecast.ppf(0.9), ["ds", "lgbm-q-90"], "without the keys"),
        (lambda forecast: forecast.ppf(0.9), ["lgbm-q-90"] * 2, "once"),
        (lambda forecast: forecast.ppf(0.9), [0.9], "must name"),
        (lambda forecast: forecast.ppf(0.9).assign(note="high"), ["note"], "must hold numbers"),
        (lambda forecast: forecast.point, ["lgbm"], "DataFrame, not ndarray"),
    ],
)
def test_a_query_with_wrong_columns_is_refused(cluster, function, columns, message):
    with pytest.raises(InputError, match=message):
        cluster.query(function, columns)


def test_a_query_takes_one_name_and_either_kind_of_frame(cluster):
    expected = cluster.query(lambda forecast: forecast.ppf(0.9), ["lgbm-q-90"])
    found = cluster.query(lambda forecast: pl.from_pandas(forecast.ppf(0.9)), "lgbm-q-90")
    pd.testing.assert_frame_equal(found, expected)


def test_steps_are_not_taken_for_a_level(cluster):
    with pytest.raises(InputError, match=r"Did you mean h=3\?"):
        cluster.predict_interval(3)


def test_a_remote_folder_may_have_brackets_in_its_name(table, make_model):
    cluster = DistributedForecaster(make_model(), "memory://runs/week[1]", partition_by="store")
    assert cluster.fit(table[table.ds < CUT]).update(table[table.ds == CUT]).predict_interval().ds.min() > CUT
