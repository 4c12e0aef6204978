// Calls to the server: a few at a time, waiting while it is busy or away, and asking for its key when it wants one.
import { byId } from "./dom.js";

const AT_A_TIME = 4;
const TRIES = 3; // A request that loses its connection this often is itself the cause.
const turns = [];
let running = 0;
let key = sessionStorage.getItem("key") ?? "";
let keyGiven = null;
let serverBack = null;

// The server prints an address that ends in #key=KEY. Opening it in a tab that has the page only changes the hash.
takeKeyFromAddress();
addEventListener("hashchange", takeKeyFromAddress);

function takeKeyFromAddress() {
  if (!location.hash.startsWith("#key=")) return;
  const address = location.href;
  history.replaceState(null, "", location.pathname + location.search);
  if (!keyGiven) return keepKey(address);
  byId("key").value = address;
  byId("key-form").requestSubmit();
}

// It takes the key, or the whole address.
function keepKey(text) {
  key = text.replace(/^\s*http.*?#key=/, "").replace(/[^!-~]/g, "");
  sessionStorage.setItem("key", key);
}

export async function ask(route, parameters = {}, request = {}) {
  return (await call(`${route}?${query(parameters)}`, request)).json();
}

export function query(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined && value !== ""));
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

async function call(url, request) {
  for (let lost = 0; ; ) {
    const sent = key;
    const response = await fetch(url, { ...request, headers: sent ? { Authorization: `Bearer ${sent}` } : {} }).catch(() => null);
    request.signal?.throwIfAborted();
    if (!response || [502, 503].includes(response.status)) {
      if (++lost === TRIES) throw new Error("the connection to the server keeps breaking");
      await waitForServer();
    } else if (response.status === 401) {
      if (sent === key) await askForKey();
    } else if (response.status === 429) {
      await sleep(response.headers.get("Retry-After") ?? 1);
    } else if (response.ok) {
      return response;
    } else {
      const { error } = await response.json().catch(() => ({}));
      throw new Error(error?.message ?? error ?? `the server answered ${response.status}`);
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

function askForKey() {
  const [form, input, before] = [byId("key-form"), byId("key"), document.activeElement];
  return (keyGiven ??= new Promise((resolve) => {
    if (key) form.querySelector("label").textContent = "That key was refused. Enter the server's API key, or the address that it printed";
    form.hidden = false;
    // An open dialog would keep the form out of reach.
    (document.querySelector("dialog[open]") ?? document.querySelector("main")).prepend(form);
    input.focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      keepKey(input.value);
      form.reset();
      form.hidden = true;
      keyGiven = null;
      (before === document.body ? byId("files") : before).focus();
      resolve();
    };
  }));
}
