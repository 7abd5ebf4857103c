// Everything here is an addition: the page is complete without it.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const box = document.getElementById("filter");

// Opens whatever hides a link's target, and says whether anything did. Scrolling is left to the browser where it
// can be, or Back would return to the target and not to the link.
function uncover(fragment) {
  const target = fragment && document.getElementById(fragment.slice(1));
  if (!target || (target.checkVisibility() && target.open !== false)) return null;
  if (box?.value) setQuery("");
  for (let node = target; node; node = node.parentElement) {
    if (node.tagName === "DETAILS") node.open = true;
  }
  return target;
}

// A long name then wraps after a dot or an underscore, and not within a word. Closed groups wait until they open.
function letNamesWrap(root) {
  for (const name of all("td.name code", root)) {
    if (name.children.length || name.closest("details:not([open])")) continue;
    name.replaceChildren(...name.textContent.split(/(?<=[._])/).flatMap((piece) => [piece, element("wbr", "")]));
  }
}

function markSorted(heading, sign) {
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const collator = new Intl.Collator("en", { numeric: true });
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const text = cell.dataset.sort ?? cell.textContent;
    return { row, text, number: text.trim() ? Number(text.replace(/[,%<>]/g, "")) : NaN };
  });
  const areNumbers = (a, b) => !Number.isNaN(a.number - b.number);
  keyed.sort((a, b) => sign * (areNumbers(a, b) ? a.number - b.number : collator.compare(a.text, b.text)));
  markSorted(heading, sign);
  for (const { row } of keyed) body.append(row);
}

// "a.{0-1,5}.b" stands for a.0.b, a.1.b and a.5.b.
function unfold(name) {
  const braces = /\{([\d,-]+)\}/.exec(name);
  if (!braces) return [name];
  const endings = unfold(name.slice(braces.index + braces[0].length));
  return braces[1].split(",").flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number);
    const numbers = Array.from({ length: Math.min(last - first + 1, 10000) }, (_, step) => first + step);
    return numbers.flatMap((number) => endings.map((ending) => name.slice(0, braces.index) + number + ending));
  });
}

// One entry for each tensor or module behind a row, which may be folded.
function entriesOf(row) {
  const name = row.querySelector("code").textContent;
  const label = row.querySelector(".label").firstChild?.textContent ?? "";
  const braced = (_, numbers) => ` {${numbers.replaceAll(" ", "")}}`;
  const isFolded = "folded" in row.dataset;
  const names = isFolded ? unfold(name) : [name];
  const labels = isFolded ? unfold(label.replace(/s (\d+(?:(?:-|, )\d+)+)/g, braced)) : [label];
  const types = [...row.getElementsByClassName("key")].map((span) => ({
    name: span.textContent,
    bytes: Number(span.dataset.bytes),
    blocks: span.dataset.blocks && unfold(`{${span.nextElementSibling.textContent.replace(/[^\d,-]/g, "")}}`),
  }));
  const blocks = types.length > 1 ? unfold(/\{[\d,-]+\}/.exec(name)?.[0] ?? "") : [];
  const tensors = row.dataset.tensors / names.length;
  const shape = row.querySelector("td.nowrap")?.textContent ?? "";
  const model = document.querySelector(`nav .model[href="#${/^m\d+-(?=[tm]-)/.exec(row.id)?.[0]}top"]`);
  return names.map((ownName, place) => {
    const block = blocks[Math.floor((place * blocks.length) / names.length)];
    const type = types.find((each) => each.blocks?.includes(block)) ?? types[0];
    const ownLabel = labels.length === names.length ? labels[place] : label;
    return {
      anchor: row.id,
      model: model?.textContent ?? "",
      name: ownName,
      label: ownLabel,
      type: type?.name ?? "",
      shape,
      tensors,
      elements: row.dataset.elements / names.length,
      bytes: type ? type.bytes * tensors : row.dataset.bytes / names.length,
      text: `${ownName}\t${ownLabel}\t${type?.name ?? row.cells[2].textContent}`.toLowerCase(),
    };
  });
}

