"""Real local Spark, and a Dask cluster of two processes, against each partition run alone."""

import os
import warnings
from types import SimpleNamespace
from unittest.mock import patch

import pandas as pd
import pytest

from covercast import ConformalForecaster, DataWarning, InputError, newsvendor, replenish
from covercast.distributed import DistributedForecaster, routing

CUT = pd.Timestamp("2024-05-20")


@pytest.fixture(scope="module", params=["spark", "dask"])
def engine(request):
    if request.param == "spark":
        session = request.getfixturevalue("spark")
        return SimpleNamespace(
            name="spark",
            handle=session,
            spread=lambda table: session.createDataFrame(table).repartition(3),
            collect=lambda frame: frame.toPandas(),
        )
    client = request.getfixturevalue("dask_client")
    import dask.dataframe as dd

    return SimpleNamespace(
        name="dask",
        handle=client,
        spread=lambda table: dd.from_pandas(table.sample(frac=1, random_state=0, ignore_index=True), npartitions=3),
        collect=lambda frame: frame.compute(),
    )


def assert_equal(engine, frame, parts):
    assert engine.name in type(frame).__module__
    found, expected = engine.collect(frame), pd.concat(parts)
    assert sorted(found.columns) == sorted(expected.columns)
    keys = ["unique_id", "ds" if "ds" in expected else "order_date"]
    found, expected = (table.sort_values(keys, ignore_index=True) for table in (found, expected))
    pd.testing.assert_frame_equal(found[expected.columns].astype(expected.dtypes), expected, check_exact=True)


def test_a_night_by_store_equals_each_store_alone(engine, sales, make_model, tmp_path):
    past = sales[sales.ds < CUT]
    night = sales[(sales.ds == CUT) & (sales.store != "NORTH")]
    plan = sales[sales.ds >= CUT].drop(columns=["y", "size"]).assign(margin=lambda table: 2.0 + table.promo)
    stock = sales[["unique_id", "store"]].drop_duplicates().assign(on_hand=range(12), lead_time=[1, 2, 3, 4] * 3)
    DistributedForecaster(make_model(), tmp_path, partition_by="store").fit(engine.spread(past), ["size"])
    cluster = DistributedForecaster.load(tmp_path).update(engine.spread(night), retrain=True)

    intervals, orders = [], []
    for store, rows in past.groupby("store"):
        alone = make_model().fit(rows.drop(columns="store"), ["size"]).update(night[night.store == store]).retrain()
        intervals.append(alone.predict_interval([80, 94.5], X_df=plan).assign(store=store))
        own = stock.set_index("unique_id")
        total = alone.predict_distribution(X_df=plan).total(steps=own.lead_time)
        orders.append(newsvendor(total, "margin", 1, on_hand=own.on_hand, pack_size=2).assign(store=store))
    plan, stock = engine.spread(plan), engine.spread(stock)
    assert_equal(engine, cluster.predict_interval([80, 94.5], X_df=plan), intervals)
    assert_equal(engine, cluster.orders("margin", 1, lead_time=stock, on_hand=stock, pack_size=2, X_df=plan), orders)


def test_hashed_partitions_equal_each_alone_and_are_forecast_on_workers(engine, sales, make_model, tmp_path):
    table = sales[["unique_id", "ds", "y"]].astype({"unique_id": "category" if engine.name == "dask" else str})
    frame = engine.spread(table)
    if engine.name == "spark":
        frame = frame.withColumns({"ds": frame.ds.cast("date"), "y": frame.y.cast("decimal(9,2)")})
    DistributedForecaster(make_model(gaps="zero"), tmp_path, n_partitions=2).fit(frame)
    cluster = DistributedForecaster.load(tmp_path, engine.handle)

    members = [set(ConformalForecaster.load(path).history(1).unique_id) for path in cluster.partitions().path]
    assert members == [{"000", "003", "007", "008", "009", "010"}, {"001", "002", "004", "005", "006", "011"}]
    table = table.astype({"unique_id": str, "y": float if engine.name == "spark" else int})
    alone = [make_model(gaps="zero").fit(table[table.unique_id.isin(ids)]).predict_interval() for ids in members]
    assert_equal(engine, cluster.predict_interval(), alone)
    workers = engine.collect(cluster.query(lambda forecast: forecast.mean().assign(pid=os.getpid()), ["pid"]))
    assert len(workers) == 12 * 4 and os.getpid() not in set(workers.pid)

    before = cluster.partitions()
    bad = table[table.ds == table.ds.max()].iloc[[0, 0, 1, 2, 3, 4]]
    with pytest.raises(InputError, match=r"Nothing was changed. Partition '\d': df has duplicate rows"):
        cluster.update(engine.spread(bad))
    assert cluster.partitions().equals(before)


def test_a_dask_answer_is_written_to_parquet(dask_client, sales, make_model, tmp_path):
    cluster = DistributedForecaster(make_model(), tmp_path / "state", n_partitions=2, engine=dask_client)
    cluster.fit(sales[["unique_id", "ds", "y"]]).predict_interval().to_parquet(tmp_path / "forecast")
    assert len(pd.read_parquet(tmp_path / "forecast")) == 12 * 4


