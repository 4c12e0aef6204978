// Every change to the library, and the way back from each. A change names the version that the person saw, so the
// server refuses it if another tab or program came first.
import { send } from "../api.js";
import { announce, byId, failure, on } from "../dom.js";
import { middleOf, nameOf, sameMoment } from "./hits.js";
import { deliberate, settle } from "./intent.js";

const MOST_STEPS = 200;
const listeners = [];
let steps = JSON.parse(sessionStorage.getItem("steps") ?? "[]"); // what this tab has done, oldest first
let isUndoing = false;

// The listener gets a changed file's moments, or none if no file changed, and the moment that an undo put back.
export function onChange(listener) {
  listeners.push(listener);
}

// These give the moment as it now is, or nothing if the change was not made. The status line then says why.
export function saveCaption(moment, caption) {
  const [done, what] = !caption ? ["Took back", "taking back"] : caption === moment.caption ? ["Accepted", "accepting"] : ["Saved", "saving"];
  const request = () => send("PUT", `v1/library/files/${moment.id}/caption`, { caption, ...target(moment) });
  return change(moment, request, `${done} the caption of ${nameOf(moment)}.`, what);
}

export function attach(correction, moment) {
  const request = () => send("POST", `v1/library/unattached/${correction.id}/attach`, { file: moment.id, ...target(moment) });
  return change(moment, request, `Attached the correction to ${nameOf(moment)}.`, "attaching to");
}

export async function discard(correction) {
  if (!(await send("POST", `v1/library/unattached/${correction.id}/discard`).catch(failure("Not discarded")))) return;
  keep([...steps, { discarded: correction.id, label: "discarding a correction" }]);
  announce("Discarded the correction.");
  tell([]);
}

export async function undo(moment) {
  const moments = await write(() => send("POST", `v1/library/files/${moment.id}/undo`, target(moment)), "Not undone");
  if (!moments) return null;
  const now = sameMoment(moments, moment);
  const isOf = (version) => (step) => step.id === moment.id && step.start === moment.start && step.version === version;
  const undone = steps.find(isOf(moment.version));
  // The step before it has its words back, under a new version.
  keep(steps.filter((step) => step !== undone).map((step) => (undone && isOf(undone.before)(step) ? { ...step, version: now.version } : step)));
  announce(`Undone. The caption of ${nameOf(moment)} is “${now.caption}” again.`);
  tell(moments, now);
  return now;
}

async function change(moment, request, message, what) {
  const moments = await write(request, "Not saved");
  if (!moments) return null;
  const now = sameMoment(moments, moment);
  const { id, path, start, end, version } = now;
  if (version !== moment.version) keep([...steps, { id, path, start, end, version, before: moment.version, label: `${what} ${nameOf(moment)}` }]);
  announce(message);
  tell(moments);
  return now;
}

async function write(request, opening) {
  try {
    return await request();
  } catch (error) {
    failure(opening)(error);
    if (error.status === 409) tell(error.answer.moments);
    return null;
  }
}

function target(moment) {
  return { at: middleOf(moment), version: moment.version };
}

function tell(moments, undone = null) {
  for (const listener of listeners) listener(moments, undone);
  settle();
}

function keep(latest) {
  steps = latest.slice(-MOST_STEPS);
  const last = steps.at(-1);
  if (!last && document.activeElement === byId("undo")) byId("status").focus();
  byId("undo").hidden = !last;
  byId("undo").lastElementChild.textContent = last ? ` ${last.label}` : "";
  byId("undo").ariaLabel = byId("undo").title = byId("undo").textContent;
  try {
    sessionStorage.setItem("steps", JSON.stringify(steps));
  } catch {} // Without room they are lost at a reload, and each file's history still has its own.
}

// A step that cannot be undone, as after a change elsewhere, must not stand before the others for ever.
async function undoLast() {
  const step = steps.at(-1);
  if (isUndoing || !step) return;
  isUndoing = true;
  if (!step.discarded) {
    await undo(step);
  } else if (await send("POST", `v1/library/unattached/${step.discarded}/restore`).catch(failure("Not undone"))) {
    announce("Undone. The correction is on the list again.");
    tell([]);
  }
  keep(steps.filter((each) => each !== step));
  settle();
  isUndoing = false;
}

on("undo", "click", deliberate(undoLast));
keep(steps);
