// The controls of a report, and its answers to them. All the arithmetic is in `predict` and
// `readBack`, which are exported from the model. `model` is a display.explorer.Explorer.
const FIRST_CONTROLS = 8, MOST_LINES = 6, MOST_MARKS = 20;

function shown(control, value) {
  if (Number.isNaN(value)) return "(missing)";
  if (control.kind === "level") return control.labels[control.stops.indexOf(value)];
  return control.kind === "date" ? dated(value) : written(value, 12).replace(/^(\d),(\d{3})$/, "$1$2");
}

// A menu, or a slider with a box to type in. It calls `changed` with each new value.
function field(control, id, changed) {
  const label = make("label", { for: id }, control.name);
  if (control.kind === "level") {
    const menu = make("select", { id }, ...control.labels.map((text) => make("option", {}, text)));
    menu.selectedIndex = control.stops.indexOf(control.start);
    menu.addEventListener("input", () => changed(control.stops[menu.selectedIndex]));
    return make("div", { class: "control" }, label, menu);
  }
  const { stops } = control, isDate = control.kind === "date", unit = isDate ? DAY : 1;
  const type = !isDate ? "number" : stops.every(Number.isInteger) ? "date" : "datetime-local";
  if (type === "datetime-local") label.append(" (UTC)");
  const box = make("input", { id, type, ...(isDate ? {} : { step: "any" }) });
  const slider = make("input", { type: "range", max: stops.length - 1, "aria-label": control.name });
  const write = (value) => (box.valueAsNumber = isDate ? Math.round(value * DAY / 1e3) * 1e3 : value);
  const slide = (value) => {
    const gaps = stops.map((stop) => Math.abs(stop - value));
    if (!Number.isNaN(value)) slider.value = gaps.indexOf(Math.min(...gaps));
    slider.ariaValueText = shown(control, value);
  };
  slider.addEventListener("input", () => {
    write(stops[slider.value]);
    slide(stops[slider.value]);
    changed(stops[slider.value]);
  });
  box.addEventListener("input", () => {
    slide(box.valueAsNumber / unit);
    changed(box.valueAsNumber / unit);
  });
  write(control.start);
  slide(control.start);
  return make("div", { class: "control" }, label, box, slider);
}

function startOf({ width, controls }) {
  const row = Array(width).fill(NaN);
  for (const control of controls) row[control.place] = control.start;
  return row;
}

// A number to read, which keeps all its digits for a program.
const datum = (name, value, text) => make("data", { "data-name": name, value }, text);

function interval(result, estimate, words, format = rounded) {
  const gaps = [result.lower, result.upper].map((end) => Math.abs(end - result[estimate]));
  const reach = Math.min(...gaps.filter((gap) => gap > 0));
  const number = (name) =>
    Number.isNaN(result[name]) ? "no limit" : datum(name, result[name], format(result[name], reach));
  const ends = [`${words} `, number("lower"), " to ", number("upper")];
  return [make("strong", {}, number(estimate)), " ", make("span", { class: "quiet" }, ...ends)];
}

function chances(rows) {
  return make("div", { class: "chances" }, ...rows.map(([key, name, chance]) => make(
    "div", { style: `--share:${100 * chance}%` },
    make("span", {}, name), datum(key, chance, percent(chance)))));
}

// The survival curve, as points [time, share], from a result's quantiles.
function survival(model, result) {
  return [[0, 1], ...model.surviving.map(([key, share]) => [result[key], share])];
}

function sharePast(curve, time) {
  const k = curve.findIndex(([at]) => at > time);
  if (k < 0) return 0;
  const [[a, p], [b, q]] = [curve[k - 1], curve[k]];
  return p + (q - p) * (time - a) / (b - a);
}

function answer(model, result) {
  const [[key, name]] = model.answers;
  if (Number.isNaN(result[key])) return [make("p", {}, "The model gives no prediction here.")];
  if (model.are_chances) {
    const rows = model.answers.map(([own, label]) => [own, label, result[own]]);
    return [make("p", {}, `The chances for ${model.target}`), chances(rows)];
  }
  const life = (value, reach) =>
    value >= (model.never ?? Infinity) ? `over ${written(model.longest, 3)}` : rounded(value, reach);
  const range = interval(result, key, `${100 * model.level}% of new cases:`, life);
  const parts = [make("p", {}, `The predicted ${name}`), make("p", {}, ...range)];
  if ("p" in result) parts.push(chances([["p", "Chance that one trial succeeds", result.p]]));
  if ("p_zero" in result) parts.push(chances([["p_zero", "Chance that it is 0", result.p_zero]]));
  if (model.surviving.length) {
    const times = ticks(0, model.longest, 5).filter(Boolean), curve = survival(model, result);
    parts.push(chances(times.map((time) =>
      [`past ${time}`, `Chance to last past ${written(time, 12)}`, sharePast(curve, time)])));
  }
  return parts;
}

