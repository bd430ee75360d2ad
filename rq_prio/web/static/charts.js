// Line charts, histograms and quota bars.
import { card, el, empty, svg } from "./dom.js";
import { clock, count, quantity, short, span } from "./format.js";

const WIDTH = 600, HEIGHT = 100;

// The least round number that is no smaller, and whose half is round too.
function ceiling(value) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * magnitude).find((top) => top >= Math.max(value, 2));
}

// `points` are { time, [name]: value }, and `series` maps those names to labels.
export function lineChart(title, points, series) {
  const names = Object.keys(series);
  const legend = el("div.legend", names.map((name) => el(`span.${name}`, series[name])));
  if (points.length < 2) return card(title, legend, el("div.plot", empty("Collecting the first samples…")));
  const start = points[0].time, end = points.at(-1).time;
  const top = ceiling(Math.max(...points.flatMap((point) => names.map((name) => point[name]))));
  const x = (point) => ((point.time - start) / (end - start)) * WIDTH;
  const lines = names.toReversed().map((name) => {
    const path = points.map((point) => `${x(point).toFixed(1)},${(HEIGHT * (1 - point[name] / top)).toFixed(1)}`);
    const area = name === names[0] && svg("polygon", { points: `0,${HEIGHT} ${path.join(" ")} ${WIDTH},${HEIGHT}` });
    return svg("g", { class: name }, area, svg("polyline", { points: path.join(" ") }));
  });
  const grid = [0, HEIGHT / 2, HEIGHT].map((y) => svg("line", { x1: 0, x2: WIDTH, y1: y, y2: y }));
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title };
  return card(title, legend, el("div.plot",
    el("div.y-axis", [top, top / 2, 0].map((value) => el("span", short(value)))),
    svg("svg", frame, grid, lines),
    el("div.x-axis", [start, (start + end) / 2, end].map((time) => el("span", clock(time)))),
  ));
}

export function histogram(title, { total, counts }, bounds) {
  const all = counts.reduce((sum, each) => sum + each), tallest = Math.max(...counts);
  if (!all) return card(title, null, empty("No item has got this far."));
  const columns = counts.map((each, index) => {
    const label = index < bounds.length ? `≤ ${span(bounds[index])}` : "longer";
    const bar = el("i", { style: { height: `${each && Math.max((100 * each) / tallest, 2)}%` } });
    return el("div", { title: `${label}: ${count(each)}` }, el("div", bar), el("span", index % 2 ? "" : label));
  });
  return card(title, el("span.muted", `mean ${span(total / all)}`), el("div.histogram", columns));
}

function quotaBar(resource, used, max, guaranteed) {
  const scale = Math.max(max ?? 0, guaranteed ?? 0, used) || 1;
  const percent = (amount) => `${(100 * amount) / scale}%`;
  const title = guaranteed ? `${quantity(guaranteed)} guaranteed` : null;
  return el(used && used >= max ? "div.quota.full" : "div.quota", { title },
    el("span", resource),
    el("div.track",
      el("i", { style: { width: percent(used) } }),
      guaranteed ? el("b", { style: { left: percent(guaranteed) } }) : null),
    el("span", quantity(used), max == null ? "" : ` / ${quantity(max)}`));
}

// A bar for each resource that has a max or a guarantee; the tick marks the guarantee.
export function quotaBars(used, max, guaranteed = {}) {
  const [uses, maxes, guarantees] = [used, max, guaranteed].map((amounts) => new Map(Object.entries(amounts)));
  const resources = [...new Set([...maxes.keys(), ...guarantees.keys()])].sort();
  const bars = resources.map((name) => quotaBar(name, uses.get(name) ?? 0, maxes.get(name), guarantees.get(name)));
  return el("div.quotas", bars);
}
