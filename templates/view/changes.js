// Adding files to the list, and taking them out. Each change is a step in the history.

let pending = []; // files that are still being read, which a quick second drop takes along

function change(list) {
  pending = [];
  showList({ list });
  say({ errors: [], notice: "Reading…" });
  takeTurn(async (turn) => show(await read(list, true, turn), turn, addStep));
}

// Unless `keep`, another model takes the place of the one on screen.
function add(finding, keep = false) {
  takeTurn(async (turn) => {
    const found = await finding;
    if (!found.length) throw new Error("There are no files in what you dropped.");
    if (found.length > MOST_FILES) throw new Error("That is too many files. Drop one model's folder.");
    const entries = found.map(({ name, file }) => ({ name, file, size: file.size, modified: file.lastModified }));
    pending = [...(await without(pending, entries)), ...entries];
    const added = pending;
    say({ errors: [], notice: `Reading ${added.length === 1 ? added[0].name : `${added.length} files`}…` });
    try {
      const view = await read([...(await without(listed, added)), ...added], keep, turn);
      const isNew = (entry) => added.some(({ file }) => file === entry.file);
      const showsReasons = view.list.filter(isNew).every((entry) => entry.state === "unused");
      await show({ ...view, showsReasons, notice: `${view.notice} ${closedBy(view)}`.trim() }, turn, addStep);
    } finally {
      if (turn === latestTurn) pending = [];
    }
  });
}

// The list without the files that are being chosen again.
// Their first bytes are compared too, because two unzipped configs can have the same name, size and date.
async function without(list, added) {
  const twins = new Map(added.map((entry) => [identity(entry), entry]));
  const start = (entry) => entry.file?.slice(0, 2 ** 16).text().catch(() => null);
  const isRepeated = async (entry, twin) => twin && (await start(entry)) === (await start(twin));
  const repeated = await Promise.all(list.map((entry) => isRepeated(entry, twins.get(identity(entry)))));
  return list.filter((_, position) => !repeated[position]);
}

function closedBy(view) {
  const staying = new Set(view.list.map(identity));
  const gone = shown.list.filter((entry) => entry.state === "used" && !staying.has(identity(entry)));
  if (!gone.length) return "";
  if (gone.length > 2) return `Closed ${gone.length} files.`;
  const nameOf = (entry) => entry.name.split("/").pop();
  const names = gone.map(nameOf);
  const hasNamesake = view.list.some((entry) => names.includes(nameOf(entry)));
  return `Closed ${hasNamesake ? "the earlier " : ""}${names.join(" and ")}.`;
}
