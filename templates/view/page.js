// The server does all the parsing. This page only answers its requests for byte ranges of the dropped files.
"use strict";

const MOST_FILES = 5000;
const KEPT_COPIES = 8;
const STOPPED = "tensordoc view has stopped. Start it again, and open the address that it prints.";
const SAVED_FROM = { "save-html": "/report.html", "save-markdown": "/report.md" };
const NOTHING = { report: null, files: [], errors: [], notice: "" };

const element = (id) => document.getElementById(id);
const inAddress = (key) => new URLSearchParams(location.search).get(key);
const address = (path, query = {}) => `${path}?${new URLSearchParams({ token: inAddress("token"), ...query })}`;

// Each report's documents, so that saving one and going back to it need no server.
const copies = new Map();
// How far down each report was read, for going back to it.
const scrolled = new Map();
// What is on screen. It is also the state of the history entry. Its files are { name, file }.
let shown = NOTHING;
// Only the latest drop or step through the history may change the page.
let latestTurn = 0;

class UnreadableFile extends Error {
  constructor(dropped) {
    super(
      `${dropped.name}: the browser cannot read it, because it has changed, moved or is locked. ` +
        "If it is still downloading, let it finish. Then drop it again.",
    );
    this.dropped = dropped;
  }
}

// Talking to the server

