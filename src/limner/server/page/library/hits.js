// What the library's views share: a hit's name and picture, its moments, and the facts about it.
import { link, query } from "../address.js";
import { element, fill } from "../dom.js";

export const FILTERS = ["kind", "checked", "since", "until", "place", "folder", "keyword"];

export function filtersOf(address) {
  return Object.fromEntries(FILTERS.filter((name) => address[name]).map((name) => [name, address[name]]));
}

export function mediaUrl(hit, route, parameters = {}) {
  return `v1/library/files/${hit.id}/${route}?${query({ ...parameters, token: hit.token })}`;
}

export function nameOf({ path }) {
  return path.replace(/^.*[\\/]/, "");
}

export function folderOf({ path }) {
  return path.replace(/[\\/][^\\/]*$/, "") || "/";
}

export function middleOf({ start, end }) {
  return start === undefined ? null : (start + end) / 2;
}

export function sameMoment(moments, { start }) {
  return moments.find((each) => each.start === start) ?? moments[0];
}

// A film of one shot has one caption, unless that shot has been corrected by itself.
export function shotsOf([, ...shots]) {
  return shots.length > 1 || shots[0]?.caption_from === "correction" ? shots : [];
}

// The shot that is on at a time, or else the whole file.
export function momentAt(moments, time) {
  return shotsOf(moments).findLast((shot) => shot.start <= time) ?? moments[0];
}

// A date may be only a year or a month, and is the local time of its place.
export function dateInWords(date, most = 10) {
  const known = date.slice(0, most);
  const parts = { year: "numeric", ...(known.length >= 7 && { month: "long" }), ...(known.length >= 10 && { day: "numeric" }) };
  const day = new Date(`${known.slice(0, 10)}T12:00Z`);
  if (!/^\d{4}(-|$)/.test(known) || Number.isNaN(day.getTime())) return date;
  return [day.toLocaleDateString("en-GB", { ...parts, timeZone: "UTC" }), known.slice(11, 16)].filter(Boolean).join(", ");
}

// Each fact leads to the other files that share it.
export function showFacts(list, hit) {
  const chips = (names = []) => names.length > 0 && element("ul", { className: "keywords" }, ...names.map((keyword) => element("li", { dir: "auto" }, link({ keyword }, keyword))));
  const day = hit.taken?.slice(0, 10);
  const facts = {
    Title: hit.title,
    Taken: day && link({ since: day, until: day }, dateInWords(hit.taken, 16)),
    Place: hit.place && link({ place: hit.place }, hit.place),
    Tags: chips(hit.tags),
    Keywords: chips(hit.keywords),
    Text: hit.text,
    Folder: link({ folder: folderOf(hit) }, folderOf(hit)),
    "Goes with": hit.companions?.map((path) => nameOf({ path })).join(", "),
  };
  const rows = Object.entries(facts).filter(([, value]) => value);
  fill(list, ...rows.flatMap(([name, value]) => [element("dt", {}, name), element("dd", { dir: "auto" }, value)]));
}
