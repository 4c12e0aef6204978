// One file, open over a view: its picture or video, its caption to correct, its shots, and what is known of it.
import { address, go, hrefOf, note } from "../address.js";
import { ask } from "../api.js";
import { announce, button, byId, clock, element, failure, fill, on, onceForADoubleClick, span } from "../dom.js";
import { GAP, indexAt, segmentBar, subtitleDownloads } from "../timeline.js";
import { attach, onChange } from "./changes.js";
import { readDraft } from "./drafts.js";
import { Editor } from "./editor.js";
import { momentAt, nameOf, sameMoment, shotsOf, showFacts } from "./hits.js";
import { deliberate, release, settle, settleAfter } from "./intent.js";
import { showMedia } from "./player.js";
import { refreshTiles, shownTiles } from "./tiles.js";
import { unattachedById } from "./unattached.js";

const viewer = byId("viewer");
const footer = document.querySelector("footer");
const part = (name) => viewer.querySelector(`.${name}`);
let open = null; // moments, editor, player, rows, and the tile's time
let turn = 0; // An answer to any earlier question is dropped.

export async function showViewer(now) {
  const mine = ++turn;
  if (!now.file || now.view === "review") return close();
  const moments = await ask(`v1/library/files/${encodeURIComponent(now.file)}`).catch((error) => {
    failure("That file cannot be opened")(error.status === 400 ? new Error("it is not in the library") : error);
  });
  const correction = now.attach && (await unattachedById(now.attach));
  if (mine !== turn) return;
  if (!moments) return go({ ...now, file: undefined, at: undefined }, { replace: true });
  show(moments, now.at && Number(now.at) >= 0 ? Number(now.at) : undefined, correction);
}

function show(moments, time, correction) {
  const [whole] = moments;
  const isStepping = viewer.open && document.activeElement.matches(".earlier, .later");
  leave();
  open = { moments, time, correction, player: showMedia(part("media"), moments, time) };
  part("name").textContent = nameOf(whole);
  showShots();
  showTranscript();
  choose(momentAt(moments, time));
  if (!viewer.open) {
    announce("");
    viewer.append(footer); // Behind the dialog, its messages and Undo would be out of reach.
    viewer.showModal();
  }
  markNeighbours();
  part("scroller").scrollTop = 0;
  scrollWithin(part("shots").querySelector("[aria-current=true]"));
  if (!isStepping) open.editor.focus();
  settleAfter(open.player.shown);
}

// Playing never changes the shot that is being corrected. Only a person's choice does.
function choose(moment) {
  const label = moment.start !== undefined ? `Caption of the shot ${span(moment)}` : shotsOf(open.moments).length ? "Caption of the whole video" : "Caption";
  open.editor = new Editor(moment, label);
  fill(part("editing"), open.editor.element);
  const shot = open.moments.length === 2 ? open.moments[1] : moment;
  Object.assign(part("said"), { textContent: shot.said ?? "", hidden: !shot.said });
  showFacts(part("about"), { ...open.moments[0], keywords: moment.keywords });
  part("like").href = hrefOf({ like: moment.id, moment: moment.start });
  part("attaching").hidden = !open.correction;
  part("attaching").querySelector("q").textContent = open.correction?.caption ?? "";
  markShots();
  settle();
}

function showShots() {
  const [[whole], shots, { video }] = [open.moments, shotsOf(open.moments), open.player];
  const pick = (index) => {
    const moment = open.moments[index];
    if (index) open.player.seek(moment.start);
    note({ at: moment.start });
    choose(moment);
    open.editor.focus();
    open.editor.element.scrollIntoView({ block: "nearest" });
  };
  const { bar, mark } = segmentBar(shots, (index) => pick(index + 1));
  const row = (each, index) => button(() => pick(index), element("b", {}, index ? span(each) : "Whole video"), " ", element("span", { dir: "auto" }));
  open.rows = shots.length ? [whole, ...shots].map(row) : [];
  const list = element("ol", { className: "rows", ariaLabel: "Shots" }, ...open.rows.map((each) => element("li", {}, each)));
  const subtitles = () => [shotsOf(open.moments).length ? open.moments.slice(1) : [{ ...open.moments[1], caption: open.moments[0].caption }], nameOf(whole)];
  fill(part("shots"), bar, shots.length > 0 && list, open.moments.length > 1 && subtitleDownloads(subtitles)).hidden = open.moments.length < 2;
  mark(indexAt(shots, open.time ?? 0));
  video?.addEventListener("timeupdate", () => mark(indexAt(shots, video.currentTime)));
}

