// The page keeps the files of its two sides. Python makes the answer from them, and reads the ranges that it needs.
"use strict";

const MOST_FILES = 5000;
// A view is what the page shows for some files and a budget: Python's result, with the browser's `file` in each entry.
const NOTHING = { id: "none", report: null, list: [], budget: "", budgets: [] };

const element = (id) => document.getElementById(id);
const inAddress = (key) => new URLSearchParams(location.search).get(key);
const identity = ({ side, name, size, modified }) => JSON.stringify([side, name, size, modified]);

let shown = NOTHING;
let latestTurn = 0; // A step through the history begins a turn, and what was asked in an earlier one is not shown.

// include view/python.js
// include view/showing.js
// include view/changes.js
// include view/history.js
// include view/choosing.js

acceptDrops(window);
otherTabs.addEventListener("message", ({ data }) => {
  if (views.has(data.wanted)) otherTabs.postMessage({ view: views.get(data.wanted) });
});
element("sides").ondragleave = ({ relatedTarget }) => relatedTarget || delete element("sides").dataset.over;
for (const [side, section] of SIDES.entries()) {
  section.addEventListener("change", addChosen);
  section.querySelector(".remove").addEventListener("click", () => remove(side));
  for (const button of section.querySelectorAll(".choose")) button.onclick = () => button.nextElementSibling.click();
}
element("budget").addEventListener("change", ({ target: { value } }) => change(() => ({ budget: value.trim() })));
addEventListener("keydown", (event) => {
  const filter = element("report").contentDocument?.getElementById("filter");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !filter) return;
  event.preventDefault();
  filter.focus();
});
addEventListener("popstate", showAddress);
showAddress();
