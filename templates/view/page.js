// The server does all the parsing. This page only answers its requests for byte ranges of the dropped files.
"use strict";

const element = (id) => document.getElementById(id);
const address = (path, query = {}) =>
  `${path}?${new URLSearchParams({ token: new URLSearchParams(location.search).get("token"), ...query })}`;
let latestDrop = 0;

async function post(path, query, body) {
  const response = await fetch(address(path, query), { method: "POST", body });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function show(report, errors) {
  element("status").textContent = "";
  element("error").textContent = errors.join("\n");
  element("error").hidden = !errors.length;
  element("welcome").hidden = Boolean(report);
  for (const id of ["report", "save-html", "save-markdown"]) element(id).hidden = !report;
  if (!report) return;
  element("report").src = address("/report.html", { report });
  element("save-html").href = address("/report.html", { report, save: 1 });
  element("save-markdown").href = address("/report.md", { report, save: 1 });
}

async function describe(files) {
  if (!files.length) return;
  const drop = ++latestDrop;
  element("status").textContent = `Reading ${files.length === 1 ? files[0].name : `${files.length} files`}…`;
  try {
    let step = await post("/drop", {}, JSON.stringify(files.map(({ name, size }) => ({ name, size }))));
    while (step.ranges && drop === latestDrop) {
      const slices = step.ranges.map(([offset, length]) => files[step.file].slice(offset, offset + length));
      step = await post("/bytes", { drop: step.drop }, await new Blob(slices).arrayBuffer());
    }
    if (drop === latestDrop) show(step.report, step.errors);
  } catch (error) {
    const cause = error instanceof TypeError ? "tensordoc view has stopped. Start it again." : error.message;
    const isUnreadable = error instanceof DOMException;
    if (drop === latestDrop) show(null, [isUnreadable ? "The browser cannot read that. Drop files, not a folder." : cause]);
  }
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
    describe([...event.dataTransfer.files]);
  });
}

acceptDrops(window);
element("report").addEventListener("load", ({ target }) => acceptDrops(target.contentWindow));
element("target").addEventListener("dragleave", ({ target }) => (target.hidden = true));
for (const id of ["choose", "welcome"]) element(id).addEventListener("click", () => element("files").click());
element("files").addEventListener("change", ({ target }) => {
  describe([...target.files]);
  target.value = "";
});
if (document.body.dataset.report) show(document.body.dataset.report, []);