// A test for each word. A number stays with the word before it, as in "block 2", and a glob is of the whole name.
function testsOf(query) {
  return query.match(/[a-z]+ \d+(?!\S)|\S+/g).map((word) => {
    const literal = word.replace(/[.+^${}()|\\[\]]/g, "\\$&");
    if (/[*?]/.test(word)) {
      const glob = literal.replace(/\\\[(\d-\d|\w+)\\\]/g, "[$1]").replace(/\*+/g, "[^\\t]*").replaceAll("?", ".");
      try {
        return new RegExp(`^${glob}\\t`);
      } catch {
        return /$^/; // A range such as [9-1] matches nothing.
      }
    }
    return new RegExp(word.includes(" ") ? `${literal}(?!\\d)` : literal);
  });
}

function sizeOf(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return power ? `${(bytes / 1024 ** power).toFixed(2)} ${" KMGT"[power]}iB` : counted(bytes, "byte");
}

// Models on one page may be copies of each other, so each is counted apart.
function totalsOf(matches) {
  const totals = new Map();
  for (const entry of matches) {
    const total = totals.get(entry.model) ?? { tensors: 0, elements: 0, bytes: 0 };
    for (const key in total) total[key] += entry[key];
    totals.set(entry.model, total);
  }
  return [...totals].map(([model, { tensors, elements, bytes }]) => {
    const figures = [counted(Math.round(tensors), "tensor"), counted(Math.round(elements), "element")];
    if (!Number.isNaN(bytes)) figures.push(sizeOf(Math.round(bytes)));
    return (model && `${model}: `) + figures.join(", ");
  });
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const MOST_SHOWN = 200;
const COLUMNS = { name: "Tensor", label: "Plain name", type: "Type", shape: "Shape", elements: "Elements", bytes: "Size" };
const search = { entries: null, matches: [], sortKey: "", sign: 1, position: 0, section: null, picked: null };

function makeMatchList() {
  const headings = Object.entries(COLUMNS).map(([key, title]) => {
    const heading = element("th", ["elements", "bytes"].includes(key) ? "n" : "", element("button", "", title));
    heading.dataset.key = key;
    return heading;
  });
  const table = element("table", "", element("thead", "", element("tr", "", ...headings)), element("tbody", ""));
  const section = element("section", "matches", element("div", "soft"), element("div", "table", table));
  document.querySelector(".search").after(section);
  return section;
}

function showMatches() {
  const { sortKey, sign, section } = search;
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  const matches = sortKey ? search.matches.toSorted((a, b) => sign * compare(a[sortKey], b[sortKey])) : search.matches;
  const rows = matches.slice(0, MOST_SHOWN).map((entry) => {
    const link = element("a", "", element("code", "", entry.name));
    link.href = `#${entry.anchor}`;
    const cells = [
      element("td", "name", link, element("div", "soft", entry.model)),
      element("td", "label", entry.label),
      element("td", "nowrap", entry.type),
      element("td", "nowrap", entry.shape),
      element("td", "n", Math.round(entry.elements).toLocaleString("en")),
      element("td", "n", Number.isNaN(entry.bytes) ? "" : sizeOf(Math.round(entry.bytes))),
    ];
    return element("tr", "", ...cells);
  });
  section.querySelector("tbody").replaceChildren(...rows);
  letNamesWrap(section);
  section.querySelector(".table").hidden = !rows.length;
}

function sortMatches(heading) {
  const isSame = search.sortKey === heading.dataset.key;
  search.sign = isSame ? -search.sign : heading.matches(".n") ? -1 : 1; // The largest come first.
  search.sortKey = heading.dataset.key;
  markSorted(heading, search.sign);
  showMatches();
}

// Metadata is filtered where it stands. Returns how many keys are left.
function filterMetadata(tests) {
  const rows = all("tr[data-key]");
  for (const row of rows) {
    const long = row.dataset.more ? document.getElementById(row.dataset.more).textContent : "";
    const text = `${row.querySelector("code").textContent}\t${row.textContent}\t${long}`.toLowerCase();
    row.hidden = !tests.every((test) => test.test(text));
  }
  for (const section of all('section[id$="metadata"]')) {
    section.classList.toggle("has-matches", Boolean(section.querySelector("tr[data-key]:not([hidden])")));
  }
  return rows.filter((row) => !row.hidden).length;
}

function remarksOn(totals) {
  const unlisted = [...new Set(all("[data-unlisted]").map((section) => section.dataset.unlisted))];
  if (!search.matches.length) {
    return ["No tensor matches. Try fewer words, part of a name, a type, or a glob such as *.attn_?.*", ...unlisted];
  }
  const cut = `The first ${MOST_SHOWN} are listed. Sort by a heading, or add a word, to see others.`;
  return [...(totals.length > 1 ? totals : []), ...(search.matches.length > MOST_SHOWN ? [cut] : [])];
}

function filter() {
  const query = box.value.trim().toLowerCase();
  const wasFiltering = document.body.matches(".filtering");
  if (query && !wasFiltering) search.position = scrollY;
  document.body.classList.toggle("filtering", Boolean(query));
  const tests = query ? testsOf(query) : [];
  const keys = filterMetadata(tests);
  const count = document.getElementById("filter-count");
  if (!query) {
    count.value = "";
    if (wasFiltering) scrollTo(0, search.position);
    return;
  }
  search.entries ??= all("tr[data-tensors]").flatMap(entriesOf);
  search.section ??= makeMatchList();
  const picked = search.picked?.query === box.value ? search.picked : null;
  const isPicked = (entry) => entry.anchor.startsWith(picked.prefix) && picked.names.has(entry.name);
  search.matches = search.entries.filter(picked ? isPicked : (entry) => tests.every((test) => test.test(entry.text)));
  const totals = totalsOf(search.matches);
  const found = totals.length > 1 ? [`Tensors in ${totals.length} models`] : totals;
  count.value = [...found, ...(keys ? [counted(keys, "metadata key")] : [])].join(", ") || "Nothing matches";
  search.section.firstChild.replaceChildren(...remarksOn(totals).map((remark) => element("p", "", remark)));
  showMatches();
  scrollTo(0, 0);
}

function setQuery(query) {
  box.value = query;
  filter();
}

// Lists all the tensors behind a box of a diagram. Where the page has no rows for them, its link is followed.
function listBox(link, event) {
  const section = link.closest("section");
  const { title, names } = JSON.parse(section.dataset.boxes)[link.dataset.node];
  const prefix = `${section.id.replace(/diagram$/, "")}t-`;
  if (!box || !link.getAttribute("href").startsWith(`#${prefix}`)) return uncover(link.getAttribute("href"));
  event.preventDefault();
  search.picked = { query: `Box: ${title}`, prefix, names: new Set(names.flatMap(unfold)) };
  setQuery(search.picked.query);
  box.focus({ preventScroll: true });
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
  if (!next) return;
  cell.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

function markCurrentModel() {
  const links = all("nav .model");
  const top = (link) => document.getElementById(link.hash.slice(1)).getBoundingClientRect().top;
  const current = links.findLast((link) => top(link) < innerHeight / 3);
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

addEventListener("click", (event) => {
  const { target } = event;
  const link = target.closest('a[href^="#"]');
  if (link?.closest("[data-boxes]")) listBox(link, event);
  else if (link) uncover(link.getAttribute("href"));
  else if (target.closest("th[data-key]")) sortMatches(target.closest("th"));
  else if (target.closest("thead th")) sortBy(target.closest("th"));
  else if (target.matches(".copy")) copy(target);
});
addEventListener("keydown", (event) => {
  if (!box || event.ctrlKey || event.metaKey) return;
  if (event.key.startsWith("Arrow") && event.target.matches(".map a")) {
    event.preventDefault();
    moveInMap(event.target, event.key);
  } else if (event.key === "/" && event.target !== box) {
    event.preventDefault();
    box.focus({ preventScroll: true });
  } else if (event.key === "Escape" && event.target === box) {
    setQuery("");
  }
});
box?.addEventListener("input", filter);
addEventListener("scroll", markCurrentModel, { passive: true });
addEventListener("hashchange", () => uncover(location.hash)?.scrollIntoView());
addEventListener("toggle", ({ target }) => letNamesWrap(target), true);
addEventListener("beforeprint", () => all("main details").forEach((details) => (details.open = true)));
uncover(location.hash)?.scrollIntoView();
