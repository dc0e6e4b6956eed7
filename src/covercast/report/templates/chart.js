// A small chart in SVG. Periods count from 0 at the first forecast.
const INK = "#1c2733", BLUE = "#1f64b4", ORANGE = "#d9620f", TEAL = "#0f8a7a", BAND = "#d5e3f3";

// Text only ever goes in as text, never as markup.
function add(parent, tag, attributes = {}, text = "") {
  const space = parent.namespaceURI;
  const element = document.createElementNS(tag === "svg" ? "http://www.w3.org/2000/svg" : space, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function amount(value) {
  const digits = Math.abs(value) < 0.1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 2 };
  return (Number(value.toFixed(9)) + 0).toLocaleString("en-US", digits).replace("-", "\u2212");
}

function ticks(low, high) {
  const rough = (high - low) / 4, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough * 0.8), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => (first + k) * step);
}

function chart(figure, [left, right], values, dateOf) {
  const holder = figure.querySelector(".plot"), legend = figure.querySelector(".legend");
  holder.replaceChildren();
  legend.replaceChildren();
  const known = values.filter((value) => value != null), width = Math.max(holder.clientWidth, 260), height = 230;
  const least = Math.min(0, ...known), most = Math.max(0, ...known), room = most - least || 1;
  const bottom = least && least - 0.04 * room, top = least + 1.12 * room, marks = ticks(bottom, top);
  const margin = 12 + 7 * Math.max(...marks.map((mark) => amount(mark).length));
  const x = (period) => margin + ((period - left) / (right - left || 1)) * (width - margin - 10);
  const y = (value) => 6 + ((top - Math.min(Math.max(value, bottom), top)) / (top - bottom)) * (height - 32);
  const svg = add(holder, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img" });
  svg.setAttribute("aria-label", `Chart: ${figure.querySelector("b").textContent}`);
  for (const mark of marks) {
    add(svg, "line", { x1: margin, x2: width - 10, y1: y(mark), y2: y(mark), stroke: mark ? "#e3e8ee" : "#b9c2cd" });
    add(svg, "text", { x: margin - 6, y: y(mark) + 4, "text-anchor": "end" }, amount(mark));
  }
  let every = Math.ceil((105 * (right - left)) / (width - margin)) || 1;
  if (every > 4) every = 7 * Math.ceil(every / 7);
  for (let period = Math.ceil(left / every) * every; period <= right; period += every) {
    const date = dateOf(period) ?? "", half = 3.7 * date.length;
    add(svg, "line", { x1: x(period), x2: x(period), y1: height - 26, y2: height - 22, stroke: "#b9c2cd" });
    add(svg, "text", { x: Math.min(Math.max(x(period), half), width - half), y: height - 8, "text-anchor": "middle" }, date);
  }
  const at = ([period, value]) => `${x(period).toFixed(1)},${y(value).toFixed(1)}`;
  const named = (name, colour, kind) => {
    const entry = add(legend, "span");
    add(entry, "i", { class: kind, style: `background:${colour}` });
    entry.append(name);
  };
  return {
    line(name, colour, points) {
      if (points.every(([, value]) => value == null)) return;
      // Each stretch starts with a dot of its own, so that a lone value between gaps shows.
      const steps = points.map((point, k) => point[1] == null ? "" : points[k - 1]?.[1] == null ? `M${at(point)}h0` : `L${at(point)}`);
      add(svg, "path", { d: steps.join(""), class: "line", stroke: colour, "stroke-width": colour === INK ? 1.4 : 2.2 });
      named(name, colour, "line");
    },
    band(name, lows, highs) {
      add(svg, "polygon", { points: [...lows, ...[...highs].reverse()].map(at).join(" "), fill: BAND, opacity: 0.85 });
      named(name, BAND, "band");
    },
    dots(name, colour, points) {
      const shown = points.filter(([, value]) => value != null);
      for (const [period, value] of shown) {
        const dot = add(svg, "circle", { cx: x(period), cy: y(value), r: 3.5, fill: colour, stroke: "white" });
        add(dot, "title", {}, `${dateOf(period)}: ${amount(value)}`);
      }
      if (shown.length) named(name, colour, "dot");
    },
    rises(name, colour, rises) {
      for (const [period, from, units] of rises) {
        add(svg, "path", { d: `M${at([period, from])}L${at([period, from + units])}`, stroke: colour, "stroke-width": 4 });
        const label = { x: x(period) + 6, y: y(from + units) - 4, class: "rise", style: `fill:${colour}` };
        add(svg, "text", label, `+${amount(units)}`);
      }
      if (rises.length) named(name, colour, "line");
    },
  };
}
