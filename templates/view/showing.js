// Putting a view on screen: its messages, its list of files, its report and the buttons that save it.

const SAVE_BUTTONS = { html: "save-html", md: "save-markdown" };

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
  const dismiss = make("button", { ariaLabel: "Dismiss", onclick: () => (element("error").hidden = true) });
  element("error").replaceChildren(dismiss, ...withCode(errors.join("\n")));
}

function chip(entry) {
  const onclick = () => change(listed.filter((other) => other !== entry));
  const remove = make("button", { ariaLabel: `Remove ${entry.label}`, title: "Remove", onclick }, "×");
  return make("span", { className: `file ${entry.state}`, title: entry.note }, make("bdi", {}, entry.label), remove);
}

// Configs that an earlier model used. Only the user knows whether they are this model's.
function offerToApply(list) {
  const waiting = list.filter((entry) => entry.state === "waiting");
  const confirmed = list.map((entry) => (waiting.includes(entry) ? { ...entry, state: "", loose: false } : entry));
  const apply = make("button", { className: "link", onclick: () => change(confirmed) }, "Apply to this model");
  const words = "Kept from an earlier model, and not applied:";
  return make("div", { id: "waiting", hidden: !waiting.length }, words, ...waiting.map(chip), apply);
}

function showList({ list, showsReasons }) {
  listed = list;
  const unused = list.filter((entry) => entry.state === "unused");
  const others = list.filter((entry) => !["unused", "waiting"].includes(entry.state));
  const reasons = unused.map((entry) => make("li", {}, chip(entry), " ", ...withCode(entry.note)));
  const summary = make("summary", {}, `${unused.length} ${unused.length === 1 ? "file is" : "files are"} not used`);
  const picker = make("input", { id: "more", type: "file", multiple: true, hidden: true, onchange: addChosen });
  fileList.hidden = !list.length;
  fileList.replaceChildren(
    make("div", { className: "chips" }, ...others.map(chip)),
    make("button", { className: "link", title: "Keep these files, and add more", onclick: () => picker.click() }, "Add"),
    make("button", { className: "link", onclick: () => change([]) }, "Clear"),
    offerToApply(list),
    make("details", { hidden: !unused.length, open: showsReasons }, summary, make("ul", {}, ...reasons)),
    picker,
  );
}

// `record` writes the view into the history.
async function show(view, turn, record) {
  const html = view.report && (await copyOf(view.report, "html"));
  const served = html && (await python.served?.(view.report));
  if (turn !== latestTurn) return;
  record(view);
  shown = view;

  say(view);
  showList(view);
  element("welcome").hidden = Boolean(html);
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
    if (view === shown) say({ errors: [error.message], notice: "" });
  }
}

function adopt({ contentDocument, contentWindow }) {
  if (!contentDocument) return;
  acceptDrops(contentWindow);
  document.title = `${contentDocument.title} · tensordoc`;
  contentWindow.focus();
}
