// Typing that was not saved. A draft is kept for this tab, where no other can replace it, and for the browser,
// where it outlasts the tab. It has the `version` that it began from.
const PREFIX = "draft ";
const STORES = [sessionStorage, localStorage];

function keyOf({ path, start }) {
  return `${PREFIX}${start ?? "whole"} ${path}`;
}

export function readDraft(moment) {
  return JSON.parse(sessionStorage.getItem(keyOf(moment)) ?? localStorage.getItem(keyOf(moment)));
}

// It gives false if the browser has no room.
export function writeDraft({ id, path, start }, text, version) {
  try {
    for (const store of STORES) store.setItem(keyOf({ path, start }), JSON.stringify({ id, path, start, text, version }));
    return true;
  } catch {
    return false;
  }
}

// Another tab's draft of the same caption stays.
export function dropDraft(moment, text) {
  for (const store of STORES) if (JSON.parse(store.getItem(keyOf(moment)))?.text === text) store.removeItem(keyOf(moment));
}

export function allDrafts() {
  const keys = new Set(STORES.flatMap((store) => Object.keys(store)).filter((key) => key.startsWith(PREFIX)));
  return [...keys].sort().map((key) => JSON.parse(sessionStorage.getItem(key) ?? localStorage.getItem(key)));
}
