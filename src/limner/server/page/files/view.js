// The view of dropped files: the list of their cards, which all tabs share, and its downloads.
import { address, go } from "../address.js";
import { ask } from "../api.js";
import { announce, byId, counted, element, failure, on, onceForADoubleClick } from "../dom.js";
import { downloadCsv, downloadJsonl } from "../downloads.js";
import { Card } from "./card.js";
import { haveSameBytes, startIntake } from "./intake.js";
import { addCard, deleteCard, keyOf, loadCard, loadCards, watch } from "./storage.js";

const DOWNLOADS = { "download-jsonl": downloadJsonl, "download-csv": downloadCsv };
const REMOVED_KEPT = 7 * 24 * 3600 * 1000; // in milliseconds
const cardsByKey = new Map();
const cards = (state) => [...cardsByKey.values()].filter((card) => !state || card.state === state);
const present = () => cards().filter((card) => card.state !== "removed");
let work = Promise.resolve(); // Cards are loaded and added one lot at a time, so that none comes twice.
let added = 0;
let remark = "";

export function startFiles(features) {
  const inTurn = (step) => (work = work.then(step).catch(() => announce("The browser's storage cannot be read.")));
  inTurn(restore);
  startIntake((found) => inTurn(async () => addFiles(await found, await features)));
  watch({ stored: (key) => inTurn(() => reload(key)), edited: (key) => cardsByKey.get(key)?.refresh(), left: captionWaiting });

  for (const [id, download] of Object.entries(DOWNLOADS)) on(id, "click", onceForADoubleClick(() => inTurn(() => download(latestRecords()))));
  on("remove-all", "click", onceForADoubleClick(() => setRemoved(present(), Date.now(), "bring-back")));
  on("bring-back", "click", onceForADoubleClick(() => setRemoved(removedLast(), 0, "remove-all")));
  on("delete-removed", "click", onceForADoubleClick(() => inTurn(deleteRemoved)));
  on("results", "click", ({ target }) => target.matches(".to-downloads") && goToDownloads(target));
  // After "Remove", the second click of a double click lands on whatever is there now. It must not take the focus.
  addEventListener("mousedown", (event) => event.detail > 1 && document.activeElement.matches(".restore") && event.preventDefault());

  features.then(({ read, detail }) => {
    byId("read").parentElement.hidden = !read;
    byId("detail").parentElement.hidden = !detail;
  });
  ask("v1/models").then(({ data }) => {
    byId("model").append(...data.map(({ id }) => element("option", { value: id }, id)));
    byId("model-choice").hidden = data.length < 2;
  }, failure("The models are not listed"));
}

export function showFiles() {
  changed(cardsByKey.size > 0);
}

async function restore() {
  for (const [data, file] of await loadCards().catch(() => [])) show(new Card(data, file, changed));
  await forget(cards("removed").filter((card) => card.edits.removedAt < Date.now() - REMOVED_KEPT));
  captionWaiting();
}

// Another tab has added, captioned or deleted this card.
async function reload(key) {
  const [[data, file], card] = [await loadCard(key), cardsByKey.get(key)];
  if (data && card) card.take(data);
  else if (data) show(new Card(data, file, changed));
  else if (card) hide(card);
}

async function addFiles(files, { library, keywords }) {
  if (!files.length) return announce("There were no images or videos.");
  if (library && (address().view !== "files" || address().file)) go({ view: "files" });
  const [model, read, detail] = [byId("model").value, byId("read").checked, byId("detail").checked];
  const parameters = { model, read, detail, count: detail ? 1 : 3, segments: true, keywords: keywords.includes(model) ? 5 : 0 };
  const earlier = Map.groupBy(cards(), (card) => nameOf(card.data.path));
  let known = 0;
  for (const [path, file] of files) {
    const namesakes = earlier.get(nameOf(path)) ?? [];
    const same = await findSame(namesakes, path, file);
    if (same) {
      known += same.state !== "removed";
      namesakes.splice(namesakes.indexOf(same), 1);
      same.addAgain(path, file, parameters);
    } else {
      const data = { id: [Date.now(), added++], path, size: file.size, parameters }; // The browser lists cards by their ids, so these keep the order.
      await addCard(data, file);
      show(new Card(data, file, changed)).caption();
    }
  }
  remark = known ? `${counted(known, "file was", "files were")} here already` : "";
  changed(true);
}

