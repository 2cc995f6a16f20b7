// One request's list in score order and under the selected setting, with a slider for its strength.
const CHIPS = 3; // an item's further categories are behind a "+2"
const hues = new Map();
const sweepOf = (index) => data.sweeps.findIndex(({ steps }) => steps.includes(index));

function chip(category) {
  if (!hues.has(category)) hues.set(category, (215 + hues.size * 137.5) % 360);
  const node = element("bdi", "chip", category);
  node.style.setProperty("--hue", hues.get(category));
  return node;
}

function chips({ categories, categoryCount }, count) {
  const nodes = categories.slice(0, count).map(chip);
  if (categoryCount > nodes.length) {
    const more = element("button", "chip more", `+${categoryCount - nodes.length}`);
    more.disabled = count >= categories.length;
    more.title = categories.slice(count).join(", ");
    more.onclick = () => more.parentNode.replaceChildren(...chips({ categories, categoryCount }, Infinity));
    nodes.push(more);
  }
  return nodes;
}

// Places count from 1, and 0 means that the item is not in that list.
function move(from, to) {
  if (!from || !to) return from ? ["out", "out"] : ["new", "new"];
  return from === to ? ["", ""] : from > to ? ["up", `↑${from - to}`] : ["down", `↓${to - from}`];
}

function showList(id, { rows, more }, moveAt) {
  const { items } = data.events[byId("event").selectedIndex];
  const lines = rows.map((row, slot) => {
    const [kind, mark] = moveAt(slot, items[row]);
    const line = element("li", kind);
    const categories = element("span", "chips");
    categories.append(...chips(items[row], CHIPS));
    line.classList.toggle("fold", slot + 1 === data.top);
    line.classList.toggle("liked", items[row].liked);
    line.append(element("b", "move", mark), element("bdi", "text", items[row].text), categories);
    return line;
  });
  byId(id).replaceChildren(...lines, ...(more ? [element("li", "rest", `and ${more} more`)] : []));
}

function showLists() {
  const number = byId("event").selectedIndex;
  const [before, after] = [marked.baseline, selected].map((index) => settings[index].lists[number]);
  if (!after) return; // every list is empty
  byId("sample-label").textContent = settings[selected].label;
  byId("list-values").replaceChildren(
    ...data.listTitles.map((title, n) => definition(title, `${before.values[n]} → ${after.values[n]}`)),
  );
  showList("before", before, (slot) => move(slot + 1, after.places[slot]));
  showList("after", after, (slot, item) => move(item.was, slot + 1));
}

function showSlider() {
  const { option, value, label } = settings[selected];
  const { steps } = data.sweeps[sweepOf(selected)];
  const recommended = steps.indexOf(marked.recommended);
  byId("sweep").selectedIndex = sweepOf(selected);
  byId("option").textContent = option ? `${option} = ${value}` : "Nothing to adjust";
  Object.assign(byId("strength"), { max: steps.length - 1, disabled: steps.length < 2 });
  Object.assign(byId("strength"), { value: steps.indexOf(selected), ariaValueText: label });
  byId("tick").hidden = recommended < 0;
  byId("tick").style.setProperty("--at", recommended / (steps.length - 1 || 1));
}

byId("event").append(...data.events.map(({ request }) => new Option(request)));
byId("sweep").append(
  ...data.sweeps.map(
    ({ label, steps }) => new Option(steps.includes(marked.recommended) ? `▲ ${label}` : label),
  ),
);
byId("event").oninput = showLists;
byId("strength").oninput = () => select(data.sweeps[sweepOf(selected)].steps[byId("strength").value]);
byId("sweep").oninput = () => {
  const { steps } = data.sweeps[byId("sweep").selectedIndex];
  select(steps.includes(data.featured) ? data.featured : steps[steps.length >> 1]);
};
onSelect.push(showSlider, showLists);
