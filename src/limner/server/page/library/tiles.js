// A file in a grid: a link that opens it over the present view.
import { address, link } from "../address.js";
import { clock, element, fill } from "../dom.js";
import { onChange } from "./changes.js";
import { readDraft } from "./drafts.js";
import { folderOf, mediaUrl, momentAt, nameOf } from "./hits.js";

const hits = new WeakMap(); // by their tiles
const STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 };

export function grid(found, label, { withPaths = false } = {}) {
  return element("ul", { className: "grid", ariaLabel: label, onkeydown: moveFocus }, ...found.map((hit) => element("li", {}, tile(hit, withPaths))));
}

export function thumbnail(hit) {
  const onerror = ({ target }) => target.replaceWith(element("span", { className: "missing" }, "No picture"));
  return element("img", { loading: "lazy", alt: "", src: mediaUrl(hit, "picture", { side: 400, at: hit.start }), onerror });
}

// A browser goes on loading the pictures of a page that has been left, ahead of those that are wanted.
export function replaceTiles(place, ...children) {
  const old = place.querySelectorAll(".tile img");
  fill(place, ...children);
  for (const each of old) each.removeAttribute("src");
  dispatchEvent(new Event("tiles"));
}

// The tiles of the present view, each with its hit.
export function shownTiles() {
  return [...document.querySelectorAll("main > section:not([hidden]) .tile")].map((anchor) => ({ anchor, hit: hits.get(anchor) }));
}

// It shows a file's newest captions and drafts in its tiles.
export function refreshTiles(moments) {
  for (const { anchor, hit } of shownTiles().filter((each) => each.hit.id === moments[0]?.id)) {
    const moment = momentAt(moments, hit.start);
    // A film that a person has described as a whole is listed with those words, at its best shot.
    showWords(anchor, moment.caption_from === "model" && hit.caption === moments[0].caption ? moments[0] : moment, readDraft(moment));
  }
}

function tile(hit, withPath) {
  const time = hit.kind === "video" && element("span", { className: "time" }, hit.start ? `Video at ${clock(Math.floor(hit.start))}` : "Video");
  const anchor = link(
    { ...address(), file: hit.id, at: hit.start },
    element("span", { className: "picture" }, thumbnail(hit), time),
    element("span", { className: "words", dir: "auto" }),
    hit.said && element("q", { dir: "auto" }, hit.said),
    withPath && element("small", { dir: "auto" }, element("b", {}, nameOf(hit)), element("br"), folderOf(hit)),
    element("span", { className: "marks" }),
  );
  hits.set(Object.assign(anchor, { className: "tile" }), hit);
  showWords(anchor, hit, readDraft(hit));
  return anchor;
}

function showWords(anchor, { caption, caption_from: source }, draft) {
  anchor.querySelector(".words").textContent = caption;
  const mark = (className, text) => element("span", { className }, text);
  fill(anchor.querySelector(".marks"), source !== "model" && mark("is-from-correction", "Checked"), draft && mark("is-draft", "Draft"));
}

// The arrow keys go along a row, or to the nearest tile of the next one.
function moveFocus(event) {
  const step = STEPS[event.key];
  if (!step || event.altKey || event.metaKey) return;
  const tiles = shownTiles().map(({ anchor }) => anchor);
  const index = tiles.indexOf(event.target);
  const [here, others] = [event.target.getBoundingClientRect(), step > 0 ? tiles.slice(index + 1) : tiles.slice(0, index).reverse()];
  const distance = (each) => Math.abs(each.getBoundingClientRect().top - here.top) * 100 + Math.abs(each.getBoundingClientRect().left - here.left);
  const otherRows = others.filter((each) => Math.abs(each.getBoundingClientRect().top - here.top) > 1);
  const [next] = /Up|Down/.test(event.key) ? otherRows.sort((one, other) => distance(one) - distance(other)) : others;
  event.preventDefault();
  next?.focus();
}

onChange(refreshTiles);
