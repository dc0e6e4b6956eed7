// The reasons for an order, as sentences whose arithmetic a buyer can check against its row.
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const money = (value) => value.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

function repeatReasons(row, unit) {
  const periods = (count) => `${amount(count)} ${unit}${count === 1 ? "" : "s"}`;
  const [order, held, demand] = [row.order, row.stock_on_arrival, row.cycle_demand];
  const safety = held + order - demand, worth = Math.abs(row.order_value - order) > 0.005;
  const taken = row.flag.includes("negative stock"), start = (taken ? 0 : row.on_hand) + row.on_order;
  const early = Math.max(row.forecast_demand - demand, 0), rest = held - (start - early);
  const sum = `${amount(taken ? 0 : row.on_hand)} + ${amount(row.on_order)} \u2212 ${amount(early)}`;
  const why = rest > 0 ? "for sales that may be lost before then, and so take no stock" : "that arrives later or expires";
  return [
    order > 0
      ? `Order ${amount(order)}${worth ? `, worth ${money(row.order_value)},` : ""} on ${row.order_date}. It arrives on ${row.arrival_date}.`
      : `Order nothing on ${row.order_date}. An order would arrive on ${row.arrival_date}.`,
    row.flag && `Check this row: ${row.flag}.`,
    `There is ${amount(row.on_hand)} on hand and ${amount(row.on_order)} on order, and demand of ${amount(early)} is forecast before the arrival.`,
    Math.abs(rest) <= 0.002 * (Math.abs(start) + early)
      ? `So the stock on arrival is expected to be ${sum}, or about ${amount(held)}.`
      : `So the stock on arrival is expected to be ${sum} ${rest > 0 ? "+" : "\u2212"} ${amount(Math.abs(rest))} = ${amount(held)}. The last part is ${rest > 0 ? "" : "stock "}${why}.`,
    `Demand of ${amount(demand)} is forecast from then to the next order's arrival, on ${row.next_arrival_date}.`,
    `That leaves a safety stock of ${amount(held)} + ${amount(order)} \u2212 ${amount(demand)} = ${amount(safety)}.` +
      (safety < 0 ? " Below zero, the stock is less than the demand expected." : ""),
    `In that cycle ${percent(row.expected_fill_rate)} of demand should be served, and the chance of no shortage is ${percent(row.in_stock_probability)}.` +
      (row.periods_of_cover == null ? "" : ` The stock covers ${periods(Number(row.periods_of_cover.toFixed(1)))}.`),
    row.expected_waste > 0 && `Of the order, ${amount(row.expected_waste)} is expected to expire.`,
  ];
}

function singleReasons(row) {
  if (row.n_rows > 1) return [`Order ${amount(row.total)} in all, over ${row.n_rows} separate orders.`];
  const has = (...names) => names.every((name) => row[name] != null);
  return [
    `Order ${row.order > 0 ? amount(row.order) : "nothing"}${row.time ? ` for demand to ${row.time}` : ""}.`,
    has("critical_ratio", "in_stock_probability") &&
      `The terms call for a chance of ${percent(row.critical_ratio)} of having enough. With any stock already held, this order gives ${percent(row.in_stock_probability)}.`,
    has("fill_rate", "expected_shortage", "expected_leftover") &&
      `It should meet ${percent(row.fill_rate)} of demand, with ${amount(row.expected_shortage)} short and ${amount(row.expected_leftover)} left over on average.`,
  ];
}
