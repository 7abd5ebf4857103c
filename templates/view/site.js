// On the static site, Python runs in a worker. This comes before page.js, and takes the place of its server.
"use strict";
{
  const { parts, example } = JSON.parse(document.body.dataset.site);
  const byId = (id) => document.getElementById(id);
  const bar = byId("progress");
  const MEDIA_TYPES = { mjs: "text/javascript", wasm: "application/wasm", html: "text/html", md: "text/markdown" };
  let blobs, worker;
  let isInUse = false;

  // The parts are unpacked and given their media types here, so that the host needs no configuration.
  const download = async ({ name, path }) => {
    const response = await fetch(path);
    if (!response.ok) throw new Error(`the host answered ${response.status} for ${path}`);
    const counter = new TransformStream({
      transform(chunk, output) {
        bar.value += chunk.length;
        output.enqueue(chunk);
      },
    });
    const content = response.body.pipeThrough(counter).pipeThrough(new DecompressionStream("gzip"));
    return [name, new Blob([await new Response(content).blob()], { type: MEDIA_TYPES[name.split(".").pop()] })];
  };

  const call = (...message) =>
    new Promise((resolve, reject) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = ({ data }) => (data.error ? reject(new Error(data.error)) : resolve(data.value));
      worker.onerror = () => reject(new Error("the browser stopped the worker"));
      worker.postMessage(message, [port2]);
    });

  const startWorker = () => {
    worker = new Worker(URL.createObjectURL(blobs["worker.mjs"]), { type: "module" });
    return call("start", blobs);
  };

  const start = async () => {
    bar.max = parts.reduce((sum, part) => sum + part.size, 0);
    blobs = Object.fromEntries(await Promise.all(parts.map(download)));
    // The downloads are done, so a second policy now forbids every connection. The worker starts under it.
    const policy = { httpEquiv: "Content-Security-Policy", content: "connect-src 'none'" };
    document.head.append(Object.assign(document.createElement("meta"), policy));
    byId("stage").textContent = "Starting Python…";
    bar.removeAttribute("value");
    await startWorker();
    return new File([blobs[example]], example, { lastModified: 0 });
  };

  const started = start()
    .catch((error) => {
      throw new Error(`Python could not start: ${error.message}. Reload the page, in a recent browser.`);
    })
    .finally(() => (byId("starting").hidden = true));

  // One task at a time. A file that overflows the browser's stack ends Python, so a failure gets a new worker.
  let queue = started;
  const ask = (...message) => {
    const answer = queue.then(() => call(...message));
    queue = answer.catch(() => {
      worker.terminate();
      return startWorker();
    });
    return answer.catch((error) => {
      throw new Error(`tensordoc failed on these files: ${error.message}`);
    });
  };

  // The first report is slower than later ones, so the example is made unseen while the user chooses a file.
  const warmUp = async (file) => {
    if (isInUse) return;
    const { report } = await ask("read", [{ name: file.name, size: file.size, file }], "");
    if (!isInUse) await ask("document", report, "html");
  };
  started.then(warmUp, (error) => say({ errors: [error.message] }));

  const gone = () => new Error("This page keeps no file once it is closed. Drop the model again.");

  globalThis.python = {
    async read(list, budget, isWanted) {
      isInUse = true;
      await started;
      const result = isWanted() ? await ask("read", list, budget) : {};
      if ("unreadable" in result) throw new UnreadableFile(list[result.unreadable]);
      return result;
    },
    result: () => Promise.reject(gone()),
    async document(report, extension) {
      await started;
      const found = await ask("document", report, extension);
      if (!found) throw gone();
      return { name: found[0], blob: new Blob([found[1]], { type: `${MEDIA_TYPES[extension]};charset=utf-8` }) };
    },
  };

  byId("example").addEventListener("click", () => add(0, started.then((file) => [{ name: file.name, file }])));
}
