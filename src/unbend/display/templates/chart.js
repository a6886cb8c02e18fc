// Numbers as text, and the explorer's pictures as SVG. Nothing here knows of a model.
const DAY = 86400e3;

// Make an element. Strings among its children become text, and never markup.
function make(tag, attributes = {}, ...children) {
  const element = tag.startsWith("svg:")
    ? document.createElementNS(document.querySelector("#explorer svg").namespaceURI, tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function written(value, digits) {
  const size = Math.abs(value), plain = !size || (1e-4 <= size && size < 1e9);
  const notation = plain ? "standard" : "scientific";
  return (value + 0).toLocaleString("en-US", { maximumSignificantDigits: digits, notation });
}

// Round to the second digit of `reach`, which is the distance to an interval's nearer end.
function rounded(value, reach) {
  if (!(reach > 0 && value && Number.isFinite(reach))) return written(value, 4);
  const place = (x) => Math.floor(Math.log10(Math.abs(x)));
  const digits = Math.min(Math.max(place(value) - place(reach) + 2, 2), 15);
  if (Number.isInteger(value) && Math.abs(value) < 1e4) return written(value, 4);
  if (place(value) < -4 || place(value) >= 9) return written(value, digits);
  const options = { minimumSignificantDigits: digits, maximumSignificantDigits: digits };
  return value.toLocaleString("en-US", options);
}

function percent(chance) {
  if (chance > 0.999) return "over 99.9%";
  if (chance < 1e-4) return "under 0.01%";
  return `${chance > 0.99 ? (100 * chance).toFixed(1) : written(100 * chance, 2)}%`;
}

function dated(days) {
  const text = new Date(Math.round(days * DAY)).toISOString();
  return text.slice(0, -5).replace(/(T00:00)?:00$/, "").replace("T", " ");
}

// Return about `count` round values between two ends.
function ticks(low, high, count, log) {
  if (log) {
    const first = Math.floor(Math.log10(low)), decades = Math.ceil(Math.log10(high)) - first;
    const powers = Array.from({ length: decades + 1 }, (_, k) => 10 ** (first + k));
    const all = decades < 3 ? powers.flatMap((x) => [x, 3 * x]) : powers;
    const inside = all.filter((x) => low <= x && x <= high);
    return inside.filter((_, k) => k % Math.ceil(inside.length / (count + 1)) === 0);
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * [1, 2, 5, 10].find((k) => k * power >= (high - low) / (count + 1));
  const first = Math.ceil(low / step), number = Math.floor(high / step) - first + 1;
  return Array.from({ length: number }, (_, k) => (first + k) * step);
}

// Draw into an SVG element, at its own size so that the text is never shrunk.
// x: {name, low, high, log, ticks: [[value, text]], seen: [low, high]}. y: {name, low, high}.
// Each shape is {kind, name, points}, where a point is [x, y], or [x, lower, upper] in a band or bar.
function draw(svg, x, y, shapes, description) {
  const width = svg.parentNode.clientWidth, height = 250, top = 26, bottom = height - 44;
  const pad = (y.high - y.low || Math.abs(y.high) || 1) / 25, [low, high] = [y.low - pad, y.high + pad];
  const levels = ticks(low, high, 5).map((value) => [value, written(value, 12)]);
  const left = 10 + 7.2 * Math.max(...levels.map(([, text]) => text.length)), right = width - 8;
  const scale = x.log ? Math.log : Number, within = (u) => Math.min(Math.max(u, 0), 1);
  const across = (value) => left + (right - left)
    * within((scale(Math.max(value, x.low)) - scale(x.low)) / (scale(x.high) - scale(x.low) || 1));
  const down = (value) => bottom - (bottom - top) * within((value - low) / (high - low));
  const at = (a, b) => `${across(a).toFixed(1)},${down(b).toFixed(1)}`;
  const cut = (text, room) => (text.length > room / 7 ? `${text.slice(0, room / 7 - 1)}…` : text);
  const label = (text, a, b, anchor) => make("svg:text", { x: a, y: b, "text-anchor": anchor }, text);
  const parts = [];
  for (const [from, to] of x.seen ? [[x.low, x.seen[0]], [x.seen[1], x.high]] : []) {
    const box = { x: across(from), y: top, width: across(to) - across(from), height: bottom - top };
    if (box.width > 0) parts.push(make("svg:rect", { class: "unseen", ...box }));
  }
  for (const [value, text] of levels) {
    parts.push(make("svg:path", { class: "grid", d: `M${at(x.low, value)}H${right}` }));
    parts.push(label(text, left - 6, down(value) + 4, "end"));
  }
  for (const [value, whole] of x.ticks) {
    const text = x.room ? cut(whole, (right - left) * x.room) : whole, half = 3.6 * text.length;
    parts.push(label(text, Math.min(Math.max(across(value), half), width - half), bottom + 17, "middle"));
  }
  for (const { kind, name, points } of shapes) {
    const known = points.filter((point) => point.every(Number.isFinite));
    const line = (k) => known.map((point) => at(point[0], point[k]));
    const d = {
      line: () => `M${line(1).join("L")}`,
      band: () => `M${[...line(1), ...line(2).reverse()].join("L")}Z`,
      bar: () => known.map(([a, b, c]) => `M${at(a, b)}L${at(a, c)}`).join(""),
      dot: () => line(1).map((place) => `M${place}h0`).join(""),
    }[kind];
    if (known.length) parts.push(make("svg:path", { class: `${kind} ${name}`, d: d() }));
  }
  parts.push(label(cut(y.name, width), 0, 13, "start"));
  parts.push(label(cut(x.name, right - left), (left + right) / 2, height - 5, "middle"));
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.setAttribute("aria-label", description);
  svg.replaceChildren(...parts);
}