function cautions(controls, row, result) {
  const said = [];
  for (const control of controls) {
    const { name, low, high } = control, value = row[control.place];
    if (Number.isNaN(value) && result.outside) said.push(`${name} is empty`);
    if (control.ahead && value > control.stops.at(-1)) said.push(`${name} is very far ahead`);
    if (low !== null && (value < low || value > high)) {
      const ends = [low, high].map((end) => shown(control, control.kind === "date" ? end : +end.toPrecision(6)));
      said.push(`${name} ran only from ${ends[0]} to ${ends[1]}`);
    }
  }
  const empty = controls.filter((own) => Number.isNaN(row[own.place])).map((own) => own.name);
  if (!(said.length || result.outside)) {
    return empty.length ? `This is for a row that lacks ${empty.join(" and ")}.` : "";
  }
  const why = said.join(", and ") || "no row had such a value";
  return `These settings are outside the data: ${why}. Trust the prediction less.`;
}

// Draw the prediction along one column, with the others as they are set.
function along(svg, model, predict, control, row, pinned) {
  const { place, log } = control, value = row[place], isMenu = control.kind === "level";
  let places = control.stops;
  if (isMenu) {
    const first = Math.floor(places.indexOf(value) / MOST_MARKS) * MOST_MARKS;
    places = places.slice(first, first + MOST_MARKS);
  } else if (Number.isFinite(value) && (value > 0 || !log)) {
    const [low, high] = [Math.min(value, places[0]), Math.max(value, places.at(-1))];
    if (low < places[0] || high > places.at(-1)) {
      const step = (u) => (log ? low * (high / low) ** u : low + (high - low) * u);
      places = Array.from({ length: 101 }, (_, k) => step(k / 100));
    }
  }
  const sweep = (base) => places.map((at) => [at, predict(base.with(place, at))]);
  const results = sweep(row), here = [[value, predict(row)]], unit = model.are_chances ? 100 : 1;
  const points = (list, ...keys) => list.map(([at, own]) => [at, ...keys.map((key) => unit * own[key])]);
  const peak = ([key]) => Math.max(...results.map(([, own]) => own[key] || 0));
  const likeliest = model.answers.toSorted((a, b) => peak(b) - peak(a)).slice(0, MOST_LINES);
  const drawn = model.answers.length === 2 ? [model.answers[1]] : model.answers.filter((a) => likeliest.includes(a));
  const kind = isMenu ? "dot" : "line", shapes = [], compared = pinned && drawn.length === 1;
  const before = compared && row.some((own, k) => k !== place && !Object.is(own, pinned[k])) && sweep(pinned);
  if (!model.are_chances) {
    shapes.push({ kind: isMenu ? "bar" : "band", name: "series0", points: points(results, "lower", "upper") });
  }
  if (before) shapes.push({ kind, name: "pinned", points: points(before, drawn[0][0]) });
  if (compared && pinned[place] >= places[0] && pinned[place] <= places.at(-1)) {
    shapes.push({ kind: "dot", name: "here pinned", points: points([[pinned[place], predict(pinned)]], drawn[0][0]) });
  }
  drawn.forEach(([key], k) => shapes.push(
    { kind, name: `series${k}`, points: points(results, key) },
    { kind: "dot", name: `here series${k}`, points: points(here, key) }));

  // An interval that runs far away would flatten the curve, so it may leave the picture.
  const numbers = (some) => some.flatMap((s) => s.points.flatMap((p) => p.slice(1))).filter(Number.isFinite);
  const all = numbers(shapes), curve = numbers(shapes.filter((s) => s.kind === kind));
  const top = Math.max(...curve), room = 3 * Math.max(top - Math.min(...curve), Math.abs(top));
  const name = !model.are_chances ? drawn[0][1]
    : drawn.length === 1 ? `chance that ${model.target} is ${drawn[0][1]} (%)` : "chance (%)";
  const y = { name, low: model.are_chances ? 0 : Math.min(...all), high: Math.min(Math.max(...all), top + room) };
  const x = { name: control.name, log, low: places[0] - isMenu / 2, high: places.at(-1) + isMenu / 2 };
  const count = Math.floor(svg.parentNode.clientWidth / (control.kind === "date" ? 170 : 90));
  const every = (n) => places.filter((_, k) => k % Math.ceil(places.length / n) === 0);
  const wholeDay = (at) => (x.high - x.low > 20 ? Math.round(at) : at);
  const marks = isMenu ? every(2 * count) : control.kind === "date" ? every(count + 1).map(wholeDay) : ticks(x.low, x.high, count, log);
  x.ticks = marks.map((at) => [at, shown(control, isMenu ? at : +at.toPrecision(15))]);
  x.room = isMenu && 1 / marks.length;
  x.seen = control.low !== null && [control.low, control.high];
  if (!curve.length) return svg.replaceChildren(), [];
  const ends = [results[0], results.at(-1)].map(([at, own]) =>
    `${written(unit * own[drawn[0][0]], 3)} at ${shown(control, at)}`);
  draw(svg, x, y, shapes, `The ${name} along ${control.name}. It is ${ends.join(", and ")}.`);
  const key = (own, text) => make("span", { class: `key ${own}` }, text);
  return [
    make("div", {}, ...(drawn.length > 1 ? drawn.map(([, label], k) => key(`series${k}`, label)) : []),
      ...(before ? [key("pinned", "the pinned settings")] : [])),
    `Along ${control.name}, with any other settings as they are. A large dot is an answer above.`,
    model.are_chances ? "" : ` The ${isMenu ? "bars hold" : "band holds"} ${100 * model.level}% of new cases.`,
    x.seen && (x.low < x.seen[0] || x.high > x.seen[1]) ? " The shaded ends are outside the data." : "",
  ];
}

