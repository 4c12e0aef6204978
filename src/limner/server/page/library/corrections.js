// The view of people's own words: those that lost their picture, drafts, and the checked captions with their ways out.
import { link } from "../address.js";
import { ask } from "../api.js";
import { announce, button, byId, clock, counted, element, failure, fill, on, onceForADoubleClick } from "../dom.js";
import { downloadCsv, downloadJsonl } from "../downloads.js";
import { onChange } from "./changes.js";
import { allDrafts, dropDraft, writeDraft } from "./drafts.js";
import { nameOf } from "./hits.js";
import { settle } from "./intent.js";
import { grid, replaceTiles } from "./tiles.js";
import { unattachedRow } from "./unattached.js";

const [MOST_TILES, MOST_UNATTACHED] = [60, 30];
let turn = 0; // An answer to any earlier question is dropped.

export function showCorrections(now, isNew) {
  showDrafts();
  if (isNew) byId("xmp-account").hidden = true;
  if (isNew || !now.file) load();
}

async function load() {
  const mine = ++turn;
  const lists = await Promise.all([ask("v1/library/corrections"), ask("v1/library/unattached")]).catch(failure("The corrections cannot be listed"));
  if (!lists || mine !== turn) return;
  const [[hits, unattached], focused] = [lists, document.activeElement];
  byId("unattached-count").textContent = unattached.length > MOST_UNATTACHED ? `These are the first ${MOST_UNATTACHED} of ${unattached.length}.` : "";
  fill(byId("unattached"), ...unattached.slice(0, MOST_UNATTACHED).map(unattachedRow)).parentElement.hidden = !unattached.length;
  byId("corrections-count").textContent = hits.length ? `${counted(hits.length, "caption has", "captions have")} been corrected or accepted.` : "No caption has been corrected or accepted yet.";
  for (const id of ["corrections-jsonl", "corrections-csv"]) byId(id).disabled = !hits.length;
  const rest = hits.length > MOST_TILES && Object.assign(link({ checked: true }, "See all in the library"), { className: "button more" });
  replaceTiles(byId("corrected"), hits.length > 0 && grid(hits.slice(0, MOST_TILES), "Corrected files"), rest);
  if (!focused.isConnected) ([...byId("corrected").querySelectorAll("a")].find((each) => each.href === focused.href) ?? byId("status")).focus();
  if (!byId("viewer").open) settle();
}

// A discarded draft stays in its row until the view is left, so that a slip costs nothing.
function showDrafts() {
  const rows = allDrafts().map((draft) => {
    const toggle = ({ target }) => {
      const isDiscarded = row.classList.toggle("is-discarded");
      if (isDiscarded) dropDraft(draft, draft.text);
      else writeDraft(draft, draft.text, draft.version);
      target.textContent = isDiscarded ? "Bring back" : "Discard";
    };
    const name = `${nameOf(draft)}${draft.start === undefined ? "" : ` at ${clock(draft.start)}`}`;
    const words = element("span", {}, link({ view: "corrections", file: draft.id, at: draft.start }, name), " ", element("q", { dir: "auto" }, draft.text));
    const row = element("li", {}, words, Object.assign(button(onceForADoubleClick(toggle), "Discard"), { className: "quiet" }));
    return row;
  });
  fill(byId("drafts"), ...rows).parentElement.hidden = !rows.length;
}

async function download(write) {
  const hits = await ask("v1/library/corrections").catch(failure("No download"));
  if (hits?.length) write(hits.map(({ path, kind, caption, start, end }) => ({ path, kind, caption, ...(end && { start, end }) })), "corrections");
}

async function writeXmp() {
  announce("Writing XMP…");
  const options = { full_names: byId("full-names").checked, replace: byId("replace").checked };
  const answer = await ask("v1/library/xmp", options, { method: "POST" }).catch(failure("No XMP was written"));
  if (!answer) return;
  const having = (test) => answer.files.filter(({ status }) => test(status));
  const [written, current, others] = [having((each) => each === "written"), having((each) => each === "current"), having((each) => each !== "written" && each !== "current")];
  const counts = Object.entries({ written, "already up to date": current, "not written": others }).filter(([, files]) => files.length);
  const summary = counts.map(([words, files]) => `${files.length.toLocaleString("en")} ${words}`).join(", ");
  announce(summary ? `XMP: ${summary}.` : "There is no correction to write as XMP.");
  const list = (title, files, open) => {
    const rows = files.map((each) => element("li", { title: each.path }, element("bdi", {}, each.path), each.reason && element("span", {}, each.reason)));
    return files.length > 0 && element("details", { open }, element("summary", {}, `${title} (${files.length.toLocaleString("en")})`), element("ul", {}, ...rows));
  };
  fill(byId("xmp-account"), list("Not written", others, true), list("Already up to date", current, !others.length), list("Written", written, false)).hidden = !summary;
}

on("corrections-jsonl", "click", onceForADoubleClick(() => download(downloadJsonl)));
on("corrections-csv", "click", onceForADoubleClick(() => download(downloadCsv)));
on("write-xmp", "click", onceForADoubleClick(writeXmp));
onChange(() => byId("corrections-view").hidden || byId("viewer").open || load());
