// Open any item: from the search box, or from its name in a table.
const MOST_MATCHES = 12, dialog = document.getElementById("item");

async function unpack(packed) {
  const text = atob(packed), bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  const stream = new DecompressionStream("deflate"), writer = stream.writable.getWriter();
  writer.write(bytes);
  writer.close();
  const reader = stream.readable.pipeThrough(new TextDecoderStream()).getReader(), parts = [];
  for (let part; !(part = await reader.read()).done; ) parts.push(part.value);
  return JSON.parse(parts.join(""));
}

function drawDemand(figure, data, item, dateOf) {
  const [past, point, low, high, actual] = ["history", "point", "low", "high", "actual"].map((name) => data[name]?.[item] ?? []);
  const steps = [...point.keys()].filter((k) => (point[k] ?? low[k] ?? high[k]) != null);
  const history = past.map((value, k) => [k - past.length, value]), start = history.find(([, value]) => value != null);
  // One gross value may leave the chart, or it would flatten all the rest.
  const ahead = [...point, ...low, ...high, ...actual], sizes = past.map(Math.abs).sort((a, b) => b - a);
  const usual = Math.max(sizes[1], ...ahead.map(Math.abs)) || Infinity;
  const range = [start?.[0] ?? -1, steps.length ? steps.at(-1) + 0.5 : -1];
  const plot = chart(figure, range, [...ahead, ...past.filter((value) => Math.abs(value) <= 10 * usual)], dateOf);
  if (steps.length) {
    const edges = steps.length > 1 ? steps.map((k) => [k, k]) : [-0.4, 0.4].map((side) => [steps[0] + side, steps[0]]);
    const open = steps.some((k) => low[k] == null || high[k] == null);
    const side = (values, edge) => edges.map(([period, k]) => [period, values[k] ?? edge]);
    plot.band(`${data.level}% interval${open ? ", unbounded" : ""}`, side(low, -Infinity), side(high, Infinity));
    plot.line("Forecast", BLUE, side(point, null));
  }
  plot.line("History", INK, history);
  plot.dots("Sold out", "#ac2620", history.filter((_, k) => data.sold_out?.[item][k]));
  plot.dots("Actual", ORANGE, actual.map((value, k) => [k, value]));
  figure.querySelector(".note").textContent = steps.length ? `Units in each ${data.unit}.` : "This report has no forecast for it.";
}

// A date is marked at the start of its period, which is when orders arrive.
function drawStock(figure, data, place, row, dateOf) {
  const due = data.due[place].filter((units) => units != null), ordered = (k) => (k === row.lead ? row.order : 0);
  const before = (ends, k) => (k ? ends[k - 1] : row.opening);
  const course = (ends) => due.flatMap((units, k) => [[k, before(ends, k)], [k, before(ends, k) + units + ordered(k)], [k + 1, ends[k]]]);
  const stock = data.stock[place], [mean, least, most] = [stock, data.least[place], data.most[place]].map(course);
  const plot = chart(figure, [-0.15, due.length], [...mean, ...least, ...most].map(([, value]) => value), dateOf);
  plot.band("80% range", least, most);
  plot.line("Expected stock", BLUE, mean);
  plot.rises("Open orders", TEAL, due.map((units, k) => [k, before(stock, k), units]).filter(([, , units]) => units));
  plot.rises("This order", ORANGE, due.map((units, k) => [k, before(stock, k) + units, ordered(k)]).filter(([, , units]) => units));
  figure.querySelector(".note").textContent = "From today to the next order's arrival." +
    (due.slice(row.lead).some(Boolean) ? " The stock on arrival counts the open orders that come later in the cycle." : "") +
    (row.undated ? " The dates of its open orders were not given, and are assumed." : "");
}

function openItem(data, item) {
  const place = data.ordered?.indexOf(item) ?? -1, dateOf = (period) => data.dates[data.first[item] + period];
  const row = place < 0 ? null : Object.fromEntries(data.orders.columns.map((name, k) => [name, data.orders.data[place][k]]));
  const [demand, stock] = dialog.querySelectorAll("figure"), list = dialog.querySelector("ul");
  dialog.querySelector("h2").textContent = data.ids[item];
  demand.hidden = item >= data.first.length;
  stock.hidden = demand.hidden || row?.lead == null;
  const reasons = !row ? ["This report has no order for it."] : "flag" in row ? repeatReasons(row, data.unit) : singleReasons(row);
  if (row && "flag" in row && stock.hidden) reasons.push("Its stock is not projected, as the report lacks the forecast that this order came from.");
  list.replaceChildren();
  for (const reason of reasons.filter(Boolean)) add(list, "li", reason.startsWith("Check") ? { class: "flag" } : {}, reason);
  // The charts take their width from the open dialog.
  if (!dialog.open) dialog.showModal();
  if (!demand.hidden) drawDemand(demand, data, item, dateOf);
  if (!stock.hidden) drawStock(stock, data, place, row, dateOf);
}

function offerItems(data) {
  const finder = document.getElementById("finder"), box = finder.querySelector("input"), found = finder.querySelector("div");
  const names = data.ids.map((id) => id.toLowerCase());
  const button = (parent, item) => add(parent, "button", { type: "button" }, data.ids[item]);
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase(), isExact = (item) => names[item] === wanted;
    const matches = wanted ? [...names.keys()].filter((item) => names[item].includes(wanted)) : [];
    found.replaceChildren();
    for (const item of matches.sort((a, b) => isExact(b) - isExact(a)).slice(0, MOST_MATCHES)) {
      button(found, item).addEventListener("click", () => openItem(data, item));
    }
    if (matches.length > MOST_MATCHES) add(found, "span", { class: "note" }, `and ${amount(matches.length - MOST_MATCHES)} more`);
    if (wanted && !matches.length) add(found, "span", { class: "note" }, "No item matches.");
  });
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    // Or the same key would press the dialog's Close.
    event.preventDefault();
    found.querySelector("button")?.click();
  });
  // A group that is ordered for may be spelled like a series.
  const entries = data.ids.map((id, item) => [id, item]), ofSeries = new Map(entries.slice(0, data.first.length));
  const ofOrders = new Map(entries);
  for (const cell of document.querySelectorAll("th.item")) {
    const item = (cell.closest("#orders") ? ofOrders : ofSeries).get(cell.textContent);
    if (item === undefined) continue;
    cell.replaceChildren();
    button(cell, item);
    cell.parentElement.classList.add("opens");
    cell.parentElement.addEventListener("click", () => openItem(data, item));
  }
  dialog.addEventListener("click", (event) => (event.target === dialog || event.target.id === "close") && dialog.close());
  finder.hidden = false;
  document.getElementById("no-script").hidden = true;
}

unpack(dialog.dataset.items).then(offerItems);
