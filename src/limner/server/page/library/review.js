// The review: one caption at a time, the least supported first, to accept or to correct by keyboard.
import { address, note, onAddress } from "../address.js";
import { ask } from "../api.js";
import { announce, byId, counted, failure, fill } from "../dom.js";
import { onChange } from "./changes.js";
import { Editor } from "./editor.js";
import { chips } from "./filters.js";
import { filtersOf, nameOf, showFacts } from "./hits.js";
import { release, settle, settleAfter } from "./intent.js";
import { showMedia } from "./player.js";

const [AHEAD, MOST_AT_ONCE] = [20, 500];
const part = (name) => byId("review-view").querySelector(`.${name}`);
let round = null; // filters, the files `seen` so far, the `place` among them, and those that are `coming`
let shown = null; // the editor and the player
let turn = 0; // An answer to any earlier question is dropped.
let isMoving = false;

export async function showReview(now, isNew) {
  const filters = { ...filtersOf(now), checked: false };
  if (!isNew && JSON.stringify(filters) === JSON.stringify(round.filters)) return note({ file: shown?.editor.moment.id });
  round = { filters, seen: [], place: 0, coming: [] };
  fill(part("chips"), ...chips({ ...now, checked: "" }, (changes) => ({ ...now, file: undefined, ...changes })));
  leave();
  part("card").hidden = part("finished").hidden = true;
  // After a reload it goes on with the same file.
  move(async (own) => {
    const [first] = (now.file && (await ask(`v1/library/files/${encodeURIComponent(now.file)}`).catch(() => null))) || [];
    if (first) own.seen.push(first);
    return 0;
  });
}

// `choose` gives the place to go to. Each file is asked for anew, since another tab may have corrected it.
async function move(choose) {
  const [mine, own] = [++turn, round];
  isMoving = true;
  try {
    const place = Math.max(0, await choose(own));
    const moments = place < own.seen.length ? await momentsOf(own.seen[place]) : await nextUnchecked(own);
    if (mine !== turn) return;
    own.place = Math.min(place, own.seen.length);
    if (moments) own.seen[own.place] = moments[0];
    show(moments);
  } catch (error) {
    failure("The review cannot go on")(error);
  } finally {
    if (mine === turn) isMoving = false;
  }
}

// A file that has changed on disk is still shown, so that it can be skipped.
function momentsOf(hit) {
  return ask(`v1/library/files/${hit.id}`).catch((error) => (error.status === 404 ? [hit] : Promise.reject(error)));
}

async function nextUnchecked(own) {
  for (;;) {
    if (!own.coming.length && !(own.coming = await listUnseen(own)).length) return null;
    const moments = await momentsOf(own.coming.shift());
    if (moments[0].caption_from === "model" && !own.seen.some((each) => each.id === moments[0].id)) return moments;
  }
}

// Those that were skipped are still on the server's list, ahead of the rest.
async function listUnseen({ filters, seen }) {
  const ids = new Set(seen.map((each) => each.id));
  const n = Math.min(MOST_AT_ONCE, AHEAD + skipped(seen));
  for (let offset = 0; ; offset += n) {
    const { files } = await ask("v1/library/files", { ...filters, unchecked: true, n, offset });
    const unseen = files.filter((each) => !ids.has(each.id));
    if (unseen.length || files.length < n) return unseen;
  }
}

function skipped(seen) {
  return seen.filter((each) => each.caption_from === "model").length;
}

function show(moments) {
  leave();
  part("card").hidden = !moments;
  part("finished").hidden = Boolean(moments);
  for (const each of byId("review-view").querySelectorAll(".earlier")) each.hidden = !round.place;
  note({ file: moments?.[0].id });
  showCount();
  if (!moments) {
    const left = skipped(round.seen);
    Object.assign(part("again"), { hidden: !left, textContent: `Go through the ${left} that you skipped` });
    part("finished").focus();
    return settle();
  }
  const [whole] = moments;
  const editor = new Editor(whole, `Caption of ${nameOf(whole)}`, () => shown?.editor === editor && step(1));
  shown = { editor, player: showMedia(part("media"), moments) };
  fill(part("editing"), shown.editor.element);
  shown.editor.element.querySelector(".save").after(...stepButtons);
  showFacts(part("about"), whole);
  scrollTo(0, 0);
  shown.editor.focus();
  settleAfter(shown.player.shown);
}

async function showCount() {
  const mine = turn;
  const answer = await ask("v1/library/files", { ...round.filters, n: 1 }).catch(() => null);
  if (answer && mine === turn) part("left").textContent = `${counted(answer.total, "caption")} to check, the least certain first`;
}

function leave() {
  if (!shown) return;
  shown.player.stop();
  shown = null;
  release();
}

function step(by) {
  if (isMoving || !round || round.place + by < 0 || round.place + by > round.seen.length) return;
  if (shown?.editor.hasDraft) announce(`Your words for ${nameOf(shown.editor.moment)} are kept as a draft, and are not saved.`);
  move((own) => own.place + by);
}

const stepButtons = [...part("card").querySelectorAll(".skip, .earlier")];
part("skip").addEventListener("click", () => step(1));
for (const each of byId("review-view").querySelectorAll(".earlier")) each.addEventListener("click", () => step(-1));
part("again").addEventListener("click", () => showReview(address(), true));
addEventListener("keydown", (event) => {
  const by = { PageDown: 1, PageUp: -1 }[event.key];
  if (!by || !round || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  step(by);
});
onAddress(({ view }) => {
  if (view === "review") return;
  leave();
  [round, isMoving] = [null, false];
  turn += 1;
});
// An undo goes back to its file, so that the person sees what it did.
onChange(([whole], undone) => {
  if (!round || !whole) return;
  const place = round.seen.findIndex((each) => each.id === whole.id);
  if (place >= 0) round.seen[place] = whole;
  if (shown?.editor.moment.id === whole.id) {
    shown.editor.update(whole);
    showCount();
  } else if (undone && undone.start === undefined) {
    if (place < 0) round.seen.splice(round.place, 0, whole);
    move((own) => (place < 0 ? own.place : place));
  }
});
