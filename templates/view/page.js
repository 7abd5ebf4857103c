// The page keeps a list of files. Python makes the report from that list, and reads the ranges that it needs.
"use strict";

const MOST_FILES = 5000;
// A view is what the page shows for one list of files: Python's result, with the browser's `file` in each entry.
const NOTHING = { id: "none", report: null, list: [], errors: [], notice: "" };

const element = (id) => document.getElementById(id);
const inAddress = (key) => new URLSearchParams(location.search).get(key);
const identity = ({ name, size, modified }) => JSON.stringify([name, size, modified]);

let shown = NOTHING;
let listed = []; // the files on screen, which are ahead of `shown` while a removal is being read
let latestTurn = 0; // Only the latest change or step through the history may show its result.

// Runs `work`, and shows its failure unless something newer has begun.
async function takeTurn(work) {
  const turn = ++latestTurn;
  try {
    await work(turn);
  } catch (error) {
    if (turn !== latestTurn) return;
    say({ errors: [error.message], notice: "" });
    showList(shown);
  }
}

// include view/python.js
// include view/showing.js
// include view/changes.js
// include view/history.js
// include view/choosing.js

const fileList = element("list");
acceptDrops(window);
otherTabs.addEventListener("message", ({ data }) => {
  if (views.has(data.wanted)) otherTabs.postMessage({ view: views.get(data.wanted) });
});
element("target").addEventListener("dragleave", ({ target }) => (target.hidden = true));
for (const id of ["choose", "welcome"]) element(id).addEventListener("click", () => element("files").click());
element("choose-folder").addEventListener("click", () => element("folder").click());
for (const id of ["files", "folder"]) element(id).addEventListener("change", addChosen);
addEventListener("keydown", (event) => {
  const filter = element("report").contentDocument?.getElementById("filter");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !filter) return;
  event.preventDefault();
  filter.focus();
});
addEventListener("popstate", showAddress);
showAddress();
