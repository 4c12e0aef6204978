// Tells a press that is meant from a slip: a double click, a key that is held or struck twice, or a press that comes
// before a person can have seen what it acts on. All that changes the library passes through `deliberate`.
import { announce } from "../dom.js";

const SETTLING = 600; // in milliseconds, and longer than a double click
const DRUMMING = 300; // Presses that follow each other as closely as this never get through.
let readyAt = 0;
let awaited = null;
let timer;

export function deliberate(action) {
  return (event) => {
    if (event.detail > 1 || event.repeat) return;
    if (!awaited && event.timeStamp >= readyAt) return void action(event);
    waitUntil(Math.max(readyAt, performance.now() + DRUMMING));
    announce(awaited ? "Nothing was done, since the picture is not there yet." : "That came too quickly, so nothing was done. Press it again if you mean it.");
  };
}

// Call it when the screen changes under the person's hand.
export function settle() {
  waitUntil(performance.now() + SETTLING);
}

export function settleAfter(shown) {
  awaited = shown;
  settle();
  shown.then(() => {
    if (awaited !== shown) return;
    awaited = null;
    settle();
  });
}

// Whoever has changed a caption's words has seen it.
export function release() {
  awaited = null;
  waitUntil(0);
}

function waitUntil(time) {
  readyAt = time;
  clearTimeout(timer);
  const wait = readyAt - performance.now();
  for (const each of document.querySelectorAll(".changes")) each.ariaDisabled = awaited || wait > 0 ? "true" : null;
  if (wait > 0) timer = setTimeout(() => waitUntil(time), wait + 1);
}
