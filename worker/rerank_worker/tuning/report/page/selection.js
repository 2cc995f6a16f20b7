// The chart, the slider and the table share one selected setting, which is an index in `settings`.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { settings, marked } = data;
const onSelect = [showSelected];
let selected;

function select(index) {
  selected = index;
  for (const show of onSelect) show();
}

// Users' text only ever enters the page through textContent.
function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function definition(term, description, className = "") {
  const pair = element("div", "");
  pair.append(element("dt", "", term), element("dd", className, description));
  return pair;
}

function showSelected() {
  const { label, reason, toml, rules } = settings[selected];
  const titles = document.querySelectorAll("#results th.headline");
  const cells = [...byId(`row-${selected}`).querySelectorAll(".headline")];
  byId("selected-label").textContent = label;
  byId("selected-changes").replaceChildren(
    ...cells.map((cell, n) => definition(titles[n].textContent, cell.textContent, cell.className)),
  );
  byId("reason").textContent = reason;
  byId("toml").textContent = toml + data.rules[rules];
}

// navigator.clipboard would be missing where the report is served over plain HTTP.
function copy(button) {
  if (button.dataset.copy) select(Number(button.dataset.copy));
  const write = (event) => {
    event.clipboardData.setData("text/plain", byId("toml").textContent);
    event.preventDefault();
  };
  getSelection().selectAllChildren(byId("toml"));
  document.addEventListener("copy", write, { once: true });
  button.textContent = document.execCommand("copy") ? "Copied" : "Copy by hand";
  setTimeout(() => (button.textContent = "Copy settings"), 2000);
}

for (const button of document.querySelectorAll("[data-copy]")) button.onclick = () => copy(button);
for (const button of document.querySelectorAll("[data-select]")) {
  button.onclick = () => {
    select(Number(button.dataset.select));
    byId("selected").focus();
  };
}
