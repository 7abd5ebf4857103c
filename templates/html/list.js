// Everything here is an addition: the page is complete without it.
"use strict";

const table = document.querySelector("table");
const box = document.getElementById("filter");
const rows = [...table.tBodies[0].rows];
const counts = [];
const showAll = document.getElementById("show-all");
const byName = new Map(rows.map((row) => [row.dataset.name, row]));
const START_OF_A_HASH = /^[0-9a-f]{6,}$/; // Shorter words, such as bf16, would turn up in hashes by chance.
let chosenCount = null;
const collator = new Intl.Collator("en", { numeric: true });
const NEXT_ORDER = { none: "ascending", ascending: "descending", descending: "none" };

// The groups' titles hold only while all the rows are there, in their first order.
function markRearranged() {
  table.classList.toggle("rearranged", Boolean(!showAll.hidden || table.tHead.querySelector("[aria-sort]")));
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

function hasWord(row, word) {
  // What a row unfolds to is left out, since a row that was found by it would not show why.
  row.searchText ??= [...[...row.cells].slice(0, -1).map((cell) => cell.textContent), row.dataset.keywords]
    .join(" ").toLowerCase();
  return row.searchText.includes(word) || (START_OF_A_HASH.test(word) && ` ${row.dataset.hashes}`.includes(` ${word}`));
}

function filter() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  const isCounted = (row) => !chosenCount || row.dataset.counts.split(" ").includes(chosenCount.dataset.count);
  const shown = new Set(rows.filter((row) => isCounted(row) && words.every((word) => hasWord(row, word))));
  const found = shown.size;
  for (const row of shown) if (byName.has(row.dataset.original)) shown.add(byName.get(row.dataset.original));
  for (const row of rows) if (row.hidden === shown.has(row)) row.hidden = !row.hidden;

  const originals = shown.size - found;
  const added = originals ? `, and ${originals.toLocaleString("en")} original${originals > 1 ? "s" : ""}` : "";
  const count = `${found.toLocaleString("en")} of ${rows.length.toLocaleString("en")}${added}`;
  showAll.hidden = !(words.length || chosenCount);
  document.getElementById("filter-count").value = showAll.hidden ? "" : count;
  for (const button of counts) button.setAttribute("aria-pressed", button === chosenCount);
  markRearranged();
  showFirstRows();
}

// A count shows just what it counted, so the words that were typed before it go.
function chooseCount(button) {
  chosenCount = button;
  box.value = "";
  filter();
}

function unfold(event) {
  const details = event.target.closest("tr")?.querySelector("details");
  if (!details || details.contains(event.target) || !getSelection().isCollapsed) return;
  details.open = !details.open;
}

for (const heading of table.tHead.rows[0].cells) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => sortBy(heading));
}
for (const words of document.querySelectorAll("[data-count]")) {
  const button = Object.assign(document.createElement("button"), { className: "count", textContent: words.textContent });
  button.dataset.count = words.dataset.count;
  button.setAttribute("aria-pressed", false);
  button.addEventListener("click", () => chooseCount(button === chosenCount ? null : button));
  words.replaceWith(button);
  counts.push(button);
}
table.tBodies[0].addEventListener("click", unfold);
showAll.addEventListener("click", () => chooseCount(null));
box.parentElement.hidden = false;
box.addEventListener("input", filter);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== box && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    box.focus({ preventScroll: true });
  } else if (event.key === "Escape" && (box.value || chosenCount)) {
    chooseCount(null);
  }
});
