// Keeps the dropped files in the browser, for all of its tabs.
//
// A card's file and the server's answer go into IndexedDB. What a person does to it (its edits) goes into localStorage,
// where writing is instant. So closing a tab loses no key, and an answer that comes late cannot replace any words.
import { announce } from "../dom.js";

const EDITS = "edits ";
const opening = new Promise((resolve, reject) => {
  const request = indexedDB.open("limner", 1);
  request.onupgradeneeded = () => ["cards", "files"].forEach((name) => request.result.createObjectStore(name));
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});
const tabs = new BroadcastChannel("limner-cards");
const unstored = new Map(); // the edits for which the browser had no room
let hasFailed = false;

// The listeners hear of what other tabs do: `stored` and `edited` with a card's key, and `left` when one closes.
export function watch({ stored, edited, left }) {
  tabs.addEventListener("message", ({ data }) => (data ? stored(data) : left()));
  addEventListener("storage", ({ key }) => key?.startsWith(EDITS) && edited(key.slice(EDITS.length)));
  addEventListener("pagehide", () => tabs.postMessage(null));
  addEventListener("beforeunload", (event) => hasFailed && event.preventDefault());
}

export function keyOf(data) {
  return String(data.id);
}

// `caption` is missing while the model's stands. `earlier` is for Undo, and `own` has typed words that were put aside.
export function readEdits(data) {
  const stored = unstored.get(keyOf(data)) ?? localStorage.getItem(EDITS + keyOf(data));
  return { earlier: [], own: [], segments: {}, ...(stored ? JSON.parse(stored) : editsWithin(data)) };
}

export function writeEdits(data, edits) {
  try {
    localStorage.setItem(EDITS + keyOf(data), JSON.stringify(edits));
    unstored.delete(keyOf(data));
  } catch {
    unstored.set(keyOf(data), JSON.stringify(edits));
    warn();
  }
}

// A card that an earlier release stored holds its edits itself.
function editsWithin({ answer, caption, earlier, segments, isRemoved }) {
  if (!earlier) return {};
  return { ...(answer && { caption }), earlier, segments: { ...segments.map((each) => each.caption) }, removedAt: isRemoved ? 1 : 0 };
}

// A file that does not fit is left out. Its caption is still kept.
export async function addCard(data, file) {
  await keepFile(data, file);
  await write("cards", data.id, (store) => store.put(data, data.id)).catch(warn);
}

export function keepFile({ id }, file) {
  return write("files", null, (store) => store.put(file, id)).catch(() => {});
}

// A card that another tab has deleted stays deleted.
export function updateCard({ id }, changes) {
  const update = (store) => (store.get(id).onsuccess = ({ target }) => target.result && store.put({ ...target.result, ...changes }, id));
  return write("cards", id, update).catch(warn);
}

export async function deleteCard(data) {
  await write("files", null, (store) => store.delete(data.id));
  await write("cards", data.id, (store) => store.delete(data.id));
  localStorage.removeItem(EDITS + keyOf(data));
}

export async function loadCard(key) {
  const id = key.split(",").map(Number);
  return Promise.all(["cards", "files"].map((name) => read(name, (store) => store.get(id))));
}

export async function loadCards() {
  // An earlier release left here what it had not yet stored when its tab closed.
  for (const data of JSON.parse(localStorage.getItem("unsaved") ?? "[]")) await write("cards", null, (store) => store.put(data, data.id));
  localStorage.removeItem("unsaved");
  const cards = await read("cards", (store) => store.getAll());
  return Promise.all(cards.map(async (data) => [data, await read("files", (store) => store.get(data.id))]));
}

function warn() {
  hasFailed = true;
  announce("The browser cannot keep this page's captions. Download them before you leave.");
}

async function read(name, ask) {
  const request = ask((await opening).transaction(name).objectStore(name));
  return new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: reject }));
}

async function write(name, changedId, change) {
  const transaction = (await opening).transaction(name, "readwrite");
  change(transaction.objectStore(name));
  await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
  if (changedId) tabs.postMessage(String(changedId));
}