async function request(path, query, options) {
  const response = await fetch(address(path, query), options).catch(() => null);
  if (!response) throw new Error(STOPPED);
  // Whoever started the server again got a new token.
  if (response.status === 403) throw new Error(STOPPED);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function post(path, query, body) {
  return (await request(path, query, { method: "POST", body })).json();
}

async function readRanges(dropped, ranges) {
  try {
    return await new Blob(ranges.map(([offset, length]) => dropped.file.slice(offset, offset + length))).arrayBuffer();
  } catch {
    throw new UnreadableFile(dropped);
  }
}

// `added` are dropped onto the view `base`. The server decides whether they join its model or replace it.
async function readFiles(added, base, turn) {
  const files = [...base.files, ...added];
  const listing = files.map(({ name, file }, position) => {
    return { name, size: file.size, modified: file.lastModified, earlier: position < base.files.length };
  });
  try {
    let step = await post("/drop", { onto: base.report ?? "" }, JSON.stringify(listing));
    while (step.ranges && turn === latestTurn) {
      step = await post("/bytes", { drop: step.drop }, await readRanges(files[step.file], step.ranges));
    }
    const kept = (step.files ?? []).map(([name, position]) => ({ name, file: files[position].file }));
    return { report: step.report, files: kept, errors: step.errors ?? [], notice: step.notice ?? "" };
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    // One such file must not hide the others.
    const readable = (list) => list.filter((dropped) => dropped !== error.dropped);
    const hasMore = readable(added).length > 0;
    const view = hasMore ? await readFiles(readable(added), { ...base, files: readable(base.files) }, turn) : NOTHING;
    return { ...view, errors: [error.message, ...view.errors] };
  }
}

async function keepCopy(report) {
  const copy = {};
  for (const [id, path] of Object.entries(SAVED_FROM)) {
    const response = await request(path, { report, save: 1 });
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''").pop());
    copy[id] = { name, url: URL.createObjectURL(await response.blob()) };
  }
  forgetCopy(report);
  copies.set(report, copy);
  if (copies.size > KEPT_COPIES) forgetCopy([...copies.keys()].find((old) => old !== shown.report));
}

function forgetCopy(report) {
  for (const { url } of Object.values(copies.get(report) ?? {})) URL.revokeObjectURL(url);
  copies.delete(report);
}

// Showing

function say({ errors, notice }) {
  element("status").textContent = notice;
  element("error").hidden = !errors.length;
  // Messages put commands between backticks.
  const pieces = errors.join("\n").split(/`([^`\n]+)`/);
  element("error").replaceChildren(
    ...pieces.map((text, position) =>
      position % 2 ? Object.assign(document.createElement("code"), { textContent: text }) : text,
    ),
  );
}

function show(view, source = address("/report.html", { report: view.report })) {
  shown = view;
  say(view);
  element("welcome").hidden = Boolean(view.report);
  for (const id of Object.keys(SAVED_FROM)) {
    element(id).hidden = !view.report;
    const saved = copies.get(view.report)?.[id];
    if (saved) Object.assign(element(id), { href: saved.url, download: saved.name });
  }
  // A new frame, because changing the address of the old one would add a step to the history.
  const frame = element("report").cloneNode();
  frame.hidden = !view.report;
  if (view.report) frame.src = source;
  else frame.removeAttribute("src");
  frame.addEventListener("load", () => view.report && adopt(frame, view.report));
  element("report").replaceWith(frame);
  document.title = "tensordoc";
}

function adopt(frame, report) {
  if (!frame.contentDocument) return;
  acceptDrops(frame.contentWindow);
  document.title = `${frame.contentDocument.title} · tensordoc`;
  frame.contentWindow.focus();
  keepPlace(frame.contentWindow, report);
}

function keepPlace(view, report) {
  if (scrolled.has(report)) view.scrollTo({ top: scrolled.get(report), behavior: "instant" });
  view.addEventListener("scroll", () => scrolled.set(report, view.scrollY), { passive: true });
}

function remember(view, method) {
  history[method](view, "", address("/", view.report ? { report: view.report } : {}));
}

// Dropping, and moving through the history

async function describe(finding) {
  const turn = ++latestTurn;
  try {
    const added = await finding;
    if (!added.length) throw new Error("There are no files in what you dropped.");
    if (added.length > MOST_FILES) throw new Error("That is too many files. Drop one model's folder.");
    say({ errors: [], notice: `Reading ${added.length === 1 ? added[0].name : `${added.length} files`}…` });
    const view = await readFiles(added, shown, turn);
    if (view.report) await keepCopy(view.report);
    if (turn !== latestTurn) return;
    if (view.report || (!shown.report && view.files.length)) {
      remember(view, view.report ? "pushState" : "replaceState");
      show(view);
    } else say(view);
  } catch (error) {
    if (turn === latestTurn) say({ errors: [error.message], notice: "" });
  }
}

async function showAddress() {
  const turn = ++latestTurn;
  const report = inAddress("report") || document.body.dataset.report || null;
  let view = history.state ?? { ...NOTHING, report };
  let source;
  try {
    if (view.report) await keepCopy(view.report);
  } catch (error) {
    if (copies.has(view.report)) source = copies.get(view.report)["save-html"].url;
    else view = await readAgain(view, turn, error);
  }
  if (turn !== latestTurn) return;
  if (view.report) remember(view, "replaceState");
  show(view, source);
}

// The server keeps only its last few reports, but the history still has the files.
async function readAgain(view, turn, cause) {
  try {
    if (!view.files.length) throw cause;
    const again = await readFiles([], view, turn);
    if (again.report) await keepCopy(again.report);
    return again;
  } catch (error) {
    return { ...NOTHING, errors: [error.message] };
  }
}

async function* filesUnder(entry) {
  const name = entry.fullPath.slice(1);
  const answer = (ask) =>
    new Promise(ask).catch(() => {
      throw new UnreadableFile({ name });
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
    if (event.dataTransfer.files.length) describe(droppedFiles(event.dataTransfer));
  });
}

function describeChosen({ target }) {
  const chosen = [...target.files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
  if (chosen.length) describe(chosen.filter(({ name }) => !name.includes("/.")));
  target.value = "";
}

acceptDrops(window);
element("target").addEventListener("dragleave", ({ target }) => (target.hidden = true));
for (const id of ["choose", "welcome"]) element(id).addEventListener("click", () => element("files").click());
// A user's own page.html may have no button for folders.
element("choose-folder")?.addEventListener("click", () => element("folder").click());
for (const id of ["files", "folder"]) element(id)?.addEventListener("change", describeChosen);
addEventListener("keydown", (event) => {
  const filter = element("report").contentDocument?.getElementById("filter");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !filter) return;
  event.preventDefault();
  filter.focus();
});
addEventListener("popstate", showAddress);
showAddress();
