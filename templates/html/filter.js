// The filter's list of matching tensors. Scrolling and the history are left to place.js.

const MOST_SHOWN = 200;
const COLUMNS = { name: "Tensor", label: "Plain name", type: "Type", shape: "Shape", elements: "Elements", bytes: "Size" };
// `picked` is a box of a diagram, whose tensors are listed for as long as the query is its title.
const NO_SEARCH = { query: "", picked: null, sortKey: "", sign: 1 };

let search = NO_SEARCH;
let entries = null;
let matchList = null;

function sizeOf(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return power ? `${(bytes / 1024 ** power).toFixed(2)} ${" KMGT"[power]}iB` : counted(bytes, "byte");
}

function modelName(prefix) {
  return document.querySelector(`nav .model[href="#${prefix}top"]`)?.textContent ?? "";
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
    return (model && `${modelName(model)}: `) + figures.join(", ");
  });
}

function makeMatchList() {
  const headings = Object.entries(COLUMNS).map(([key, title]) => {
    const heading = element("th", ["elements", "bytes"].includes(key) ? "n" : "", element("button", "", title));
    heading.dataset.key = key;
    return heading;
  });
  const table = element("table", "", element("thead", "", element("tr", "", ...headings)), element("tbody", ""));
  Object.values(COLUMNS).forEach((title, column) => table.style.setProperty(`--h${column + 1}`, `"${title}"`));
  const section = element("section", "matches", element("div", "soft"), element("div", "table", table));
  document.querySelector(".search").after(section);
  return section;
}

function showMatches(matches) {
  const { sortKey, sign } = search;
  const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  if (sortKey) matches.sort((a, b) => sign * compare(a[sortKey], b[sortKey]));
  markSorted(matchList.querySelector("thead tr"), matchList.querySelector(`th[data-key="${sortKey}"]`), sign);
  const rows = matches.slice(0, MOST_SHOWN).map((entry) => {
    const link = element("a", "", element("code", "", entry.name));
    link.href = `#${entry.anchor}`;
    const cells = [
      element("td", "name", link, element("div", "soft", modelName(entry.model))),
      element("td", "label", entry.label),
      element("td", "nowrap", entry.type),
      element("td", "nowrap", entry.shape),
      element("td", "n", Math.round(entry.elements).toLocaleString("en")),
      element("td", "n", Number.isNaN(entry.bytes) ? "" : sizeOf(Math.round(entry.bytes))),
    ];
    return element("tr", "", ...cells);
  });
  matchList.querySelector("tbody").replaceChildren(...rows);
  letNamesWrap(matchList);
  matchList.querySelector(".table").hidden = !rows.length;
}

function sortMatches(heading) {
  const firstSign = heading.matches(".n") ? -1 : 1; // The largest come first.
  const sortKey = heading.dataset.key;
  showSearch({ ...search, sortKey, sign: sortKey === search.sortKey ? -search.sign : firstSign });
}

// Metadata is filtered where it stands. Returns how many keys are left.
function filterMetadata(tests) {
  const rows = all("tr[data-key]");
  for (const row of rows) {
    const long = row.dataset.more ? document.getElementById(row.dataset.more).textContent : "";
    const text = `${row.querySelector("code").textContent}\t${row.textContent}\t${long}`.toLowerCase();
    row.hidden = !tests.every((test) => test(text));
  }
  for (const section of all('section[id$="metadata"]')) {
    section.classList.toggle("has-matches", Boolean(section.querySelector("tr[data-key]:not([hidden])")));
  }
  return rows.filter((row) => !row.hidden).length;
}

// A summary has no rows of tensors, so the filter cannot find them.
function remarksOnSummaries() {
  return all("[data-unlisted]").map((section) => {
    const model = modelName(section.id.replace(/tensors$/, ""));
    return (model && `${model}: `) + section.dataset.unlisted;
  });
}

function remarksOn(matches, totals) {
  const unlisted = remarksOnSummaries();
  if (!matches.length) {
    return ["No tensor matches. Try fewer words, part of a name, a type, or a glob such as *.attn_?.*", ...unlisted];
  }
  const cut = `The first ${MOST_SHOWN} are listed. Sort by a heading, or add a word, to see others.`;
  return [...(totals.length > 1 ? totals : []), ...unlisted, ...(matches.length > MOST_SHOWN ? [cut] : [])];
}

function findMatches(tests) {
  const { picked, query } = search;
  entries ??= readEntries();
  const passes = (entry) => tests.every((test) => test(entry.text, entry.asFolded));
  if (picked?.query !== query) return entries.filter(passes);
  const names = new Set(picked.names.flatMap(unfold));
  return entries.filter((entry) => entry.anchor.startsWith(picked.prefix) && names.has(entry.name));
}

function isFiltering() {
  return Boolean(search.query.trim());
}

function showSearch(wanted) {
  if (!box) return;
  search = wanted;
  if (box.value !== search.query) box.value = search.query;
  document.body.classList.toggle("filtering", isFiltering());
  const tests = isFiltering() ? testsOf(search.query.trim().toLowerCase()) : [];
  const keys = filterMetadata(tests);
  const count = document.getElementById("filter-count");
  count.value = "";
  if (!isFiltering()) return;
  matchList ??= makeMatchList();
  const matches = findMatches(tests);
  const totals = totalsOf(matches);
  const found = totals.length > 1 ? [`Tensors in ${totals.length} models`] : totals;
  count.value = [...found, ...(keys ? [counted(keys, "metadata key")] : [])].join(", ") || "Nothing matches";
  matchList.firstChild.replaceChildren(...remarksOn(matches, totals).map((remark) => element("p", "", remark)));
  showMatches(matches);
}

// The search for the tensors behind a box of a diagram. Null for any other link, or if they have no rows.
function searchOfBox(link) {
  const section = link.closest("[data-boxes]");
  if (!box || !section) return null;
  const prefix = `${section.id.replace(/diagram$/, "")}t-`;
  if (!link.getAttribute("href").startsWith(`#${prefix}`)) return null;
  const { title, names } = JSON.parse(section.dataset.boxes)[link.dataset.node];
  const query = `Box: ${title}`;
  return { ...search, query, picked: { query, prefix, names } };
}
