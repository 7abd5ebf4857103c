// Changing the files or the budget. Each change is a step in the history.

let queue = Promise.resolve(); // Changes wait for one another, so that each starts from what the last one showed.

function inTurn(work) {
  const turn = latestTurn;
  const complain = (error) => turn === latestTurn && say({ errors: [error.message] });
  queue = queue.then(() => turn === latestTurn && work(turn)).catch(complain);
}

// `edit` returns the parts of the view that are to be different.
function change(edit) {
  inTurn(async (turn) => {
    say({ notice: "Reading…" });
    const wanted = { ...shown, ...(await edit()) };
    const view = await read(wanted, turn);
    const isNew = ({ position }) => !wanted.list[position].state;
    const gone = wanted.list.filter(({ state }) => state).length - view.list.filter((entry) => !isNew(entry)).length;
    const notice = gone ? `Closed ${gone} earlier ${gone === 1 ? "file" : "files"}.` : "";
    const isOfNoUse = view.list.filter(isNew).every(({ state }) => state === "unused");
    const list = view.list.map((entry) => ({ ...entry, showsReason: isOfNoUse && isNew(entry) }));
    await show(view === NOTHING ? view : { ...view, list, notice }, turn, addStep);
  });
}

function add(side, finding) {
  change(async () => {
    const found = await finding;
    if (!found.length) throw new Error("There are no files in what you dropped.");
    if (found.length > MOST_FILES) throw new Error("That is too many files. Drop one model's folder.");
    const names = new Set(found.map(({ name }) => name));
    if (names.size < found.length) throw new Error("Two of these files have the same name. Drop one at a time.");
    const entryOf = ({ name, file }) => ({ name, file, side, size: file.size, modified: file.lastModified });
    return { list: [...shown.list, ...found.map(entryOf)] };
  });
}

// Without a name, all the files of that side go.
function remove(side, name) {
  change(() => ({ list: shown.list.filter((entry) => entry.side !== side || (name && entry.name !== name)) }));
}
