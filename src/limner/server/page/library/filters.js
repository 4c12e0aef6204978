// The library's filters: lists of dates, places, folders and keywords to browse by, and the chips of those in force.
import { address, go, link } from "../address.js";
import { ask } from "../api.js";
import { button, byId, element, failure, fill, on } from "../dom.js";
import { dateInWords, filtersOf, nameOf } from "./hits.js";

const FIRST_ROWS = 8;
const narrow = matchMedia("(max-width: 52rem)");
// `chosen` is the value in force, `as` gives the filters for a value, and `holds` says whether one lies within another.
const LISTS = {
  dates: {
    chosen: ({ since, until }) => (since === until || since === "none" ? since : undefined),
    as: (value) => ({ since: value, until: value === "none" ? undefined : value }),
    holds: (value, chosen) => value.length === 4 && chosen.startsWith(value),
  },
  places: { chosen: ({ place }) => place, as: (place) => ({ place }), holds: (value, chosen) => `, ${chosen}`.endsWith(`, ${value}`) },
  folders: { chosen: ({ folder }) => folder, as: (folder) => ({ folder }), holds: (value, chosen) => chosen.startsWith(value) && /^([\\/]|$)/.test(chosen.slice(value.length)) },
  keywords: { chosen: ({ keyword }) => keyword, as: (keyword) => ({ keyword }), holds: () => false },
};

// The same list with some changes, from its first page and with no file open.
export function changed(changes) {
  return { ...address(), page: undefined, file: undefined, at: undefined, ...changes };
}

// `signal` ends the loading when another list is wanted. The numbers are of the filters alone, so a search hides them.
export function showFilters(now, signal) {
  for (const name of ["kind", "checked", "since", "until", "keyword"]) byId(name).value = now[name] === "none" ? "" : (now[name] ?? "");
  byId("filters").classList.toggle("hides-counts", Boolean(now.q || now.like || now.duplicates));
  for (const by in LISTS) showList(by, now, signal).catch(failure("The filters cannot be listed"));
}

export function chips(now, without) {
  const { since, until } = now;
  const dates = since === "none" ? "No date" : since === until ? since && dateInWords(since) : [since && `From ${dateInWords(since)}`, until && `until ${dateInWords(until)}`].filter(Boolean).join(" ");
  const all = [
    [now.like && "Like one file", { like: undefined, moment: undefined }],
    [{ image: "Images", video: "Videos" }[now.kind], { kind: undefined }],
    [{ true: "Checked", false: "Not checked" }[now.checked], { checked: undefined }],
    [dates, { since: undefined, until: undefined }],
    [now.place, { place: undefined }],
    [now.folder && `Folder ${nameOf({ path: now.folder }) || now.folder}`, { folder: undefined }],
    [now.keyword && `Keyword ${now.keyword}`, { keyword: undefined }],
  ];
  const chip = ([label, changes]) => Object.assign(link(without(changes), element("bdi", {}, label), " ×"), { className: "chip", ariaLabel: `${label}: remove this filter` });
  return all.filter(([label]) => label).map(chip);
}

async function showList(by, now, signal) {
  const list = LISTS[by];
  const chosen = list.chosen(now);
  const others = filtersOf({ ...now, ...list.as(undefined) });

  async function branch(within) {
    const counts = await ask(`v1/library/counts/${by}`, { ...others, within }, { signal });
    const rows = await Promise.all(counts.map((each) => row(each, counts.length === 1)));
    const shown = Math.max(FIRST_ROWS, counts.findIndex(({ value }) => isOpen(value) || value === chosen) + 1);
    if (rows.length <= shown + 2) return rows.length > 0 && element("ul", {}, ...rows);
    const showAll = () => {
      more.replaceWith(...rows.slice(shown));
      rows[shown].querySelector("a").focus();
    };
    const more = element("li", {}, Object.assign(button(showAll, `${rows.length - shown} more`), { className: "quiet" }));
    return element("ul", {}, ...rows.slice(0, shown), more);
  }

  const isOpen = (value) => Boolean(chosen) && value !== "none" && list.holds(value, chosen);

  async function row({ value, label, count }, isAlone) {
    const name = by === "dates" ? label.replace(/(?<=\D) \d{4}$/, "") : label;
    const anchor = link(changed(list.as(value === chosen ? undefined : value)), element("bdi", {}, name), element("small", {}, count.toLocaleString("en")));
    Object.assign(anchor, { ariaCurrent: value === chosen ? "true" : null, title: by === "dates" ? label : value });
    return element("li", {}, anchor, (isOpen(value) || (isAlone && by === "folders")) && (await branch(value)));
  }

  const [place, tree] = [byId(`by-${by}`), await branch("")];
  if (signal.aborted) return;
  const focused = place.contains(document.activeElement) && document.activeElement.title;
  fill(place, tree).parentElement.hidden = !tree;
  [...place.querySelectorAll("a")].find((each) => each.title === focused)?.focus();
}

function apply(event) {
  event.preventDefault();
  const value = (name) => byId(name).value.trim();
  const [since, until] = value("until") && value("since") > `${value("until")}~` ? [value("until"), value("since")] : [value("since"), value("until")];
  const dates = address().since === "none" && !since && !until ? {} : { since, until };
  const search = value("query") ? { q: value("query"), like: undefined, moment: undefined, duplicates: undefined } : {};
  go(changed({ ...search, ...dates, kind: value("kind"), checked: value("checked"), keyword: value("keyword") }));
  if (event.type === "submit") fold();
}

// On a narrow screen the filters lie over the files, so they make way once one is chosen.
function fold() {
  if (!narrow.matches) return;
  byId("filters").open = false;
  byId("filters").firstElementChild.focus();
}

const unfoldIfWide = () => (byId("filters").open = !narrow.matches);
narrow.addEventListener("change", unfoldIfWide);
unfoldIfWide();
for (const id of ["kind", "checked"]) on(id, "change", apply);
on("exact-filters", "submit", apply);
on("filters", "click", ({ target }) => target.closest("a") && fold());
