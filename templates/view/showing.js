// Putting a view on screen: its messages, the files of each side, its report and the buttons that save it.

const SAVE_BUTTONS = { html: "save-html", md: "save-markdown" };
const SIDES = [...document.querySelectorAll(".side")];
const isTypingBudget = () => document.activeElement === element("budget");

function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Messages put commands between backticks.
function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((piece, position) => (position % 2 ? make("code", {}, piece) : piece));
}

function say({ errors = [], notice = "" }) {
  element("status").textContent = notice;
  element("error").hidden = !errors.length;
  const dismiss = make("button", { ariaLabel: "Dismiss", onclick: () => (element("error").hidden = true) });
  element("error").replaceChildren(dismiss, ...withCode(errors.join("\n")));
}

// A model's weights go only with all its files, so that none is left for the next model.
function chip({ side, name, state, note, weights }) {
  const button = make("button", { ariaLabel: `Remove ${name}`, onclick: () => remove(side, name) }, "×");
  return make("span", { className: `file ${state}`, title: note }, make("bdi", {}, name), weights ? "" : button);
}

function showSide({ list, budgets }, side) {
  const part = (selector) => SIDES[side].querySelector(selector);
  const own = list.filter((entry) => entry.side === side);
  const unused = own.filter((entry) => entry.state === "unused");
  part(".hint").hidden = own.length > 0;
  part(".remove").hidden = !own.length;
  part(".chips").replaceChildren(...own.filter((entry) => entry.state !== "unused").map(chip));
  part(".memory").replaceChildren(...withCode((budgets[side] ?? []).join("\n")));
  const open = unused.length === own.length || unused.some((entry) => entry.showsReason);
  Object.assign(part("details"), { hidden: !unused.length, open });
  part("summary").textContent = `${unused.length} ${unused.length === 1 ? "file is" : "files are"} not used`;
  part("ul").replaceChildren(...unused.map((entry) => make("li", {}, chip(entry), " ", ...withCode(entry.note))));
}

// `record` writes the view into the history.
async function show(view, turn, record) {
  const html = view.report && (await copyOf(view.report, "html"));
  const served = html && (await python.served?.(view.report));
  if (turn !== latestTurn) return;
  record(view);
  if (view.budget !== shown.budget || !isTypingBudget()) element("budget").value = view.budget;
  shown = view;

  say(view);
  for (const side of SIDES.keys()) showSide(view, side);
  document.body.classList.toggle("answered", Boolean(html));
  document.title = "tensordoc";
  // A new frame, because changing the address of the old one would add a step to the history.
  const frame = element("report").cloneNode();
  frame.hidden = !html;
  frame.removeAttribute("src");
  if (html) Object.assign(frame, { src: served ?? html.url, steps: stepsOf(view), onload: () => adopt(frame) });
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
    if (view === shown) say({ errors: [error.message] });
  }
}

function adopt({ contentDocument, contentWindow }) {
  if (!contentDocument) return;
  acceptDrops(contentWindow);
  document.title = `${contentDocument.title} · tensordoc`;
  if (!isTypingBudget()) contentWindow.focus();
}
