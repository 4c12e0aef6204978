// The view of dropped files. It takes them by choosing, dropping or pasting, and keeps the list of their cards.
import { ask } from "./api.js";
import { Card } from "./card.js";
import { announce, byId, element } from "./dom.js";
import { downloadCsv, downloadJsonl } from "./downloads.js";
import { hasFailedToSave, keepUnsaved, loadCards, saveFile } from "./storage.js";

const DOWNLOADS = { "download-jsonl": downloadJsonl, "download-csv": downloadCsv };
// A folder also holds sidecars and the like. These are the media that a browser may give no type.
const UNTYPED_MEDIA = /\.(heic|heif|hif|jxl|avif|dng|cr[23w]|nef|nrw|arw|raf|orf|rw2|pef|mkv|m2?ts|mxf|flv|vob|3gp|wmv|avi|mov)$/i;
const cards = [];
let removedAtOnce = [];
let added = 0;

export function startFiles(features) {
  const ready = Promise.all([features, restore()]);
  const add = async (found) => {
    const [files, [{ keywords }]] = await Promise.all([found, ready]);
    location.hash = "#files-view";
    addFiles(files, keywords);
  };
  byId("files").onchange = byId("folder").onchange = ({ target }) => {
    add([...target.files].map((file) => [file.webkitRelativePath || file.name, file]).filter(isWanted));
    target.value = "";
  };
  addEventListener("paste", (event) => {
    if (!event.clipboardData.files.length) return;
    event.preventDefault();
    add([...event.clipboardData.files].map((file) => [file.name, file]));
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") add(readDropped(event.dataTransfer));
    });
  }
  for (const [id, download] of Object.entries(DOWNLOADS)) byId(id).onclick = () => download(cards.flatMap((card) => card.records));
  byId("remove-all").onclick = (event) => event.detail > 1 || removeAllOrUndo();
  byId("results").onclick = (event) => event.target.matches(".to-downloads") && goToDownloads(event.target);
  // After "Remove", the second click of a double click lands on whatever is there now. It must not take the focus.
  addEventListener("mousedown", (event) => {
    if (event.detail > 1 && document.activeElement.matches(".restore")) event.preventDefault();
  });
  addEventListener("pagehide", keepUnsaved);
  addEventListener("beforeunload", (event) => !hasFailedToSave() || event.preventDefault());

  features.then(({ read, detail }) => {
    byId("read").parentElement.hidden = !read;
    byId("detail").parentElement.hidden = !detail;
  });
  ask("v1/models").then(({ data }) => {
    byId("model").append(...data.map(({ id }) => element("option", { value: id }, id)));
    byId("model-choice").hidden = data.length < 2;
  });
}

async function restore() {
  const stored = await loadCards().catch(() => []);
  show(stored.map(([data, file]) => new Card(data, file, changed)));
}

function addFiles(files, modelsWithKeywords) {
  if (!files.length) return announce("There were no images or videos.");
  const [model, read, detail] = [byId("model").value, byId("read").checked, byId("detail").checked];
  const parameters = { model, read, detail, count: detail ? 1 : 3, segments: true, keywords: modelsWithKeywords.includes(model) ? 5 : 0 };
  const taken = new Set(cards.map((card) => card.data.path.toLowerCase()));
  const fresh = files.map(([name, file]) => {
    let path = name;
    for (let number = 2; taken.has(path.toLowerCase()); number++) path = name.replace(/(\.[^./]*)?$/, ` (${number})$1`);
    taken.add(path.toLowerCase());
    const id = [Date.now(), added++]; // The browser lists cards by their ids, so these keep the order.
    saveFile(id, file);
    return new Card({ id, path, isRenamed: path !== name, parameters, caption: "", earlier: [], segments: [] }, file, changed);
  });
  removedAtOnce = [];
  show(fresh);
}

function show(fresh) {
  for (const card of fresh) {
    cards.push(card);
    byId("results").append(card.element);
  }
  for (const card of fresh) if (card.state === "waiting") card.caption();
  if (fresh.length) changed(true);
}

// A batch of cards changes many times in a row, and the bar is drawn once for all of them.
let isDue = false;
let isStatusDue = false;
function changed(isNews) {
  isStatusDue ||= isNews;
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    const count = (state) => cards.filter((card) => card.state === state).length;
    const counts = Object.entries({ captioned: count("done"), failed: count("failed"), "to go": count("waiting") });
    if (isStatusDue) announce(counts.filter(([, number]) => number).map((pair) => pair.reverse().join(" ")).join(", ") || "No files");
    for (const id in DOWNLOADS) byId(id).disabled = !cards.some((card) => card.records.length);
    byId("remove-all").textContent = removedAtOnce.length ? "Bring all back" : "Remove all";
    byId("remove-all").disabled = !cards.length;
    isDue = isStatusDue = false;
  });
}

function removeAllOrUndo() {
  const isUndo = removedAtOnce.length > 0;
  const chosen = isUndo ? removedAtOnce : cards.filter((card) => card.state !== "removed");
  removedAtOnce = isUndo ? [] : chosen;
  for (const card of chosen) if ((card.state === "removed") === isUndo) card.setRemoved(!isUndo);
  changed(true);
}

function goToDownloads(from) {
  byId("back").hidden = false;
  byId("back").onclick = () => {
    from.focus();
    byId("back").hidden = true;
  };
  document.querySelector("footer .for-files button:enabled").focus();
}

function isWanted([path, file]) {
  const isHidden = path.split("/").slice(1).some((name) => name.startsWith(".") || name === "@eaDir");
  return !path.includes("/") || (!isHidden && (/^(image|video)\//.test(file.type) || UNTYPED_MEDIA.test(path)));
}

// What was dropped can be asked for only during the event, so that comes before any waiting.
async function readDropped({ items }) {
  const dropped = [...items].filter((item) => item.kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = await Promise.all(dropped.map(([entry, file]) => (entry?.isDirectory ? readEntry(entry) : [[file.name, file]])));
  return found.flat().filter(isWanted);
}

async function readEntry(entry) {
  if (entry.isFile) return new Promise((resolve) => entry.file((file) => resolve([[entry.fullPath.slice(1), file]]), () => resolve([])));
  const [reader, entries] = [entry.createReader(), []];
  // A reader gives a large folder in parts.
  for (let part; (part = await new Promise((resolve) => reader.readEntries(resolve, () => resolve([])))).length; ) entries.push(...part);
  entries.sort((one, other) => one.name.localeCompare(other.name));
  return (await Promise.all(entries.map(readEntry))).flat();
}
