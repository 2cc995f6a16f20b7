// The table of all settings sorts by any column, and marks the selected row.
function sortBy(heading) {
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = document.querySelector("#results tbody");
  const compare = (...rows) => {
    const [a, b] = rows.map((row) => row.cells[heading.cellIndex]);
    if (!heading.cellIndex) return a.textContent.localeCompare(b.textContent);
    return (Number(a.dataset.v) || 0) - (Number(b.dataset.v) || 0);
  };
  body.append(...[...body.rows].sort((a, b) => sign * compare(a, b)));
}

for (const heading of document.querySelectorAll("#results thead th")) {
  heading.onclick = () => sortBy(heading);
}
onSelect.push(() => {
  document.querySelector("#results [aria-current]")?.removeAttribute("aria-current");
  byId(`row-${selected}`).ariaCurrent = true;
});