def test_a_task_lets_go_of_its_rows(sales):
    """A Dask worker keeps a finished task's function, and with it Fugue's cursor."""
    engine, cursors = routing.engine_for("pandas", []), []
    map_dataframe = engine.map_engine.map_dataframe

    def keeping_cursors(frame, function, *arguments):
        return map_dataframe(frame, lambda cursor, part: cursors.append(cursor) or function(cursor, part), *arguments)

    with patch.object(engine.map_engine, "map_dataframe", keeping_cursors):
        routing.distinct(engine, routing.on_engine(engine, sales, "df", []), "ds")
    assert [cursor.row for cursor in cursors] == [[]]


def test_dirty_sales_equal_each_store_alone(engine, sales, make_model, tmp_path):
    out = (sales.unique_id == "000") & (sales.ds >= CUT - pd.Timedelta(20, "D"))
    sold = sales.assign(y=sales.y.mask(out, 0).mask(sales.index == 200, 10**6).mask(sales.index == 400), out=out)
    # One store's rows end seven weeks early.
    sold = sold[(sold.store != "NORTH") | (sold.ds < CUT - pd.Timedelta(49, "D"))].drop(columns="promo")
    sold = sold.assign(out=sold.out | sold.y.isna())
    past, night = sold[sold.ds < CUT], sold[sold.ds == CUT]
    cluster = DistributedForecaster(make_model(), tmp_path, partition_by="store")
    with pytest.warns(DataWarning, match="South.*1 gross value"):
        cluster.fit(engine.spread(past), ["size"], stockout_col="out")
    cluster.update(engine.spread(night))
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        alone = {
            store: make_model()
            .fit(rows.drop(columns="store"), ["size"], stockout_col="out")
            .update(night[night.store == store])
            for store, rows in past.groupby("store")
        }
    assert_equal(engine, cluster.exceptions(), [each.exceptions().assign(store=store) for store, each in alone.items()])
    found = engine.collect(cluster.orders(4, 1)).set_index("unique_id")
    assert ((found.order == 0) == (found.store == "NORTH")).all()
    assert found.order["000"] >= 4 * 3


def test_a_partition_with_no_rows_is_unknown_for_the_night(engine, sales, make_model, tmp_path):
    sold = sales.drop(columns=["promo", "size"])
    cluster = DistributedForecaster(make_model(gaps="unknown"), tmp_path, partition_by="store")
    cluster.fit(engine.spread(sold[sold.ds < CUT])).update(
        engine.spread(sold[(sold.ds == CUT) & (sold.store != "NORTH")])
    )
    found = engine.collect(cluster.exceptions())
    assert found[["store", "reason"]].values.tolist() == [["NORTH", "not recorded"]] * 4
    assert engine.collect(cluster.predict_interval()).ds.min() > CUT


def test_repeat_orders_equal_each_store_alone(engine, sales, make_model, tmp_path):
    day, plan = pd.Timedelta(1, "D"), sales[sales.ds >= CUT].drop(columns=["y", "size"])
    DistributedForecaster(make_model(), tmp_path, partition_by="store").fit(sales[sales.ds < CUT], ["size"])
    stock = (
        sales[["unique_id", "store"]].drop_duplicates().assign(on_hand=range(-1, 11), lead_time=[day, 1.5 * day] * 6)
    )
    # One store has two orders for an item, one has only a stranger's, and one has none.
    coming = pd.DataFrame({"store": ["north", "north", "NORTH"], "unique_id": ["003", "003", "ghost"]})
    coming = coming.assign(ds=[CUT, CUT + day, CUT], quantity=[4, 7, 1])
    past = pd.DataFrame({"size": 1, "lead_time": [day, 2 * day, 2 * day]})
    terms = {"review_period": "2 days", "fill_rate": 95, "supplier": "size", "pack_size": 2}

    cluster, expected = DistributedForecaster.load(tmp_path), []
    for store, path in cluster.partitions()[["partition", "path"]].to_numpy():
        forecast, own = ConformalForecaster.load(path).predict_distribution(X_df=plan), stock[stock.store == store]
        due = coming[:2] if store == "north" else None
        orders = replenish(forecast, lead_time=own, on_hand=own, open_orders=due, deliveries=past, **terms)
        expected.append(orders.assign(store=store))
    assert pd.concat(expected).on_order.sum() == 11

    stock = engine.spread(stock)
    terms |= {"lead_time": stock, "on_hand": stock, "deliveries": engine.spread(past), "X_df": engine.spread(plan)}
    with pytest.warns(DataWarning, match="such as 'ghost' in 'NORTH'"):
        found = cluster.replenish(open_orders=engine.spread(coming), **terms)
    assert_equal(engine, found, expected)
    with pytest.raises(InputError, match="No id in open_orders"):
        cluster.replenish(open_orders=coming[2:], **terms)
