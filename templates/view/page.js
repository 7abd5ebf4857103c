// The page keeps a list of files. Python makes the report from that list, and reads the ranges that it needs.
"use strict";

const MOST_FILES = 5000;
const KEPT_COPIES = 16;
const OTHER_TABS_PATIENCE = 1500; // milliseconds
const STOPPED = "tensordoc view has stopped. Start it again, and open the address that it prints.";
const SAVE_BUTTONS = { html: "save-html", md: "save-markdown" };
const SENT_KEYS = ["name", "size", "held", "earlier", "state", "spare"];
// A view is Python's result for a list. Each entry of its list also has the browser's `file`.
const NOTHING = { id: "none", report: null, list: [], errors: [], notice: "" };

const element = (id) => document.getElementById(id);
const inAddress = (key) => new URLSearchParams(location.search).get(key);
const identity = ({ name, size, modified }) => JSON.stringify([name, size, modified]);

const views = new Map([[NOTHING.id, NOTHING]]);
const copies = new Map(); // of documents, so that saving one and going back to it need no Python
const scrolled = new Map(); // how far down each model was read
const otherTabs = new BroadcastChannel("tensordoc");
let shown = NOTHING;
let latestTurn = 0; // Only the latest change or step through the history may show its result.
let pending = []; // files that are still being read, which a quick second drop takes along

class UnreadableFile extends Error {
  constructor(entry) {
    const changed = "it has changed, moved or is locked. If it is still downloading, let it finish";
    const cause = entry.file ? changed : "it was chosen in a page that has since been closed";
    super(`${entry.name}: the browser cannot read it, because ${cause}. Drop it again.`);
    this.entry = entry;
  }
}

// Reaching Python

function address(path, query) {
  return `${path}?${new URLSearchParams({ token: inAddress("token"), ...query })}`;
}

async function request(path, query, body) {
  const response = await fetch(address(path, query), { method: body ? "POST" : "GET", body }).catch(() => null);
  // Whoever started the server again got a new token.
  if (!response || response.status === 403) throw new Error(STOPPED);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function readRanges(entry, ranges) {
  try {
    return await new Blob(ranges.map(([offset, length]) => entry.file.slice(offset, offset + length))).arrayBuffer();
  } catch {
    throw new UnreadableFile(entry);
  }
}

// The server of `tensordoc view`, unless the static site has put its worker here.
globalThis.python ??= {
  async read(list, keep, isWanted) {
    let step = await (await request("/drop", keep ? { keep } : {}, JSON.stringify(list, SENT_KEYS))).json();
    while (step.ranges && isWanted()) {
      const bytes = await readRanges(list[step.file], step.ranges);
      step = await (await request("/bytes", { drop: step.drop }, bytes)).json();
    }
    return step;
  },
  async result(report) {
    return (await request("/result", { report })).json();
  },
  async document(report, extension) {
    const response = await request(`/report.${extension}`, { report, save: 1 });
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''").pop());
    return { name, blob: await response.blob() };
  },
  // While the server has a report it is shown from there, under its own content security policy.
  served(report) {
    return request("/result", { report }).then(() => address("/report.html", { report }), () => null);
  },
};

function viewOf(result, list = []) {
  return { ...result, list: result.list.map((entry) => ({ ...list[entry.position], ...entry, earlier: true })) };
}

async function read(list, keep, turn) {
  if (!list.length) return NOTHING;
  try {
    const result = await python.read(list, keep, () => turn === latestTurn);
    if (!result.list) throw new Error(result.errors?.join("\n"));
    return viewOf(result, list);
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    // One such file must not hide the others.
    const view = await read(list.filter((entry) => entry !== error.entry), keep, turn);
    return { ...view, errors: [error.message, ...view.errors] };
  }
}

async function copyOf(report, extension) {
  const key = `${report}.${extension}`;
  if (copies.has(key)) return copies.get(key);
  const { name, blob } = await python.document(report, extension);
  copies.set(key, { name, url: URL.createObjectURL(blob) });
  for (const old of [...copies.keys()].slice(0, -KEPT_COPIES)) {
    URL.revokeObjectURL(copies.get(old).url);
    copies.delete(old);
  }
  return copies.get(key);
}

// Showing

function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Messages put commands between backticks.
function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((piece, position) => (position % 2 ? make("code", {}, piece) : piece));
}

function say({ errors, notice }) {
  element("status").textContent = notice;
  element("error").hidden = !errors.length;
  element("error").replaceChildren(...withCode(errors.join("\n")));
}

