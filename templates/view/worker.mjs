// Runs tensordoc in Pyodide. It is started from a blob, so that the page's content security policy binds it too.

let tensordoc;

async function unpack(parts, files) {
  const data = new Uint8Array(await parts["app.data"].arrayBuffer());
  let offset = 0;
  for (const [path, size] of Object.entries(JSON.parse(await parts["app.json"].text()))) {
    // tensordoc uses its cache of templates only if nobody else can write there.
    files.mkdirTree(path.slice(0, path.lastIndexOf("/")), 0o700);
    files.writeFile(path, data.subarray(offset, offset + size));
    offset += size;
  }
}

async function start(parts) {
  // The policy allows no request at all, so Pyodide is answered from what the page has downloaded.
  globalThis.fetch = async (url) => new Response(parts[String(url).split("/").pop()]);
  const { loadPyodide } = await import(URL.createObjectURL(parts["pyodide.mjs"]));
  const { default: createPyodideModule } = await import(URL.createObjectURL(parts["pyodide.asm.mjs"]));
  const env = { XDG_CACHE_HOME: "/app/cache", PYTHONPATH: "/app" };
  const fsInit = (files) => unpack(parts, files);
  const pyodide = await loadPyodide({ indexURL: `${origin}/`, createPyodideModule, env, fsInit });
  tensordoc = pyodide.pyimport("tensordoc.commands.viewer.worker");
}

function read(list, budget) {
  const reader = new FileReaderSync();
  let unreadable;
  const readRange = (position, offset, length) => {
    try {
      return reader.readAsArrayBuffer(list[position].file.slice(offset, offset + length));
    } catch (error) {
      unreadable = position;
      throw error;
    }
  };
  try {
    const result = JSON.parse(tensordoc.read(JSON.stringify({ list, budget }), readRange));
    if (unreadable === undefined) return result;
  } catch (error) {
    if (unreadable === undefined) throw error;
  }
  return { unreadable };
}

const TASKS = { start, read, document: (report, extension) => JSON.parse(tensordoc.document(report, extension)) };

addEventListener("message", async ({ data: [task, ...values], ports: [reply] }) => {
  try {
    reply.postMessage({ value: await TASKS[task](...values) });
  } catch (error) {
    console.error(error);
    reply.postMessage({ error: String(error).trim().split("\n").pop() });
  }
});
