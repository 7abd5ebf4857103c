// Everything here is an addition: the page is complete without it.
"use strict";

const table = document.querySelector("table");
const box = document.getElementById("filter");
const rows = [...table.tBodies[0].rows];
const collator = new Intl.Collator("en", { numeric: true });
const NEXT_ORDER = { none: "ascending", ascending: "descending", descending: "none" };

// The groups' titles hold only while all the rows are there, in their first order.
function markRearranged() {
  table.classList.toggle("rearranged", Boolean(box.value.trim() || table.tHead.querySelector("[aria-sort]")));
}

// The first rows may be far above the screen, or behind the filter and the headings, which stay in sight.
function showFirstRows() {
  const hidden = box.parentElement.getBoundingClientRect().bottom - table.getBoundingClientRect().top;
  if (hidden > 0) scrollBy(0, -hidden);
}

function sortBy(heading) {
  const order = NEXT_ORDER[heading.getAttribute("aria-sort") ?? "none"];
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  const keyed = rows.map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: cell.dataset.sort ?? cell.textContent };
  });
  if (order !== "none") {
    heading.setAttribute("aria-sort", order);
    const sign = order === "ascending" ? 1 : -1;
    keyed.sort((a, b) => sign * collator.compare(a.key, b.key));
  }
  table.tBodies[0].replaceChildren(); // Taking them out one by one is far slower.
  table.tBodies[0].append(...keyed.map(({ row }) => row));
  markRearranged();
  showFirstRows();
}

function filter() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  for (const row of rows) {
    row.searchText ??= `${row.textContent} ${row.dataset.keywords ?? ""}`.toLowerCase();
    const matches = words.every((word) => row.searchText.includes(word));
    if (row.hidden === matches) row.hidden = !matches;
    if (matches) shown += 1;
  }
  const count = `${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  document.getElementById("filter-count").value = words.length ? count : "";
  markRearranged();
  showFirstRows();
}

for (const heading of table.tHead.rows[0].cells) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortBy(heading));
}
box.parentElement.hidden = false;
box.addEventListener("input", filter);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== box && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    box.focus({ preventScroll: true });
  } else if (event.key === "Escape" && box.value) {
    box.value = "";
    filter();
  }
});