function chip(entry) {
  const onclick = () => change(shown.list.filter((other) => other !== entry));
  const remove = make("button", { ariaLabel: `Remove ${entry.label}`, title: "Remove", onclick }, "×");
  return make("span", { className: `file ${entry.state}`, title: entry.note }, make("bdi", {}, entry.label), remove);
}

function showList({ list, isExplained }) {
  const unused = list.filter((entry) => entry.state === "unused");
  const reasons = unused.map((entry) => make("li", {}, chip(entry), " ", ...withCode(entry.note)));
  const summary = make("summary", {}, `${unused.length} ${unused.length === 1 ? "file is" : "files are"} not used`);
  const picker = make("input", { id: "more", type: "file", multiple: true, hidden: true, onchange: addChosen });
  fileList.hidden = !list.length;
  fileList.replaceChildren(
    make("div", { className: "chips" }, ...list.filter((entry) => entry.state !== "unused").map(chip)),
    make("button", { className: "link", title: "Keep these files, and add more", onclick: () => picker.click() }, "Add"),
    make("button", { className: "link", onclick: () => change([]) }, "Clear"),
    make("details", { hidden: !unused.length, open: isExplained }, summary, make("ul", {}, ...reasons)),
    picker,
  );
}

// `record` is the history's pushState or replaceState.
async function show(view, turn, record) {
  const html = view.report && (await copyOf(view.report, "html"));
  const served = html && (await python.served?.(view.report));
  if (turn !== latestTurn) return;
  shown = view;
  if (view.list.length) views.set(view.id, view);
  // The history's own copy of a view outlives a reload, but a browser may lose it on Back.
  const url = new URL(location);
  url.searchParams.set("report", view.id);
  record?.call(history, view, "", url);

  say(view);
  showList(view);
  element("welcome").hidden = Boolean(html);
  document.title = "tensordoc";
  // A new frame, because changing the address of the old one would add a step to the history.
  const frame = element("report").cloneNode();
  frame.hidden = !html;
  frame.removeAttribute("src");
  if (html) Object.assign(frame, { src: served ?? html.url, onload: () => adopt(frame, view) });
  element("report").replaceWith(frame);
  for (const extension of Object.keys(SAVE_BUTTONS)) offerToSave(view, extension);
}

async function offerToSave(view, extension) {
  const button = element(SAVE_BUTTONS[extension]);
  button.hidden = true;
  try {
    const copy = view.report && (await copyOf(view.report, extension));
    if (copy && view === shown) Object.assign(button, { href: copy.url, download: copy.name, hidden: false });
  } catch (error) {
    if (view === shown) say({ errors: [error.message], notice: "" });
  }
}

function adopt({ contentDocument, contentWindow: inner }, view) {
  if (!contentDocument) return;
  acceptDrops(inner);
  document.title = `${contentDocument.title} · tensordoc`;
  inner.focus();
  const model = view.list.filter((entry) => entry.state === "used").map(identity).join();
  if (scrolled.has(model)) inner.scrollTo({ top: scrolled.get(model), behavior: "instant" });
  inner.addEventListener("scroll", () => scrolled.set(model, inner.scrollY), { passive: true });
}

// Changing the list, and moving through the history

async function takeTurn(work) {
  const turn = ++latestTurn;
  try {
    await work(turn);
  } catch (error) {
    if (turn === latestTurn) say({ errors: [error.message], notice: "" });
  }
}

function change(list) {
  pending = [];
  takeTurn(async (turn) => show(await read(list, true, turn), turn, history.pushState));
}

// Unless `keep`, another model takes the place of the one on screen.
function add(finding, keep = false) {
  takeTurn(async (turn) => {
    const found = await finding;
    if (!found.length) throw new Error("There are no files in what you dropped.");
    if (found.length > MOST_FILES) throw new Error("That is too many files. Drop one model's folder.");
    const entries = found.map(({ name, file }) => ({ name, file, size: file.size, modified: file.lastModified }));
    pending = [...(await without(pending, entries)), ...entries];
    const added = pending;
    say({ errors: [], notice: `Reading ${added.length === 1 ? added[0].name : `${added.length} files`}…` });
    try {
      const view = await read([...(await without(shown.list, added)), ...added], keep, turn);
      const isNew = (entry) => added.some(({ file }) => file === entry.file);
      const isExplained = view.list.filter(isNew).every((entry) => entry.state === "unused");
      await show({ ...view, isExplained, notice: `${view.notice} ${closedBy(view)}`.trim() }, turn, history.pushState);
    } finally {
      if (turn === latestTurn) pending = [];
    }
  });
}

