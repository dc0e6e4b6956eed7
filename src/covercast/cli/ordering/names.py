"""The terms of an order: what their columns may be called, and which rule takes which."""

import re

from covercast.inventory.lead_times import DAYS_IN


def _in_any_unit(*names: str) -> tuple[str, ...]:
    return tuple(name + ending for name in names for ending in ("", *(f"_{unit}" for unit in DAYS_IN)))


REVIEW, SUPPLIER, IGNORE = "review_period", "supplier", "ignore"
# Each term, with the other names that its column may have.
TERMS = {
    REVIEW: _in_any_unit(REVIEW, "review", "review_interval", "order_cycle"),
    "lead_time": _in_any_unit("lead_time", "leadtime", "lead"),
    "underage_cost": ("underage", "cu"),
    "overage_cost": ("overage", "co"),
    "holding_cost": (),
    "shortage_cost": ("stockout_cost",),
    "service_level": (),
    "fill_rate": (),
    "on_hand": (
        *("stock", "inventory", "stock_on_hand", "qty_on_hand", "quantity_on_hand", "soh", "current_stock"),
        *("end_inventory", "ending_inventory", "closing_stock", "closing_inventory"),
    ),
    "on_order": ("in_transit",),
    "pack_size": ("pack", "case_size"),
    "minimum_order": ("min_order", "moq"),
    "unit_cost": ("cost", "cost_price", "purchase_price"),
    "unit_volume": (),
    "lead_time_spread": _in_any_unit("lead_time_spread", "lead_time_sd", "lead_time_std"),
    "shelf_life": _in_any_unit("shelf_life", "shelflife"),
    SUPPLIER: ("vendor", "supplier_id", "vendor_id", "supplier_name", "vendor_name"),
    "supplier_minimum": ("vendor_minimum", "minimum_order_value"),
}
# A single order has no periods to hold stock for, so there these columns are the costs of a unit short and over.
SINGLE_TERMS = {term: names for term, names in TERMS.items() if term not in ("holding_cost", "shortage_cost")} | {
    "underage_cost": ("underage", "shortage_cost", "stockout_cost", "cu"),
    "overage_cost": ("overage", "holding_cost", "co"),
}
DUE_DATES = (
    *("due_date", "due", "date_due", "due_on", "arrival_date", "arrival", "arrives", "eta", "delivery_date"),
    *("delivery", "expected_date", "expected", "expected_delivery", "expected_delivery_date", "expected_arrival"),
    *("expected_arrival_date", "expected_receipt_date", "receipt_date", "promised_date", "due_week"),
)

# A column of what arrives in the first, second or a later step, such as "In Transit W+1".
IN_TRANSIT = re.compile(r"(?:in_transit|on_order|due)_(?:[wdmt]|week|day|month)?_?([1-9]\d?)")
# Words in a column's name that bear on the order, with the term that they suggest, if there is one.
TELLING = {
    "lead_?time|^lead_": "lead_time",
    "review|order_(cycle|interval|frequency)": REVIEW,
    "pack|case_?(size|qty)|multiple|lot_?size": "pack_size",
    "moq|min(imum)?_?(order|qty|quantity)": "minimum_order",
    "transit|on_?order|open_?(order|po|qty)|incoming|inbound": "on_order",
    "shelf_?life|expir|best_before": "shelf_life",
    "reserved|allocated|committed|back_?order|safety_?stock|max(imum)?_?(stock|order|qty|quantity)": "",
}

LENGTHS = (REVIEW, "lead_time", "lead_time_spread", "shelf_life")
STOCK = ("on_hand", "on_order", "open_orders")
SINGLE_COSTS, REPEAT_COSTS = ("underage_cost", "overage_cost"), ("holding_cost", "shortage_cost")
# What orders may aim at. Each takes the place of the others.
AIMS = (SINGLE_COSTS, REPEAT_COSTS, ("fill_rate",), ("service_level",))
REPEAT_ONLY = (
    *REPEAT_COSTS,
    *("fill_rate", "open_orders", "backorders", "lead_time_spread", "deliveries", "shelf_life", "supplier_minimum"),
)
# What an item gets where a table leaves it out. A missing cost or stock count has no safe stand-in.
NEUTRAL = {
    "pack_size": 1.0,
    **dict.fromkeys(("on_order", "minimum_order", "lead_time_spread", "shelf_life", "supplier_minimum"), 0.0),
}


def flag(option: str) -> str:
    """An option as it is typed."""
    return f"--{option.replace('_', '-')}"


def unit_of(column: str) -> str | None:
    """The unit of time that a column's name ends in."""
    return unit if (unit := column.rpartition("_")[2]) in DAYS_IN else None
