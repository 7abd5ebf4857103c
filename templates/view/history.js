// The history. The address of each step names a view, and the reader's place in that view's report.

const OTHER_TABS_PATIENCE = 1500; // milliseconds
const VIEWS_AFTER_RELOAD = 16;

// Chromium discards a step's state on Back if it holds files, and keeps it on a reload. So views and places are
// kept here, and the current step carries a copy of them for the reloaded page to start from.
const views = new Map([[NOTHING.id, NOTHING], ...(history.state?.views ?? [])]);
const places = new Map(history.state?.places);
const otherTabs = new BroadcastChannel("tensordoc");

function currentPlace() {
  return places.get(inAddress("step"));
}

// `write` is the history's pushState or replaceState.
function writeStep(write, view, place) {
  const step = (write === history.replaceState && inAddress("step")) || Math.random().toString(36).slice(2, 10);
  places.set(step, structuredClone(place));
  if (view.id !== NOTHING.id) {
    views.delete(view.id); // It becomes the most recent.
    views.set(view.id, view);
  }
  const url = new URL(location);
  url.searchParams.set("report", view.id);
  url.searchParams.set("step", step);
  write.call(history, { views: [...views].slice(-VIEWS_AFTER_RELOAD), places }, "", url);
}

function tellReport(eventName) {
  element("report").contentWindow?.dispatchEvent(new Event(eventName));
}

function addStep(view) {
  tellReport("saveplace");
  // A file that is not used leaves the report as it was, so the reader stays where they were.
  const inputs = ({ list, budget }) => [budget, ...list.filter(({ state }) => state === "used").map(identity)].join();
  writeStep(history.pushState, view, inputs(view) === inputs(shown) ? currentPlace() : null);
}

function rewriteStep(view) {
  const isWorthKeeping = view.id !== NOTHING.id || (view === NOTHING && views.size > 1);
  if (isWorthKeeping) writeStep(history.replaceState, view, currentPlace());
}

// What the report in the frame uses in place of `history`.
function stepsOf(view) {
  // After Back or Forward to another view, this one's frame stays on screen for a moment.
  const isCurrent = () => inAddress("report") === view.id;
  return {
    get state() {
      return isCurrent() ? currentPlace() : null;
    },
    pushState: (place) => isCurrent() && writeStep(history.pushState, view, place),
    replaceState: (place) => isCurrent() && writeStep(history.replaceState, view, place),
  };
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
  const isFromCommandLine = id === document.body.dataset.report;
  const ofAnotherTab = isFromCommandLine ? null : await askOtherTabs(id);
  return ofAnotherTab ?? viewOf(await python.result(id));
}

function showAddress() {
  latestTurn += 1;
  queue = Promise.resolve();
  inTurn(async (turn) => {
    const id = inAddress("report") || document.body.dataset.report || NOTHING.id;
    if (shown.report && id === shown.id) {
      say(shown);
      rewriteStep(shown);
      return tellReport("popstate");
    }
    let view = await findView(id).catch((error) => ({ ...NOTHING, errors: [error.message] }));
    // Python keeps only its last few reports, so an older one is made again.
    const isGone = view.report && !(await copyOf(view.report, "html").catch(() => null));
    if (isGone) view = await read(view, turn);
    await show(view, turn, rewriteStep);
  });
}
