// Showing the view that the address names, after Back, Forward or a reload, or in a second tab.

const OTHER_TABS_PATIENCE = 1500; // milliseconds

const otherTabs = new BroadcastChannel("tensordoc");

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
