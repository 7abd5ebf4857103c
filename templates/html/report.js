// Everything here is an addition: the page is complete without it.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const box = document.getElementById("filter");

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A long name then wraps after a dot or an underscore, and not within a word. Closed groups wait until they open.
function letNamesWrap(root) {
  for (const name of all("td.name code", root)) {
    if (name.children.length || name.closest("details:not([open])")) continue;
    name.replaceChildren(...name.textContent.split(/(?<=[._])/).flatMap((piece) => [piece, element("wbr", "")]));
  }
}

async function copy(button) {
  const source = button.closest(".long").querySelector("pre");
  // The page spells control characters out, and the browser turns CRLF into LF.
  const text = source.dataset.exact ? JSON.parse(source.dataset.exact) : source.textContent;
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Sandboxed frames, such as CI artifact viewers, have no clipboard API.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    addEventListener("copy", fill);
    isCopied = document.execCommand("copy");
    removeEventListener("copy", fill);
  }
  button.textContent = isCopied ? "Copied" : "Could not copy";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Tab reaches a map once, and the arrow keys move within it.
function moveInMap(cell, key) {
  const rows = all("svg", cell.closest(".map")).filter((row) => row.querySelector("a"));
  const row = rows[rows.indexOf(cell.parentElement) + ({ ArrowUp: -1, ArrowDown: 1 }[key] ?? 0)];
  const x = (link) => parseFloat(link.firstElementChild.getAttribute("x"));
  const nearest = (links) => links.toSorted((a, b) => Math.abs(x(a) - x(cell)) - Math.abs(x(b) - x(cell)))[0];
  const beside = { ArrowLeft: cell.previousElementSibling, ArrowRight: cell.nextElementSibling };
  const next = key in beside ? beside[key] : row && nearest(all("a", row));
  next?.focus();
}

function markMapEntrance(cell) {
  cell.closest(".map").querySelector('a[tabindex="0"]').tabIndex = -1;
  cell.tabIndex = 0;
}

// A comparison's map says under itself what the chosen cell's row holds.
function readOut(cell) {
  const readout = cell.closest("section").querySelector(".readout");
  const row = readout && document.getElementById(cell.getAttribute("href").slice(1));
  if (!row) return;
  const headings = row.closest("table").tHead.rows[0].cells;
  const [name, ...figures] = [...row.cells].map((each) => each.textContent.trim());
  readout.textContent = `${name}: ${figures.map((text, at) => `${headings[at + 1].textContent} ${text}`).join(", ")}`;
}

// While filtering, all that shows of a model is its metadata, and the list of tensors belongs to none.
function markCurrentModel() {
  const links = all("nav .model");
  const hasBegun = (part) => part?.checkVisibility() && part.getBoundingClientRect().top < innerHeight / 3;
  const start = (link) => link.hash.slice(1).replace(/top$/, isFiltering() ? "metadata" : "top");
  const current = links.findLast((link) => hasBegun(document.getElementById(start(link))));
  for (const link of links) link.ariaCurrent = link === current ? "true" : null;
}

for (const heading of all("thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
}
for (const control of all("[data-needs-script]")) control.hidden = false;
if (matchMedia("(max-width: 800px)").matches) for (const list of all("nav > details")) list.open = false;
for (const map of all(".map")) map.querySelector("a")?.setAttribute("tabindex", 0);
letNamesWrap(document);
if (box) document.documentElement.classList.add("scripted");

// include html/sorting.js
// include html/words.js
// include html/entries.js
// include html/filter.js
// include html/place.js

function follow(link, event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return; // It opens in another tab.
  const ofBox = searchOfBox(link);
  if (!ofBox) return leaveBy(link, event);
  event.preventDefault();
  changeSearch(ofBox, link);
  box.focus({ preventScroll: true });
}

function sort(heading) {
  if (heading.closest(".matches")) sortMatches(heading);
  else sortBy(heading);
  showFirstRows(heading);
}

addEventListener("click", (event) => {
  const { target } = event;
  const link = target.closest('a[href^="#"]');
  if (link) follow(link, event);
  else if (target.closest("thead th")) sort(target.closest("th"));
  else if (target.matches(".copy")) copy(target);
});
addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey) return;
  if (key.startsWith("Arrow") && !event.altKey && target.matches(".map a")) moveInMap(target, key);
  else if (!box) return;
  else if (key === "/" && target !== box) box.focus({ preventScroll: true });
  else if (key === "Escape" && (target === box || isFiltering())) leaveSearch();
  else return;
  event.preventDefault();
});
addEventListener("focusin", ({ target, relatedTarget }) => {
  if (target === box && !isFiltering()) focusBeforeBox = relatedTarget;
  if (!target.matches?.(".map a")) return;
  markMapEntrance(target);
  readOut(target);
});
box?.addEventListener("input", () => changeSearch({ ...search, query: box.value }));
addEventListener("scroll", markCurrentModel, { passive: true });
addEventListener("scroll", saveSoon, { passive: true });
addEventListener("popstate", arrive);
addEventListener("saveplace", () => savePlace()); // from the drop page, before it replaces this report
addEventListener("toggle", ({ target }) => letNamesWrap(target), true);
addEventListener("beforeprint", () => all("main details").forEach((details) => (details.open = true)));
history.scrollRestoration = "manual";
arrive();
