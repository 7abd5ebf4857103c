// Everything here is an addition: the page is complete without it.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const box = document.getElementById("filter");

function reveal(fragment) {
  const target = fragment && document.getElementById(fragment.slice(1));
  if (!target) return;
  if (box?.value && !target.checkVisibility()) {
    box.value = "";
    filter();
  }
  for (let node = target; node; node = node.parentElement) {
    if (node.tagName === "DETAILS") node.open = true;
  }
  target.scrollIntoView();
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
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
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

// The share of the tensors behind a row that match. A folded row may match in part, by name or by type.
function matchingShare(row, query) {
  row.searchText ??= [...row.cells].filter((cell) => !cell.matches(".n")).map((cell) => cell.textContent).join("\t").toLowerCase();
  const types = all("[data-blocks]", row);
  const blocks = (uses) => uses.reduce((sum, use) => sum + Number(use.dataset.blocks), 0);
  const matchingTypes = types.filter((use) => use.textContent.toLowerCase().includes(query));
  if (matchingTypes.length) return blocks(matchingTypes) / blocks(types);
  if ("folded" in row.dataset && /\d/.test(query)) {
    const braced = (_, numbers) => ` {${numbers.replaceAll(" ", "")}}`;
    const label = row.querySelector(".label").firstChild.textContent.replace(/s (\d+(?:(?:-|, )\d+)+)/g, braced);
    row.unfolded ??= [row.querySelector("code").textContent, label].map((text) => unfold(text.toLowerCase()));
    for (const texts of row.unfolded) {
      const matches = texts.filter((text) => text.includes(query)).length;
      if (matches) return matches / texts.length;
    }
  }
  const long = row.dataset.more ? document.getElementById(row.dataset.more).textContent.toLowerCase() : "";
  return Number(row.searchText.includes(query) || long.includes(query));
}

function filter() {
  const query = box.value.trim().toLowerCase();
  const found = { tensors: 0, elements: 0, keys: 0 };
  for (const row of all(".filtered tbody tr")) {
    const share = query ? matchingShare(row, query) : 1;
    row.hidden = !share;
    if (row.dataset.tensors) {
      found.tensors += Math.round(share * row.dataset.tensors);
      found.elements += Math.round(share * row.dataset.elements);
    } else if (share && "key" in row.dataset) found.keys += 1;
  }
  for (const holder of all(".filtered, .filtered .group, .filtered .table")) {
    holder.hidden = Boolean(query) && !holder.querySelector("tbody tr:not([hidden])");
    if (query && holder.tagName === "DETAILS") holder.open = true;
  }
  document.body.classList.toggle("filtering", Boolean(query));
  const parts = [counted(found.tensors, "tensor"), counted(found.elements, "element")];
  if (found.keys) parts.push(counted(found.keys, "metadata key"));
  document.getElementById("filter-count").value = query ? parts.join(", ") : "";
}

async function copy(button) {
  const source = button.closest(".long").querySelector("pre");
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    // Sandboxed frames, such as CI artifact viewers, have no clipboard API.
    getSelection().selectAllChildren(source);
    document.execCommand("copy");
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

for (const heading of all("thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
}
for (const control of all("[data-needs-script]")) control.hidden = false;
if (matchMedia("(max-width: 800px)").matches) for (const list of all("nav > details")) list.open = false;
if (box) document.documentElement.classList.add("scripted");

addEventListener("click", ({ target }) => {
  const link = target.closest('a[href^="#"]');
  if (link) reveal(link.getAttribute("href"));
  else if (target.closest("thead th")) sortBy(target.closest("th"));
  else if (target.matches(".copy")) copy(target);
});
addEventListener("keydown", (event) => {
  if (!box || event.ctrlKey || event.metaKey) return;
  if (event.key === "/" && event.target !== box) {
    event.preventDefault();
    box.focus();
  } else if (event.key === "Escape" && event.target === box) {
    box.value = "";
    filter();
  }
});
box?.addEventListener("input", () => {
  filter();
  scrollTo(0, 0);
});
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("beforeprint", () => all("main details").forEach((details) => (details.open = true)));
reveal(location.hash);
