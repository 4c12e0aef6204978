// Keeps the dropped files and their captions in the browser, so that a reload loses nothing.
const opening = new Promise((resolve, reject) => {
  const request = indexedDB.open("limner", 1);
  request.onupgradeneeded = () => ["cards", "files"].forEach((name) => request.result.createObjectStore(name));
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});
const unsaved = new Map(); // the latest state of each card that the browser has not stored
let hasFailed = false;

// The database is written in the background, so what is pending when the page closes goes where writing is instant.
export function keepUnsaved() {
  if (unsaved.size) localStorage.setItem("unsaved", JSON.stringify([...unsaved.values()]));
}

export function hasFailedToSave() {
  return hasFailed && unsaved.size > 0;
}

export async function saveCard(card) {
  const state = structuredClone(card);
  unsaved.set(card, state);
  try {
    await write("cards", (store) => store.put(state, card.id));
  } catch (error) {
    hasFailed = true;
    throw error;
  }
  if (unsaved.get(card) === state) unsaved.delete(card);
}

// A file that does not fit is left out. Its caption is still kept.
export function saveFile(id, file) {
  return write("files", (store) => store.put(file, id)).catch(() => {});
}

// Cards that were removed could be brought back until now.
export async function loadCards() {
  await Promise.all(JSON.parse(localStorage.getItem("unsaved") ?? "[]").map((card) => saveCard(card)));
  localStorage.removeItem("unsaved");
  const cards = await read("cards", (store) => store.getAll());
  for (const { id } of cards.filter((card) => card.isRemoved)) {
    for (const name of ["cards", "files"]) await write(name, (store) => store.delete(id));
  }
  const kept = cards.filter((card) => !card.isRemoved);
  return Promise.all(kept.map(async (card) => [card, await read("files", (store) => store.get(card.id))]));
}

async function read(name, ask) {
  const request = ask((await opening).transaction(name).objectStore(name));
  return new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: reject }));
}

async function write(name, change) {
  const transaction = (await opening).transaction(name, "readwrite");
  change(transaction.objectStore(name));
  transaction.commit();
  return new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
}
