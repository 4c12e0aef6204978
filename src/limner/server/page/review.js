// The review: one caption at a time, the least supported first, to accept or to correct by keyboard.
import { ask } from "./api.js";
import { announce, byId, showKeywords } from "./dom.js";
import { factsOf, saveCorrection, showMedia } from "./hits.js";

const AHEAD = 20;
const part = (name) => byId("review-view").querySelector(`.${name}`);
let seen = []; // The hits so far, each with whatever was typed for it.
let place = 0;
let isBusy = false;

export function startReview() {
  part("accept").onclick = () => step(accept);
  part("skip").onclick = () => step(async () => (place += 1));
  part("earlier").onclick = () => step(async () => (place = Math.max(0, place - 1)));
  part("caption").oninput = ({ target }) => {
    // What is typed is saved at once, so that neither a skip nor a reload loses it.
    seen[place].typed = target.value;
    saveCorrection(seen[place], target.value);
  };
  part("caption").onkeydown = (event) => {
    const name = { Enter: "accept", PageDown: "skip", PageUp: "earlier" }[event.key];
    if (!name || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) part(name).click(); // A key that is held must not accept what nobody has seen.
  };
}

export function refreshReview() {
  [seen, place] = [[], 0];
  return step(async () => {});
}

async function accept() {
  const caption = part("caption").value.trim();
  if (!caption) return announce("Write a caption, or skip this one.");
  if (!(await saveCorrection(seen[place], caption))) return;
  seen[place].typed = caption;
  place += 1;
  announce(`Saved. ${seen.filter((hit) => hit.typed).length} checked`);
}

async function step(move) {
  if (isBusy) return;
  isBusy = part("caption").readOnly = true;
  try {
    await move();
    if (place >= seen.length) {
      // Those that were skipped are still on the server's list, ahead of the rest.
      const skipped = seen.filter((hit) => !hit.typed?.trim()).length;
      const { files } = await ask("v1/library/files", { unchecked: true, n: Math.min(500, AHEAD + skipped), offset: Math.max(0, skipped - 400) });
      seen.push(...files.filter((hit) => !seen.some((each) => each.id === hit.id)));
    }
    show(seen[(place = Math.min(place, seen.length))]);
  } catch (error) {
    announce(`The review cannot go on: ${error.message}.`);
  } finally {
    isBusy = part("caption").readOnly = false;
  }
}

function show(hit) {
  part("card").hidden = !hit;
  part("finished").hidden = Boolean(hit);
  if (!hit) return;
  showMedia(part("media"), hit);
  part("path").textContent = hit.path;
  part("facts").textContent = factsOf(hit.typed ? { ...hit, caption_from: "correction", support: undefined } : hit);
  showKeywords(part("keywords"), hit.keywords);
  part("caption").value = hit.typed || hit.caption;
  part("caption").focus();
}
