// Runs precompile.py in Pyodide, since bytecode suits only the version of Python that made it.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [pyodideFolder, work] = process.argv.slice(2);
const { loadPyodide } = await import(pathToFileURL(`${pyodideFolder}/pyodide.mjs`));
const pyodide = await loadPyodide({ env: { XDG_CACHE_HOME: "/app/cache", PYTHONPATH: "/app" } });
pyodide.mountNodeFS("/work", work);
pyodide.runPython(readFileSync(new URL("precompile.py", import.meta.url), "utf8"));
