// Finding the files that were dropped on the page, or chosen in a dialog.

async function* filesUnder(entry) {
  const name = entry.fullPath.slice(1);
  const answer = (ask) =>
    new Promise(ask).catch(() => {
      throw new UnreadableFile({ name, file: entry });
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
    if (event.dataTransfer.files.length) add(droppedFiles(event.dataTransfer));
  });
}

function addChosen({ target }) {
  const chosen = [...target.files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
  if (chosen.length) add(chosen.filter(({ name }) => !name.includes("/.")), target.id === "more");
  target.value = "";
}
