// Calls to the server: a few uploads at a time, waiting while it is busy or away, and asking for its key when it wants one.
import { query } from "./address.js";
import { byId } from "./dom.js";
import { askForKey, currentKey } from "./key.js";

const AT_A_TIME = 4;
const TRIES = 3; // A request that loses its connection this often is itself the cause.
const BROKEN = "the connection to the server keeps breaking";
const turns = [];
let running = 0;
let serverBack = null;

export async function ask(route, parameters = {}, request = {}) {
  return asJson(await call(`${route}?${query(parameters)}`, request));
}

export function send(method, route, body = {}) {
  return ask(route, {}, { method, body: JSON.stringify(body) });
}

export async function asJson(response) {
  return response.json().catch((error) => Promise.reject(error.name === "AbortError" ? error : new Error(BROKEN)));
}

export async function upload(route, file, fields, signal) {
  if (running < AT_A_TIME) running += 1;
  else await new Promise((resolve) => turns.push(resolve));
  try {
    if (!(await file?.slice(0, 1).arrayBuffer().catch(() => null))) throw new Error("the file cannot be read; add it again");
    const body = new FormData();
    for (const [name, value] of query(fields)) body.append(name, value);
    body.append("file", file);
    return await call(route, { method: "POST", body, signal });
  } finally {
    const next = turns.shift();
    if (next) next();
    else running -= 1;
  }
}

// An error from the server has its `status`, and the whole `answer`.
export async function call(url, request = {}) {
  for (let lost = 0; ; ) {
    const key = currentKey();
    const response = await fetch(url, { ...request, headers: key ? { Authorization: `Bearer ${key}` } : {} }).catch(() => null);
    request.signal?.throwIfAborted();
    if (!response || [502, 503].includes(response.status)) {
      if (++lost === TRIES) throw new Error(BROKEN);
      await waitForServer();
    } else if (response.status === 401) {
      if (key === currentKey()) await askForKey();
    } else if (response.status === 429) {
      await sleep(response.headers.get("Retry-After") ?? 1);
    } else if (response.ok) {
      return response;
    } else {
      const answer = await response.json().catch(() => ({}));
      const message = answer.error?.message ?? answer.error ?? "that failed on the server; the server's log says why";
      throw Object.assign(new Error(message), { status: response.status, answer });
    }
  }
}

function sleep(seconds) {
  return new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
}

function waitForServer() {
  return (serverBack ??= (async () => {
    for (await sleep(0.5); !(await fetch("healthz").catch(() => null))?.ok; await sleep(1)) byId("away").hidden = false;
    byId("away").hidden = true;
    serverBack = null;
  })());
}
