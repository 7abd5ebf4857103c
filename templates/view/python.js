// Asking Python to read a list of files, and keeping the documents that it makes of them.

const KEPT_COPIES = 16;
const STOPPED = "tensordoc view has stopped. Start it again, and open the address that it prints.";
const SENT_KEYS = ["list", "budget", "name", "size", "side", "held", "fault", "state", "weights"];

const copies = new Map(); // of documents, so that saving one and going back to it need no Python

class UnreadableFile extends Error {
  constructor(entry) {
    const changed = "it has changed, moved or is locked. If it is still downloading, let it finish";
    const cause = entry.file ? changed : "it was chosen in a page that has since been closed";
    super(`the browser cannot read it, because ${cause}. Drop it again.`);
    this.entry = entry;
  }
}

function address(path, query) {
  return `${path}?${new URLSearchParams({ token: inAddress("token"), ...query })}`;
}

async function request(path, query, body) {
  const response = await fetch(address(path, query), { method: body ? "POST" : "GET", body }).catch(() => null);
  // 403 means that the server was started again, with a new token.
  if (!response || response.status === 403) throw new Error(STOPPED);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function readRanges(entry, ranges) {
  try {
    return await new Blob(ranges.map(([offset, length]) => entry.file.slice(offset, offset + length))).arrayBuffer();
  } catch {
    throw new UnreadableFile(entry);
  }
}

// Python is the server of `tensordoc view`. On the static site, site.js has already set this to its worker.
globalThis.python ??= {
  async read(list, budget, isWanted) {
    let step = await (await request("/drop", {}, JSON.stringify({ list, budget }, SENT_KEYS))).json();
    while (step.ranges && isWanted()) {
      const bytes = await readRanges(list[step.file], step.ranges);
      step = await (await request("/bytes", { drop: step.drop }, bytes)).json();
    }
    return step;
  },
  async result(report) {
    return (await request("/result", { report })).json();
  },
  async document(report, extension) {
    const response = await request(`/report.${extension}`, { report, save: 1 });
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''").pop());
    return { name, blob: await response.blob() };
  },
  // While the server has a report it is shown from there, under its own content security policy.
  served(report) {
    return request("/result", { report }).then(() => address("/report.html", { report }), () => null);
  },
};

function viewOf(result, list = []) {
  return { ...result, list: result.list.map((entry) => ({ ...list[entry.position], ...entry })) };
}

async function read({ list, budget }, turn) {
  if (!list.length && !budget) return NOTHING;
  try {
    const result = await python.read(list, budget, () => turn === latestTurn);
    if (!result.list) throw new Error(result.errors?.join("\n"));
    return viewOf(result, list);
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    // One such file must not hide the others, so Python is told to treat it as any file that it cannot read.
    const marked = list.map((entry) => (entry === error.entry ? { ...entry, fault: error.message } : entry));
    return read({ list: marked, budget }, turn);
  }
}

async function copyOf(report, extension) {
  const key = `${report}.${extension}`;
  if (copies.has(key)) return copies.get(key);
  const { name, blob } = await python.document(report, extension);
  copies.set(key, { name, url: URL.createObjectURL(blob) });
  for (const old of [...copies.keys()].slice(0, -KEPT_COPIES)) {
    URL.revokeObjectURL(copies.get(old).url);
    copies.delete(old);
  }
  return copies.get(key);
}