// A file that is chosen again is listed once. Two unzipped configs can have the same name, size and date.
async function without(list, added) {
  const twins = new Map(added.map((entry) => [identity(entry), entry]));
  const start = (entry) => entry.file?.slice(0, 2 ** 16).text().catch(() => null);
  const isRepeated = async (entry, twin) => twin && (await start(entry)) === (await start(twin));
  const repeated = await Promise.all(list.map((entry) => isRepeated(entry, twins.get(identity(entry)))));
  return list.filter((_, position) => !repeated[position]);
}

function closedBy(view) {
  const staying = new Set(view.list.map(identity));
  const gone = shown.list.filter((entry) => entry.state === "used" && !staying.has(identity(entry)));
  const names = gone.length > 2 ? `${gone.length} files` : gone.map((entry) => entry.label.split("/").pop()).join(" and ");
  return names && `Closed ${names}.`;
}

function askOtherTabs(id) {
  return new Promise((resolve) => {
    otherTabs.addEventListener("message", ({ data }) => data.view?.id === id && resolve(data.view));
    otherTabs.postMessage({ wanted: id });
    setTimeout(resolve, OTHER_TABS_PATIENCE);
  });
}

async function findView(id) {
  if (views.has(id)) return views.get(id);
  if (history.state?.id === id) return history.state;
  return (id !== document.body.dataset.report && (await askOtherTabs(id))) || viewOf(await python.result(id));
}

function showAddress() {
  pending = [];
  takeTurn(async (turn) => {
    const id = inAddress("report") || document.body.dataset.report || NOTHING.id;
    let view = await findView(id).catch((error) => ({ ...NOTHING, errors: [error.message] }));
    // Python keeps only its last few reports, so an older one is made again.
    if (view.report) await copyOf(view.report, "html").catch(async () => (view = await read(view.list, true, turn)));
    await show(view, turn, view.list.length ? history.replaceState : null);
  });
}

// Finding the files in a drop

async function* filesUnder(entry) {
  const name = entry.fullPath.slice(1);
  const answer = (ask) =>
    new Promise(ask).catch(() => {
      throw new UnreadableFile({ name, file: entry });
    });
  if (entry.isFile) {
    yield { name, file: await answer((resolve, reject) => entry.file(resolve, reject)) };
    return;
  }
  const reader = entry.createReader();
  const nextBatch = () => answer((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch = await nextBatch(); batch.length; batch = await nextBatch()) {
    for (const child of batch) if (!child.name.startsWith(".")) yield* filesUnder(child);
  }
}

async function droppedFiles({ items }) {
  // The items are emptied as soon as the event is over.
  const roots = [...items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const found = [];
  for (const { entry, file } of roots) {
    if (!entry?.isDirectory) found.push({ name: file.name, file });
    else for await (const each of filesUnder(entry)) if (found.push(each) > MOST_FILES) return found;
  }
  return found;
}

function showTarget(event) {
  event.preventDefault();
  if (event.dataTransfer.types.includes("Files")) element("target").hidden = false;
}

function acceptDrops(view) {
  view.addEventListener("dragenter", showTarget);
  view.addEventListener("dragover", showTarget);
  view.addEventListener("drop", (event) => {
    event.preventDefault();
    element("target").hidden = true;
    if (event.dataTransfer.files.length) add(droppedFiles(event.dataTransfer));
  });
}

function addChosen({ target }) {
  const chosen = [...target.files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
  if (chosen.length) add(chosen.filter(({ name }) => !name.includes("/.")), target.id === "more");
  target.value = "";
}

// It is made here, so that a user's own page.html has it too.
const fileList = make("section", { id: "list", ariaLabel: "Files", hidden: true });
element("error").before(fileList);
acceptDrops(window);
otherTabs.addEventListener("message", ({ data }) => {
  if (views.has(data.wanted)) otherTabs.postMessage({ view: views.get(data.wanted) });
});
element("target").addEventListener("dragleave", ({ target }) => (target.hidden = true));
for (const id of ["choose", "welcome"]) element(id).addEventListener("click", () => element("files").click());
// A user's own page.html may have no button for folders.
element("choose-folder")?.addEventListener("click", () => element("folder").click());
for (const id of ["files", "folder"]) element(id)?.addEventListener("change", addChosen);
addEventListener("keydown", (event) => {
  const filter = element("report").contentDocument?.getElementById("filter");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !filter) return;
  event.preventDefault();
  filter.focus();
});
addEventListener("popstate", showAddress);
showAddress();
