// The library's view: a search box, one page of thumbnails at a time, and a file to look at and correct.
import { ask } from "./api.js";
import { announce, button, byId, clock, element, showKeywords } from "./dom.js";
import { downloadCsv, downloadJsonl } from "./downloads.js";
import { factsOf, mediaUrl, nameOf, picture, saveCorrection, showMedia } from "./hits.js";
import { showTimeline } from "./timeline.js";

const PAGE = 60;
let latest = 0; // An answer to any earlier question is dropped.
let page = 1;

export function startLibrary() {
  byId("search").onsubmit = (event) => {
    event.preventDefault();
    const q = byId("query").value.trim();
    return q ? search({ q }, `“${q}”`) : browse(1);
  };
  byId("previous").onclick = () => browse(page - 1);
  byId("next").onclick = () => browse(page + 1);
  byId("page").onchange = ({ target }) => browse(Math.floor(target.valueAsNumber) || 1);
  byId("close").onclick = () => byId("viewer").close();
  byId("viewer").onclose = () => byId("viewer").querySelector("video")?.pause();
  byId("corrections-jsonl").onclick = () => downloadCorrections(downloadJsonl);
  byId("corrections-csv").onclick = () => downloadCorrections(downloadCsv);
  byId("write-xmp").onclick = () => writeXmp();
}

export function refreshLibrary() {
  if (!byId("pages").hidden || !latest) browse(page);
}

async function browse(wanted) {
  const pages = Number(byId("page").max) || 1;
  page = Math.min(Math.max(1, wanted), pages);
  const answer = await askLatest("v1/library/files", { n: PAGE, offset: PAGE * (page - 1) });
  if (!answer) return;
  Object.assign(byId("page"), { value: page, max: Math.max(1, Math.ceil(answer.total / PAGE)) });
  byId("page-count").textContent = `of ${Number(byId("page").max).toLocaleString("en")}`;
  showGrid(answer.files, `${answer.total.toLocaleString("en")} files`, true);
}

async function search(parameters, subject) {
  const filters = Object.fromEntries(["kind", "since", "until"].map((name) => [name, byId(name).value]));
  const hits = await askLatest("v1/search", { ...parameters, ...filters, n: PAGE });
  if (!hits) return;
  const summary = !hits.length ? "Nothing was found" : hits[0].is_good ? `The best matches for ${subject}` : `Nothing matches ${subject} well; these are the nearest`;
  showGrid(hits, summary, false);
}

async function askLatest(route, parameters) {
  const turn = ++latest;
  const answer = await ask(route, parameters).catch((error) => announce(`No results: ${error.message}.`));
  return turn === latest && answer;
}

function showGrid(hits, summary, hasPages) {
  announce(summary);
  byId("pages").hidden = !hasPages;
  byId("grid").replaceChildren(
    ...hits.map((hit) => {
      const words = element("span", { dir: "auto" }, hit.caption);
      const time = hit.kind === "video" ? [element("small", {}, hit.start === undefined ? "Video" : `Video at ${clock(hit.start)}`)] : [];
      return element("li", {}, button(() => open(hit, words), picture(hit, 320), words, ...time));
    }),
  );
}

async function open(hit, words) {
  const moments = await ask(`v1/library/files/${hit.id}`).catch((error) => announce(`It cannot be opened: ${error.message}.`));
  if (!moments) return;
  const [[whole, ...shots], viewer] = [moments, byId("viewer")];
  const part = (name) => viewer.querySelector(`.${name}`);
  const video = showMedia(part("media"), { ...whole, start: hit.start });
  let shown = hit;

  async function correct(moment, caption) {
    part("saved").textContent = "Saving…";
    const saved = await saveCorrection(moment, caption);
    if (!saved) return byId("status").textContent.startsWith("Not saved") && (part("saved").textContent = byId("status").textContent);
    part("saved").textContent = "Saved";
    if (part("name").title === whole.path) part("facts").textContent = factsOf(saved[0]);
    if (moment.start === hit.start) words.textContent = saved.find((each) => each.start === hit.start).caption;
  }

  Object.assign(part("name"), { textContent: nameOf(whole), title: whole.path });
  part("path").textContent = whole.path;
  part("facts").textContent = factsOf(whole);
  part("saved").textContent = "";
  showKeywords(part("keywords"), whole.keywords);
  Object.assign(part("caption"), { value: whole.caption, oninput: ({ target }) => correct(whole, target.value) });
  part("like").onclick = async () => {
    viewer.close();
    await search({ like: whole.id, at: shown.start }, nameOf(whole));
    byId("grid").querySelector("button")?.focus();
  };
  part("timeline").hidden = true;
  if (shots.length) {
    const onSeek = (shot) => {
      shown = shot;
      part("media").querySelector("img")?.setAttribute("src", mediaUrl(whole, "picture", { side: 1280, at: shot.start }));
    };
    const seek = showTimeline(part("timeline"), { video, segments: shots, name: nameOf(whole), onEdit: (shot) => correct(shot, shot.caption), onSeek });
    seek(Math.max(0, shots.findIndex((shot) => shot.start === hit.start)));
  }
  viewer.showModal();
  part("caption").focus();
  part("timeline").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

async function downloadCorrections(download) {
  const hits = await ask("v1/library/corrections").catch((error) => announce(`No download: ${error.message}.`));
  if (hits?.length === 0) announce("No caption has been corrected or accepted yet.");
  if (!hits?.length) return;
  download(hits.map(({ path, kind, caption, start, end }) => ({ path, kind, caption, ...(end && { start, end }) })), "corrections");
}

async function writeXmp() {
  try {
    const { done, skipped, failed } = await ask("v1/library/xmp", { full_names: byId("full-names").checked }, { method: "POST" });
    announce([`XMP: ${done} written, ${skipped} left as they were, ${failed.length} failed`, ...failed.slice(0, 1)].join(". "));
  } catch (error) {
    announce(`No XMP: ${error.message}.`);
  }
}
