// The ways in which files come: chosen, dropped or pasted. Each is given on as a pair of its path and itself.
import { on } from "../dom.js";

// A folder also holds sidecars and the like. These are the media that a browser may give no type.
const UNTYPED_MEDIA = /\.(heic|heif|hif|jxl|avif|dng|cr[23w]|nef|nrw|arw|raf|orf|rw2|pef|mkv|m2?ts|mxf|flv|vob|3gp|wmv|avi|mov)$/i;
const CHUNK = 2 ** 22;

// `add` takes the pairs, or a promise of them.
export function startIntake(add) {
  for (const id of ["files", "folder"]) {
    on(id, "change", ({ target }) => {
      add([...target.files].map((file) => [file.webkitRelativePath || file.name, file]).filter(isWanted));
      target.value = "";
    });
  }
  addEventListener("paste", (event) => {
    const { clipboardData: clipboard, target } = event;
    // A word processor copies a picture of the text along with it.
    const isText = target.matches?.("textarea, input:not([type=file], [type=checkbox])") && clipboard.getData("text/plain");
    if (isText || !clipboard.files.length || target.closest?.(".editor, dialog")) return;
    event.preventDefault();
    add([...clipboard.files].map((file) => [file.name, file]));
  });

  let isOwnDrag = false; // A picture of the page that slips under the pointer is no new file.
  addEventListener("dragstart", () => (isOwnDrag = true));
  for (const type of ["dragend", "pointerdown"]) addEventListener(type, () => (isOwnDrag = false));
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover" && !isOwnDrag);
      if (type === "drop" && !isOwnDrag) add(readDropped(event.dataTransfer));
    });
  }
}

// Browsers keep their digests from pages that are served by plain HTTP, so the bytes are compared.
export async function haveSameBytes(one, other) {
  if (one.size !== other.size) return false;
  for (let start = 0; start < one.size; start += CHUNK) {
    const [these, those] = await Promise.all([one, other].map(async (file) => new Uint8Array(await file.slice(start, start + CHUNK).arrayBuffer())));
    for (let index = 0; index < these.length; index++) if (these[index] !== those[index]) return false;
  }
  return true;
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
