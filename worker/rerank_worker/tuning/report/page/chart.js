// A scatter plot, drawn at the size of the screen so that its text stays readable on a phone.
const chart = byId("chart");
const MARGIN = { left: 56, right: 16, top: 24, bottom: 24 };
const NEAR = 5; // points of relevance below the marked settings; more would squeeze them together
const REACH = 30; // pixels from a tap to the point that it means
const ROLES = { recommended: "Recommended", current: "Current", baseline: "Score order" };

const xOf = (index) => settings[index].point[0];
const yOf = (index) => settings[index].point[1];
const plotted = [...settings.keys()].filter((index) => settings[index].point);
plotted.sort((a, b) => xOf(a) - xOf(b) || yOf(a) - yOf(b));
const landmarks = [data.featured, ...Object.values(marked)].filter((i) => settings[i].point);
const nearby = plotted.filter((i) => xOf(i) >= Math.min(data.floor, ...landmarks.map(xOf)) - NEAR);
let shown = nearby;
let pixels = new Map();

function shape(tag, attributes, text = "") {
  const node = document.createElementNS(chart.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// Maps values to pixels between `from` and `to`, and gives round numbers to label.
function axis(values, from, to) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const padding = (most - least || 1) * 0.05;
  const [low, span] = [least - padding, most - least + 2 * padding];
  const rough = span / (Math.abs(to - from) / 55);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= low + span; n++) {
    ticks.push(Number((n * step).toPrecision(10)));
  }
  return { ticks, at: (value) => from + ((value - low) / span) * (to - from) };
}

function grid(x, y, right, bottom) {
  const signed = (tick) => (tick > 0 && data.unit ? "+" : "") + `${tick}`.replace("-", "−");
  const floor = x.at(data.floor);
  const { left, top } = MARGIN;
  return [
    shape("rect", { class: "too-costly", x: left, y: top, width: floor - left, height: bottom - top }),
    ...y.ticks.flatMap((tick) => [
      shape("path", { class: "rule", d: `M${left} ${y.at(tick)}H${right}` }),
      shape("text", { class: "end", x: left - 6, y: y.at(tick) + 4 }, signed(tick) + data.unit),
    ]),
    ...x.ticks.map((tick) => shape("text", { x: x.at(tick), y: bottom + 17 }, `${tick}%`)),
    shape("path", { class: "floor", d: `M${floor} ${top - 4}V${bottom}` }),
    shape("text", { class: "floor", x: within(floor, 54, right), y: 13 }, `Must keep ${data.floor}%`),
  ];
}

// The label stands apart on a leader line, where it covers no neighbouring point.
function callout(right, bottom) {
  const [x, y] = pixels.get(marked.recommended);
  const below = y < MARGIN.top + 40;
  const lineEnd = below ? bottom - 44 : MARGIN.top + 18;
  const baseline = lineEnd + (below ? 13 : -5);
  return [
    shape("path", { class: "callout", d: `M${x} ${y}V${lineEnd}` }),
    shape("text", { class: "callout", x: within(x, 54, right), y: baseline }, ROLES.recommended),
  ];
}

function within(centre, halfWidth, right) {
  return Math.min(Math.max(centre, MARGIN.left + halfWidth), right + MARGIN.right - halfWidth);
}

function point(index, role) {
  const [cx, cy] = pixels.get(index);
  const r = role === "recommended" ? 8 : role in ROLES ? 6 : 3.5;
  const node = shape("circle", { id: `point-${index}`, class: role, role: "option", cx, cy, r });
  node.append(shape("title", {}, settings[index].label));
  node.dataset.index = index;
  node.ariaSelected = index === selected;
  return node;
}

function drawChart() {
  if (settings[selected].point && !shown.includes(selected)) shown = plotted;
  const { width, height } = chart.getBoundingClientRect();
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = axis([data.floor, ...shown.map(xOf)], MARGIN.left, right);
  const y = axis(shown.map(yOf), bottom, MARGIN.top);
  pixels = new Map(shown.map((index) => [index, [x.at(xOf(index)), y.at(yOf(index))]]));

  // Later roles replace earlier ones, and are drawn on top.
  const roles = new Map();
  const frontier = data.frontier.filter((index) => pixels.has(index));
  const named = Object.entries(marked).filter(([, index]) => pixels.has(index));
  for (const [role, index] of [
    ...shown.map((index) => ["other", index]),
    ...frontier.map((index) => ["frontier", index]),
    ...named,
  ]) {
    roles.delete(index);
    roles.set(index, role);
  }
  chart.replaceChildren(
    ...grid(x, y, right, bottom),
    shape("polyline", { points: frontier.map((index) => pixels.get(index)).join(" ") }),
    ...(pixels.has(marked.recommended) ? callout(right, bottom) : []),
    ...[...roles].map(([index, role]) => point(index, role)),
  );
  if (pixels.has(selected)) {
    const [cx, cy] = pixels.get(selected);
    chart.append(shape("circle", { class: "ring", cx, cy, r: 11 }));
  }
  chart.setAttribute("aria-activedescendant", `point-${selected}`);
  announceLeftOut();
}

function announceLeftOut() {
  const [far, unmeasured] = [plotted.length - shown.length, settings.length - plotted.length];
  byId("left-out").textContent = [
    `Showing ${shown.length} of ${settings.length} settings.`,
    far ? `Off the left edge, with much less relevance: ${far}.` : "",
    unmeasured ? `With nothing to measure: ${unmeasured}.` : "",
  ].join(" ");
  byId("zoom").textContent = far ? "Show all" : "Zoom in";
  byId("zoom").hidden = nearby.length === plotted.length;
}

chart.onclick = (event) => {
  if (event.target.dataset.index) return select(Number(event.target.dataset.index));
  const { left, top } = chart.getBoundingClientRect();
  const distance = (index) => {
    const [x, y] = pixels.get(index);
    return Math.hypot(left + x - event.clientX, top + y - event.clientY);
  };
  const nearest = shown.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  if (distance(nearest) <= REACH) select(nearest);
};

// Left and right go by relevance, up and down by height. Either way visits every point.
chart.onkeydown = (event) => {
  const vertical = event.key === "ArrowUp" || event.key === "ArrowDown";
  const order = vertical ? [...shown].sort((a, b) => yOf(a) - yOf(b)) : shown;
  const at = order.indexOf(selected);
  const moves = { ArrowLeft: at - 1, ArrowDown: at - 1, ArrowRight: at + 1, ArrowUp: at + 1 };
  const next = { ...moves, Home: 0, End: order.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  select(order[next] ?? selected);
};

byId("zoom").onclick = () => {
  shown = shown === nearby ? plotted : nearby;
  select(shown.includes(selected) ? selected : data.featured);
};
addEventListener("resize", drawChart);
onSelect.push(drawChart);
