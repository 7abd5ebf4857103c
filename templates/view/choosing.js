// Finding the files that were dropped on the page, or chosen in a dialog.

async function* filesUnder(entry) {
  const name = entry.fullPath.slice(1);
  const answer = (ask) =>
    new Promise(ask).catch(() => {
      throw new Error(`${name}: ${new UnreadableFile({ file: entry }).message}`);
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
  // The browser empties `items` once the event is over, so all are taken before anything is awaited.
  const roots = [...items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const found = [];
  for (const { entry, file } of roots) {
    if (!entry?.isDirectory) {
      found.push({ name: file.name, file });
      continue;
    }
    for await (const each of filesUnder(entry)) {
      found.push(each);
      if (found.length > MOST_FILES) return found;
    }
  }
  return found;
}

function sideOf({ target }) {
  return Number(target.closest?.("[data-side]")?.dataset.side ?? 0);
}

// While files are dragged, the two sides fill the window, so that the report's frame cannot catch them.
function showTargets(event) {
  event.preventDefault();
  if (event.dataTransfer.types.includes("Files")) element("sides").dataset.over = sideOf(event);
}

function acceptDrops(view) {
  view.addEventListener("dragenter", showTargets);
  view.addEventListener("dragover", showTargets);
  view.addEventListener("drop", (event) => {
    event.preventDefault();
    delete element("sides").dataset.over;
    if (event.dataTransfer.files.length) add(sideOf(event), droppedFiles(event.dataTransfer));
  });
}

function addChosen(event) {
  const chosen = [...event.target.files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
  if (chosen.length) add(sideOf(event), chosen.filter(({ name }) => !name.includes("/.")));
  event.target.value = "";
}
