"""Repeat orders on Fugue's in-process engine, against `replenish` on each partition's own model."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from covercast import ConformalForecaster, DataWarning, InputError, replenish
from covercast.core.columns import REPLENISHMENT_COLUMNS
from covercast.distributed import DistributedForecaster, WaitingPartitionWarning, survey

pytestmark = pytest.mark.filterwarnings("error::covercast.DataWarning")

LAST, DAY = pd.Timestamp("2024-05-29"), pd.Timedelta(1, "D")
IDS = [f"{item:03}" for item in range(12)]
TERMS = {"lead_time": 1, "review_period": 2, "on_hand": 5, "holding_cost": 1, "shortage_cost": 6}


@pytest.fixture(scope="module")
def items(sales):
    return sales[["store", "unique_id", "size"]].drop_duplicates(ignore_index=True)


@pytest.fixture(scope="module")
def fit(sales, make_model, tmp_path_factory):
    def fit(table=sales, static=("size",), model=None, **layout):
        folder = tmp_path_factory.mktemp("state")
        table = table[list(dict.fromkeys(["unique_id", "ds", "y", *static, layout.get("partition_by", "y")]))]
        return DistributedForecaster(model or make_model(), folder, **layout).fit(table, static)

    return fit


@pytest.fixture(scope="module")
def by_store(fit):
    return fit(partition_by="store")


@pytest.fixture(scope="module")
def hashed(fit):
    return fit(n_partitions=2)


@pytest.fixture(params=["by_store", "hashed"])
def cluster(request):
    return request.getfixturevalue(request.param)


def keyed(cluster, table):
    return table if cluster.partition_by else table.drop(columns="store")


def alone(cluster, **terms):
    """Each partition's own orders, from whole tables. A term may be a function of the partition's name."""
    parts = []
    for name, path in cluster.partitions()[["partition", "path"]].to_numpy():
        own = {term: value(name) if callable(value) else value for term, value in terms.items()}
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            parts.append(replenish(ConformalForecaster.load(path).predict_distribution(), **TERMS | own))
    return pd.concat(parts)


def assert_same(found, expected):
    found, expected = (table.sort_values("unique_id", ignore_index=True) for table in (found, expected))
    pd.testing.assert_frame_equal(found[expected.columns].astype(expected.dtypes), expected, check_exact=True)
    return found


def test_terms_in_every_form_give_each_partitions_own_orders(cluster, items):
    stock = items.drop(columns="size").assign(on_hand=np.arange(12.0) - 1, pack_size=[1, 6] * 6)
    terms = {"review_period": dict(zip(IDS, [1, 2] * 6, strict=True)), "lead_time": "size", "minimum_order": 4}
    aim = {"holding_cost": None, "shortage_cost": None, "fill_rate": 95}
    table = keyed(cluster, stock)
    found = cluster.replenish(**terms, **aim, on_hand=table, pack_size=pl.from_pandas(table), budget=None)
    assert list(found) == [*["store"] * bool(cluster.partition_by), "unique_id", *REPLENISHMENT_COLUMNS]
    found = assert_same(found, alone(cluster, **terms, **aim, on_hand=stock, pack_size=stock))
    assert found.on_hand.tolist() == list(range(-1, 11)) and (found.order[1::2] % 6 == 0).all()
    assert (found.order_date == LAST).all() and found.arrival_date.tolist() == [LAST + DAY] * 6 + [LAST + 2 * DAY] * 6
    assert found.flag[0] == "negative stock taken as zero" and found.order.min() > 0


@pytest.mark.parametrize("form", ["text", "timedelta", "column of timedeltas", "polars", "named column", "series"])
def test_a_duration_is_the_same_as_periods(by_store, items, form):
    table, length = items[["store", "unique_id"]], pd.Timedelta(36, "h")
    lead_time = {
        "text": "36 hours",
        "timedelta": length,
        "column of timedeltas": table.assign(lead_time=length, on_hand=1),
        "polars": pl.from_pandas(table.assign(wait=length)),
        "named column": table.assign(lead_time_hours=36, on_hand=1),
        "series": pd.Series(36, IDS, name="lead_time_hours"),
    }[form]
    assert_same(by_store.replenish(**TERMS | {"lead_time": lead_time}), alone(by_store, lead_time=1.5))


def test_open_orders_may_be_several_for_an_item_and_none_for_a_partition(cluster):
    coming = pd.DataFrame({"unique_id": "003", "ds": [LAST, LAST + 2 * DAY], "quantity": [4, 7]})
    found = cluster.replenish(**TERMS, open_orders=keyed(cluster, coming.assign(store="north")))
    found = assert_same(found, alone(cluster, open_orders=lambda name: coming if name in ("north", "0") else None))
    assert found.on_order.tolist() == [0, 0, 0, 11] + [0] * 8
    assert found.flag[3] == "overdue order expected next period"


def test_earlier_orders_go_back_in_as_open_orders(by_store):
    first = by_store.replenish(**TERMS)
    again = by_store.replenish(**TERMS, open_orders=first)
    assert again.on_order.tolist() == first.order.tolist() and again.order.sum() < first.order.sum() / 10
    assert_same(by_store.replenish(**TERMS, open_orders=pd.DataFrame()), first)


def test_open_orders_must_match_somewhere_and_strangers_are_named(cluster):
    coming = pd.DataFrame({"store": ["north", "NORTH", "east"], "unique_id": ["000", "ghost", "new"], "quantity": 3})
    coming = keyed(cluster, coming)
    with pytest.warns(DataWarning, match="no history.*'ghost'") as seen:
        found = cluster.replenish(**TERMS, open_orders=coming)
    seen = [each for each in seen if each.category is DataWarning]
    assert len(seen) == 1 and seen[0].filename == __file__
    assert "'new'" in str(seen[0].message) and "'000'" not in str(seen[0].message)
    assert found.set_index("unique_id").on_order.to_dict() == dict.fromkeys(IDS, 0) | {"000": 3}
    with pytest.raises(InputError, match=r"No id in open_orders has any history.*'ghost'"):
        cluster.replenish(**TERMS, open_orders=coming[1:])
    with pytest.raises(InputError, match=r"In open_orders, ids such as .* not of the same type"):
        cluster.replenish(**TERMS, open_orders=coming.assign(unique_id=[0, 1, 2]))


def test_an_id_under_the_wrong_store_is_a_stranger(by_store):
    coming = pd.DataFrame({"store": ["NORTH"], "unique_id": "000", "quantity": 3})
    with pytest.raises(InputError, match="It names '000' in 'NORTH'"):
        by_store.replenish(**TERMS, open_orders=coming)
    with pytest.raises(InputError, match="No id in open_orders"):
        by_store.replenish(**TERMS, open_orders=coming.assign(unique_id=None))


def test_both_kinds_of_order_name_only_ids_that_no_partition_has(cluster):
    stock = dict.fromkeys([*IDS, "ghost"], 2)
    with pytest.warns(DataWarning, match=r"such as 'ghost'\. "):
        cluster.replenish(**TERMS | {"on_hand": stock})
    with pytest.warns(DataWarning, match=r"such as 'ghost'\. "):
        cluster.orders(4, 1, on_hand=stock)


def test_terms_without_ids_take_no_extra_pass(by_store, monkeypatch):
    monkeypatch.delattr(survey, "Survey")
    assert len(by_store.replenish(**TERMS)) == len(by_store.orders(4, 1, on_hand="size")) == 12


@pytest.mark.parametrize("key", [None, "unique_id", "size"])
def test_deliveries_are_for_all_or_by_id_or_by_supplier(cluster, key):
    past = pd.DataFrame({"ordered": LAST - 9 * DAY, "received": LAST - np.array([7, 7, 6]) * DAY})
    past = past.assign(**{key: {"unique_id": "009", "size": 1}[key]}) if key else past
    terms = {"deliveries": past, "supplier": "size"}
    # On its own, a partition would refuse a table that names none of its items. The usual lead time changes nothing.
    usual = pd.DataFrame({"unique_id": IDS, "ordered": LAST, "received": LAST + TERMS["lead_time"] * DAY})
    own = pd.concat([past, usual[usual.unique_id != "009"]]) if key == "unique_id" else past
    found = assert_same(cluster.replenish(**TERMS, **terms), alone(cluster, **terms | {"deliveries": own}))
    late = {None: IDS, "unique_id": ["009"], "size": IDS[6:]}[key]
    assert found.unique_id[found.arrival_date == LAST + 3 * DAY].tolist() == late


def test_deliveries_with_the_partition_column_are_that_partitions(by_store):
    past = pd.DataFrame({"lead_time": [2 * DAY, 2 * DAY, 3 * DAY]})
    found = by_store.replenish(**TERMS, deliveries=past.assign(store="north"))
    found = assert_same(found, alone(by_store, deliveries=lambda name: past if name == "north" else past[:0]))
    assert ((found.arrival_date == LAST + 3 * DAY) == (found.store == "north")).all()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"budget": 100}, "cannot share a budget"),
        ({"capacity": 0}, "cannot share a capacity"),
        ({"supplier_minimum": 50}, "cannot share a supplier_minimum.*no supplier named"),
        ({"supplier_minimum": 50, "supplier": "size"}, "items of 0, 1 are in several partitions"),
        ({"supplier_minimum": {"a": 5}, "supplier": dict.fromkeys(IDS, "a")}, "items of 'a' are in several"),
        ({"supplier_minimum": 50, "supplier": "vendor"}, "'vendor' is not a static column"),
        ({"on_order": 3}, r"replenish takes the terms .*'open_orders'.*, not \['on_order'\]"),
        ({"open_orders": pd.DataFrame({"quantity": [1]})}, "open_orders lacks the columns"),
        ({"lead_time": 3}, "Partition .* It takes a horizon of 5"),
    ],
)
def test_bad_terms_are_refused(cluster, terms, message):
    with pytest.raises(InputError, match=message):
        cluster.replenish(**TERMS | terms)


@pytest.mark.parametrize("static", [(), ("size",)])
def test_a_minimum_holds_where_the_partitions_are_the_suppliers(fit, items, static):
    cluster, least = fit(static=static, partition_by="size"), {0: 300, 1: 0}
    terms = {"holding_cost": None, "shortage_cost": None, "service_level": 90}
    expected = alone(cluster, **terms, supplier_minimum=lambda name: least[int(name)])
    table = pd.DataFrame({"size": [0, 1], "supplier_minimum": [300, 0]})
    for minimum in (least, table, items.drop(columns="store").merge(table)):
        found = assert_same(cluster.replenish(**TERMS | terms, supplier="size", supplier_minimum=minimum), expected)
        assert 300 <= found.order_value[:6].sum() <= 306
        assert set(found.flag[:6]) == {"topped up to the supplier's minimum"}


def test_a_minimum_holds_where_no_supplier_is_in_two_partitions(by_store, items):
    vendors = items[["store", "unique_id"]].assign(vendor=items.store + items["size"].astype(str))
    least = pd.DataFrame({"vendor": vendors.vendor.unique(), "supplier_minimum": 200})
    terms = {"holding_cost": None, "shortage_cost": None, "service_level": 90, "supplier_minimum": least}
    found = by_store.replenish(**TERMS | terms, supplier=vendors)
    found = assert_same(found, alone(by_store, **terms, supplier=vendors.drop(columns="store")))
    assert found.groupby(vendors.vendor).order_value.sum().between(200, 202).all()
    with pytest.raises(InputError, match="items of 'north0' are in several"):
        by_store.replenish(**TERMS | terms, supplier=vendors.replace("NORTH1", "north0"))


@pytest.mark.parametrize("kind", ["date", "zone", "integer"])
def test_both_dates_have_the_type_of_the_times(fit, sales, make_model, kind):
    def times(days):
        if kind == "integer":
            return (days - LAST).dt.days.astype("int32") + 500
        return days.dt.date if kind == "date" else days.dt.tz_localize("America/New_York")

    model = make_model()
    model.learner.ts.freq = 1 if kind == "integer" else "D"
    cluster = fit(sales.assign(ds=times(sales.ds)), model=model, n_partitions=2)
    today, arrival = times(pd.Series([LAST, LAST + 2 * DAY]))
    coming = pd.DataFrame({"unique_id": IDS, "ds": arrival, "quantity": 2})
    found = cluster.replenish(**TERMS, open_orders=coming)
    assert_same(found, alone(cluster, open_orders=coming))
    dates = found[["order_date", "arrival_date"]].drop_duplicates()
    assert dates.astype(coming.ds.dtype if kind != "date" else str).to_numpy().tolist() == [
        [today, arrival] if kind != "date" else ["2024-05-29", "2024-05-31"]
    ]
    assert found.order_date.dtype == found.arrival_date.dtype == cluster.predict_interval().ds.dtype


def test_a_late_partition_is_named_and_a_waiting_one_has_no_strangers(fit, sales):
    table = sales[((sales.store != "NORTH") | (sales.ds < LAST)) & ((sales.store != "north") | (sales.ds == LAST))]
    with pytest.warns(WaitingPartitionWarning):
        cluster = fit(table, partition_by="store")
    coming = pd.DataFrame({"store": ["north"], "unique_id": "000", "quantity": 3})
    with pytest.warns(DataWarning, match=r"older sales: 'NORTH' \(2024-05-28") as seen:
        found = cluster.replenish(**TERMS, open_orders=coming)
    assert [each.category for each in seen].count(DataWarning) == 1
    assert found.groupby("store").order_date.max().to_dict() == {"NORTH": LAST, "../South: 1/2": LAST}