function drawSurvival(svg, model, result, before) {
  const line = (own, name) => {
    const curve = survival(model, own), early = curve.filter(([at]) => at < model.longest);
    const points = [...early, [model.longest, sharePast(curve, model.longest)]];
    return { kind: "line", name, points: points.map(([at, share]) => [at, 100 * share]) };
  };
  const marks = ticks(0, model.longest, 4).map((at) => [at, written(at, 12)]);
  const shapes = [...(before ? [line(before, "pinned")] : []), line(result, "series0")];
  const x = { name: model.target, low: 0, high: model.longest, ticks: marks };
  draw(svg, x, { name: "chance to last so long (%)", low: 0, high: 100 }, shapes,
    "The survival curve for these settings. The chances above give its values.");
}

function readingBack(section, model, readBack) {
  const row = startOf(model.read_back), [signal] = model.read_back.controls, [x] = model.predict.controls;
  const notes = {
    extrapolated: "It is outside the range of the standards.",
    "below-detection": "It is below the detection limit, so the sample may hold none.",
  };
  const update = (value) => {
    const result = readBack(row.with(signal.place, value));
    section.querySelector(".answer").replaceChildren(...(Number.isNaN(result.estimate)
      ? [make("p", {}, `No ${x.name} gives that reading.`)]
      : [make("p", {}, `One such reading means that ${x.name} is`),
        make("p", {}, ...interval(result, "estimate", `${100 * model.level}% interval`)),
        make("p", { class: "outside" }, notes[result.note] ?? "")]));
  };
  section.querySelector(".controls").append(field(signal, "signal", update));
  update(signal.start);
}

function explore(model, predict, readBack) {
  const section = document.querySelector("#explorer"), part = (name) => section.querySelector(name);
  const { controls } = model.predict, row = startOf(model.predict);
  let moved = controls[0], pinned = null;
  const update = () => {
    const time = controls.find((own) => own.ahead && !(row[own.place] >= own.stops[0] - 1e-5));
    const result = predict(row), before = pinned && predict(pinned);
    const early = time && `Set ${time.name} to ${shown(time, time.stops[0])} or later.`;
    part(".now").replaceChildren(...(early ? [make("p", {}, early)] : answer(model, result)));
    part(".outside").textContent = early ? "" : cautions(controls, row, result);
    part(".pictures").hidden = Boolean(early) || !moved;
    part(".pin").textContent = pinned ? "Unpin" : "Pin these settings, to compare";
    const changes = pinned && controls.filter((own) => !Object.is(row[own.place], pinned[own.place]))
      .map((own) => `${own.name} = ${shown(own, pinned[own.place])}`);
    const title = changes?.length ? `Pinned, with ${changes.join(", ")}` : "Pinned. Now change a setting.";
    part(".before").replaceChildren(...(pinned ? [make("h3", {}, title), ...answer(model, before)] : []));
    if (part(".pictures").hidden) return;
    if (model.surviving.length) drawSurvival(part(".survival svg"), model, result, before);
    part(".along figcaption").replaceChildren(...along(part(".along svg"), model, predict, moved, row, pinned));
  };
  const fields = controls.map((control, k) => field(control, `control${k}`, (value) => {
    row[control.place] = value;
    moved = control;
    update();
  }));
  const rest = fields.length > FIRST_CONTROLS + 1 ? fields.splice(FIRST_CONTROLS) : [];
  part(".controls").append(...fields);
  if (rest.length) part(".controls").append(make("details", {}, make("summary", {}, `${rest.length} more columns`), ...rest));
  part(".pin").addEventListener("click", () => {
    pinned = pinned ? null : [...row];
    update();
  });
  section.hidden = false;
  addEventListener("resize", update);
  update();
  if (readBack) readingBack(part(".back"), model, readBack);
}