function markShots() {
  open.rows.forEach((row, index) => {
    const moment = open.moments[index];
    const state = readDraft(moment) ? ["is-draft", "Draft"] : moment.caption_from === "model" ? null : ["is-from-correction", "Checked"];
    row.ariaCurrent = String(moment.start === open.editor.moment.start);
    fill(row.lastElementChild, moment.caption, " ", state && element("small", { className: state[0] }, state[1]));
  });
}

async function showTranscript() {
  const { moments, player, time } = open;
  part("transcript").hidden = true;
  const lines = player.video && (await ask(`v1/library/files/${moments[0].id}/transcript`).catch(failure("What was said cannot be shown")));
  if (!lines?.length || open?.player !== player) return;
  const rows = lines.map(({ start, text }) => button(() => player.seek(start), element("b", {}, clock(Math.floor(start))), " ", element("span", { dir: "auto" }, text)));
  const mark = (now) => rows.forEach((row, index) => (row.ariaCurrent = String(lines[index].start <= now + GAP && now < lines[index].end)));
  fill(part("transcript").lastElementChild, ...rows.map((row) => element("li", {}, row)));
  part("transcript").hidden = false;
  mark(time ?? 0);
  scrollWithin(rows[indexAt(lines, time ?? 0)]);
  player.video.addEventListener("timeupdate", () => mark(player.video.currentTime));
}

// It scrolls the row's own list alone, so that the video stays in view.
function scrollWithin(row) {
  if (row) row.closest("ol").scrollTop = row.offsetTop - 8;
}

function tileIndex(tiles) {
  const ofFile = ({ hit }) => hit.id === open.moments[0].id;
  const exact = tiles.findIndex((each) => ofFile(each) && each.hit.start === open.time);
  return exact < 0 ? tiles.findIndex(ofFile) : exact;
}

function neighbour(step) {
  const tiles = shownTiles();
  return tileIndex(tiles) < 0 ? undefined : tiles[tileIndex(tiles) + step]?.hit;
}

function markNeighbours() {
  for (const [name, step] of Object.entries({ earlier: -1, later: 1 })) part(name).ariaDisabled = String(!open || !neighbour(step));
}

function move(step) {
  const hit = open && neighbour(step);
  if (hit) go({ ...address(), file: hit.id, at: hit.start }, { replace: true });
}

function leave() {
  if (!open) return;
  open.player.stop();
  refreshTiles(open.moments);
  if (open.editor.hasDraft) announce(`Your words for ${nameOf(open.moments[0])} are kept as a draft, and are not saved.`);
}

function close() {
  if (!open) return;
  const tiles = shownTiles();
  const tile = tiles[tileIndex(tiles)];
  document.body.append(footer);
  document.querySelector("main").prepend(byId("key-form"));
  leave();
  open = null;
  viewer.close();
  release();
  settle();
  tile?.anchor.focus();
}

// Closing is a step back if opening was a step forward, so that Back does not open the file again.
function dismiss() {
  const list = { ...address(), file: undefined, at: undefined };
  if (!open) return;
  close();
  if (history.state?.from === hrefOf(list)) history.back();
  else go(list, { replace: true });
}

async function attachHere() {
  if (await attach(open.correction, open.editor.moment)) go({ view: "corrections" });
}

onChange((moments) => {
  if (!open || moments[0]?.id !== open.moments[0].id) return;
  if (moments.length !== open.moments.length) return show(moments, open.time, open.correction); // It has been indexed anew.
  open.moments = moments;
  open.editor.update(sameMoment(moments, open.editor.moment));
  markShots();
});
for (const [name, action] of Object.entries({ close: onceForADoubleClick(dismiss), earlier: () => move(-1), later: () => move(1), attach: deliberate(attachHere) })) {
  part(name).addEventListener("click", action);
}
addEventListener("tiles", markNeighbours); // After a reload, the file may open before its list has come.
on("viewer", "close", () => viewer.open || dismiss());
on("viewer", "keydown", (event) => {
  const step = { PageUp: -1, PageDown: 1 }[event.key];
  if (!step || event.ctrlKey) return;
  event.preventDefault();
  move(step);
});