// A file is the same if its bytes are, and its path is or only starts at another folder.
async function findSame(namesakes, path, file) {
  const fitting = namesakes.filter(({ data }) => `/${data.path}`.endsWith(`/${path}`) || path.endsWith(`/${data.path}`));
  for (const card of fitting.toSorted((one, other) => (other.data.path === path) - (one.data.path === path))) {
    const stored = card.file;
    const looksSame = () => card.data.path === path && stored.lastModified === file.lastModified;
    if (stored && (await haveSameBytes(stored, file).catch(looksSame))) return card;
    if (!stored && card.data.path === path && card.data.size === file.size) return card; // The browser had no room for it.
  }
  return null;
}

function nameOf(path) {
  return path.split("/").pop();
}

function show(card) {
  cardsByKey.set(keyOf(card.data), card);
  byId("results").append(card.element);
  changed(true);
  return card;
}

function hide(card) {
  cardsByKey.delete(keyOf(card.data));
  card.element.remove();
  changed(true);
}

function captionWaiting() {
  for (const card of cards("waiting")) card.caption();
}

function latestRecords() {
  for (const card of cards()) card.refresh();
  nameCards();
  return cards().flatMap((card) => card.records);
}

// Of the present files that share a path, the first keeps it and the others get a number.
// Single files may end up in one folder of a system that ignores case. Those of a folder are in one already.
function nameCards() {
  const fold = (path) => (path.includes("/") ? path : path.toLowerCase());
  const wanted = (card) => card.edits.savedAs ?? card.data.path;
  const [reserved, given] = [new Set(present().map((card) => fold(wanted(card)))), new Set()];
  for (const card of present()) {
    let path = wanted(card);
    for (let number = 2; given.has(fold(path)) || (path !== wanted(card) && reserved.has(fold(path))); number++) {
      path = card.data.path.replace(/(\.[^./]*)?$/, ` (${number})$1`);
    }
    given.add(fold(path));
    if (path !== card.path) card.setPath(path);
  }
}

// A batch of cards changes many times in a row, and the bar is drawn once for all of them.
let isDue = false;
let isStatusDue = false;
function changed(isNews) {
  isStatusDue ||= isNews;
  if (isDue) return;
  isDue = true;
  setTimeout(() => {
    nameCards();
    if (isStatusDue && !byId("files-view").hidden) announce(summary());
    renderButtons();
    isDue = isStatusDue = false;
  });
}

function summary() {
  const counts = Object.entries({ captioned: "done", failed: "failed", "to go": "waiting" }).map(([words, state]) => [cards(state).length, words]);
  const text = [counts.filter(([number]) => number).map((pair) => pair.join(" ")).join(", ") || "No files", remark].filter(Boolean).join("; ");
  if (!cards("waiting").length) remark = "";
  return text;
}

function renderButtons() {
  const [removed, last] = [cards("removed").length, removedLast()];
  for (const id in DOWNLOADS) byId(id).disabled = !cards().some((card) => card.records.length);
  byId("remove-all").disabled = !present().length;
  byId("removed").hidden = !removed;
  byId("removed-count").textContent = `${counted(removed, "removed file is", "removed files are")} kept in this browser for a week.`;
  byId("bring-back").textContent = `Bring back ${last.length === 1 ? nameOf(last[0].data.path) : `the last ${last.length}`}`;
}

function removedLast() {
  const last = cards("removed").reduce((latest, card) => Math.max(latest, card.edits.removedAt), 0);
  return cards("removed").filter((card) => card.edits.removedAt === last);
}

function setRemoved(chosen, removedAt, focused) {
  for (const card of chosen) card.setRemoved(removedAt);
  renderButtons();
  byId(focused).focus();
}

async function deleteRemoved() {
  if (!confirm(`Delete ${counted(cards("removed").length, "removed file")} from this browser, with any captions that you wrote?`)) return;
  await forget(cards("removed"));
  byId("files").focus();
}

async function forget(chosen) {
  for (const card of chosen) {
    await deleteCard(card.data);
    hide(card);
  }
}

function goToDownloads(from) {
  byId("back").hidden = false;
  byId("back").onclick = () => {
    from.focus();
    byId("back").hidden = true;
  };
  document.querySelector("footer .for-files button:enabled").focus();
}
