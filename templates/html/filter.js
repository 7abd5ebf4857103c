// The filter. It lists the tensors that match, and filters the rows of a section with `data-rows` where they stand.
// Scrolling and the history are left to place.js.

const MOST_SHOWN = 200;
const FIGURES = all("td[data-figure]", document.querySelector("tr[data-tensors]") ?? element("tr", ""));
// Each column has a title, the value that it sorts by, and a cell.
const COLUMNS = [
  { title: "Tensor", value: (entry) => entry.name, cell: nameCell },
  ...(FIGURES.length ? [] : [textColumn("Plain name", "label", "label")]),
  textColumn("Type", "type", "nowrap"),
  textColumn("Shape", "shape", "nowrap"),
  numberColumn("Elements", "elements", (count) => count.toLocaleString("en")),
  numberColumn("Size", "bytes", sizeOf),
  ...FIGURES.map(figureColumn),
];
// `picked` is a box of a diagram. For as long as the query has its title, only its tensors are searched.
const NO_SEARCH = { query: "", picked: null, column: -1, sign: 1 };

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

function nameCell({ name, anchor, label, model, measuredWith }) {
  const link = element("a", "", element("code", "", name));
  link.href = `#${anchor}`;
  const shared = measuredWith > 1 && `Figures are of all ${counted(measuredWith, "tensor")} in its folded row.`;
  const lines = [FIGURES.length && label, modelName(model), shared].filter(Boolean);
  return element("td", "name", link, ...lines.map((line) => element("div", "soft", line)));
}

function textColumn(title, key, className) {
  return { title, value: (entry) => entry[key], cell: (entry) => element("td", className, entry[key]) };
}

function numberColumn(title, key, written) {
  const cell = (entry) => element("td", "n", Number.isNaN(entry[key]) ? "" : written(Math.round(entry[key])));
  return { title, isNumber: true, value: (entry) => entry[key], cell };
}

function figureColumn(example, position) {
  return {
    title: example.closest("table").tHead.rows[0].cells[example.cellIndex].textContent,
    isNumber: true,
    value: ({ figures }) => Number(figures[position].textContent),
    cell: ({ figures }) => element("td", figures[position].className, figures[position].textContent),
  };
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
  const headings = COLUMNS.map(({ title, isNumber }) => element("th", isNumber ? "n" : "", element("button", "", title)));
  const table = element("table", "", element("thead", "", element("tr", "", ...headings)), element("tbody", ""));
  COLUMNS.forEach(({ title }, column) => table.style.setProperty(`--h${column + 1}`, `"${title}"`));
  const holder = element("div", FIGURES.length ? "table wide" : "table", table);
  const section = element("section", "matches", element("div", "soft"), holder);
  document.querySelector(".search").after(section);
  return section;
}

// What has no figure comes last in either order.
function sorted(matches, { value, isNumber }, sign) {
  const byText = (a, b) => sign * collator.compare(a.key, b.key);
  const byNumber = (a, b) => Number.isNaN(a.key) - Number.isNaN(b.key) || sign * (a.key - b.key);
  const keyed = matches.map((entry) => ({ entry, key: value(entry) }));
  return keyed.sort(isNumber ? byNumber : byText).map(({ entry }) => entry);
}

function showMatches(matches) {
  const { column, sign } = search;
  const headings = matchList.querySelector("thead tr");
  markSorted(headings, headings.cells[column], sign);
  const shown = (COLUMNS[column] ? sorted(matches, COLUMNS[column], sign) : matches).slice(0, MOST_SHOWN);
  const rows = shown.map((entry) => element("tr", "", ...COLUMNS.map(({ cell }) => cell(entry))));
  matchList.querySelector("tbody").replaceChildren(...rows);
  letNamesWrap(matchList);
  matchList.querySelector(".table").hidden = !rows.length;
}

function sortMatches(heading) {
  const firstSign = heading.matches(".n") ? -1 : 1; // The largest come first.
  const column = heading.cellIndex;
  showSearch({ ...search, column, sign: column === search.column ? -search.sign : firstSign });
}

// A row's names are in its `td.name` cells. `data-more` is the id of further text that belongs to it.
function entryOfRow(row) {
  const written = all("td.name", row).map((cell) => cell.textContent.trim().toLowerCase());
  const names = "folded" in row.dataset ? written.flatMap(unfold) : written;
  const more = row.dataset.more ? document.getElementById(row.dataset.more).textContent : "";
  return { names, text: [...names, row.textContent, more].join("\t").toLowerCase() };
}

// Returns how many rows are left of each kind, such as "2 metadata keys".
function filterRows(passes) {
  const left = new Map();
  for (const section of all("section[data-rows]")) {
    const rows = all("tbody tr", section);
    for (const row of rows) row.hidden = isFiltering() && !passes((row.entry ??= entryOfRow(row)));
    const count = rows.filter((row) => !row.hidden).length;
    section.classList.toggle("has-matches", count > 0);
    for (const more of all(":scope > details", section)) more.open ||= isFiltering();
    if (count) left.set(section.dataset.rows, count + (left.get(section.dataset.rows) ?? 0));
  }
  return [...left].map(([noun, count]) => counted(count, noun));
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
    return ["No tensor matches. Try fewer words, part of a name, a type, or a glob such as attn_*", ...unlisted];
  }
  const cut = `The first ${MOST_SHOWN} are listed. Sort by a heading, or add a word, to see others.`;
  return [...(matches[0].model ? totals : []), ...unlisted, ...(matches.length > MOST_SHOWN ? [cut] : [])];
}

// Returns a test of what the search keeps.
function testOfSearch({ picked, query }) {
  if (!picked || !query.includes(picked.query)) return testOf(query);
  const names = new Set(picked.names.flatMap(unfold));
  const hasWords = testOf(query.replace(picked.query, " "));
  return (entry) => names.has(entry.name) && entry.anchor.startsWith(picked.prefix) && hasWords(entry);
}

// Returns what the count beside the filter says of them.
function listTensors(passes) {
  entries ??= readEntries();
  matchList ??= makeMatchList();
  matchList.hidden = !entries.length && !remarksOnSummaries().length; // as on the page of a comparison
  const matches = entries.filter(passes);
  const totals = totalsOf(matches);
  matchList.firstChild.replaceChildren(...remarksOn(matches, totals).map((remark) => element("p", "", remark)));
  showMatches(matches);
  return matches[0]?.model ? [`Tensors in ${counted(totals.length, "model")}`] : totals;
}

function isFiltering() {
  return Boolean(search.query.trim());
}

function showSearch(wanted) {
  if (!box) return;
  search = wanted;
  if (box.value !== search.query) box.value = search.query;
  document.body.classList.toggle("filtering", isFiltering());
  const passes = testOfSearch(search);
  const rowsLeft = filterRows(passes);
  const found = isFiltering() ? [...listTensors(passes), ...rowsLeft].join(", ") || "Nothing matches" : "";
  document.getElementById("filter-count").value = found;
  markCurrentModel();
}

// The search for the tensors behind a box of a diagram. Null for any other link, or if they have no rows.
function searchOfBox(link) {
  const section = link.closest("[data-boxes]");
  if (!box || !section) return null;
  const prefix = `${section.id.replace(/diagram$/, "")}t-`;
  if (!link.getAttribute("href").startsWith(`#${prefix}`)) return null;
  const { title, names } = JSON.parse(section.dataset.boxes)[link.dataset.node];
  const query = `Box: ${title}`;
  return { ...search, query: `${query} `, picked: { query, prefix, names } };
}
