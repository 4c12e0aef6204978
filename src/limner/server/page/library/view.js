// The library's view: a search box, the filters, and one page of files or of duplicates at a time.
import { address, go, hrefOf, link } from "../address.js";
import { ask } from "../api.js";
import { byId, counted, element, fill, hasKeyboard, on } from "../dom.js";
import { changed, chips, showFilters } from "./filters.js";
import { dateInWords, filtersOf } from "./hits.js";
import { grid, replaceTiles } from "./tiles.js";
import { showUnattachedNotice } from "./unattached.js";

const [PAGE, GROUPS, MOST_HITS] = [60, 20, 480];
let shown = null; // the address of the list, without the file that is open over it
let loading = new AbortController();

export async function showLibrary(now, isNew) {
  const list = hrefOf({ ...now, file: undefined, at: undefined });
  if (list === shown && !isNew) return;
  if (list !== shown && isNew) replaceTiles(byId("found")); // The last visit's tiles would lead back to its address.
  shown = list;
  loading.abort();
  const { signal } = (loading = new AbortController());
  showControls(now);
  if (isNew && !now.file && hasKeyboard()) byId("query").focus({ preventScroll: true });
  const load = now.duplicates ? loadDuplicates : now.q?.trim() || now.like ? loadHits : loadFiles;
  const page = Math.min(Math.max(1, Math.floor(now.page) || 1), 1e9);
  byId("summary").textContent = now.duplicates ? "Comparing the files, which can take a minute…" : "Looking…";
  byId("found").ariaBusy = "true";
  const found = await load(now, page, signal).catch((error) => ({ summary: `Nothing can be listed: ${error.message}.`, content: [] }));
  if (signal.aborted) return;
  if (found.pages && page > found.pages) return go({ ...address(), page: found.pages }, { replace: true });
  showFound(found, page, now);
  showFilters(now, signal);
  showUnattachedNotice(now);
}

function showControls(now) {
  const isSearch = Boolean(now.q || now.like);
  const orders = isSearch ? { "": "Best first", date: "Newest first" } : { "": "Newest first", path: "By name" };
  byId("query").value = now.q ?? "";
  fill(byId("sort"), ...Object.entries(orders).map(([value, label]) => element("option", { value, selected: value === now.sort }, label)));
  byId("sort").hidden = Boolean(now.duplicates);
  const hadFocus = byId("chips").contains(document.activeElement);
  fill(byId("chips"), ...chips(now, changed));
  if (hadFocus) byId("summary").focus();
  Object.assign(byId("duplicates"), {
    href: hrefOf({ ...filtersOf(now), duplicates: now.duplicates ? "" : "1" }),
    textContent: now.duplicates ? "All files" : "Duplicates",
  });
  byId("review-these").href = hrefOf({ view: "review", ...filtersOf(now), checked: "" });
  byId("review-these").hidden = isSearch || now.checked === "true" || !Object.keys(filtersOf(now)).length;
}

function showFound({ summary, content, pages = 1, keepsPlace = false }, page, now) {
  const hadFocus = byId("found").contains(document.activeElement) || byId("pages").contains(document.activeElement);
  const before = byId("found").querySelectorAll(".tile").length;
  byId("summary").textContent = summary;
  byId("found").ariaBusy = null;
  replaceTiles(byId("found"), ...content);
  byId("pages").hidden = pages < 2;
  for (const [id, target] of Object.entries({ previous: page - 1, next: page + 1 })) {
    Object.assign(byId(id), { href: hrefOf(changed({ page: target > 1 ? target : "" })), hidden: target < 1 || target > pages });
  }
  Object.assign(byId("page"), { value: page, max: pages });
  byId("page-count").textContent = `of ${pages.toLocaleString("en")}`;
  if (!keepsPlace || history.state?.scroll) scrollTo(0, history.state?.scroll ?? 0);
  if ((hadFocus || now.like) && !address().file) byId("found").querySelectorAll(".tile")[keepsPlace && hadFocus ? before : 0]?.focus({ preventScroll: true });
}

async function loadFiles(now, page, signal) {
  const sort = now.sort === "path" ? "path" : "date";
  const { total, files } = await ask("v1/library/files", { ...filtersOf(now), sort, n: PAGE, offset: PAGE * (page - 1) }, { signal });
  const nothing = Object.keys(filtersOf(now)).length ? "No file passes these filters" : "The library has no files yet. Add some with limner index.";
  return { summary: total ? counted(total, "file") : nothing, content: sort === "date" ? byMonth(files) : [grid(files, "Files")], pages: Math.ceil(total / PAGE) || 1 };
}

async function loadHits(now, page, signal) {
  const [n, sort] = [Math.min(PAGE * page, MOST_HITS), now.sort === "date" ? "date" : "score"];
  const wanted = now.like ? { like: now.like, at: now.moment } : { q: now.q };
  const [hits, understood] = await Promise.all([
    ask("v1/search", { ...wanted, ...filtersOf(now), sort, n }, { signal }),
    now.like ? {} : ask("v1/library/query", wanted, { signal }),
  ]);
  const dates = [...new Set([understood.since, understood.until].filter(Boolean))].map((each) => dateInWords(each)).join(" to ");
  const within = [understood.place, dates].filter(Boolean).join(", ");
  const subject = now.like ? "that file" : `“${now.q}”${within && ` (${within})`}`;
  const [good, poor] = [hits.filter((hit) => hit.is_good), hits.filter((hit) => !hit.is_good)];
  const summary = good.length ? `The best matches for ${subject}` : hits.length ? `Nothing matches ${subject} well; these are the nearest` : `Nothing was found for ${subject}`;
  const more = hits.length === n && n < MOST_HITS && Object.assign(link(changed({ page: page + 1 }), "Show more"), { className: "button more" });
  const heading = good.length > 0 && poor.length > 0 && element("h2", {}, "Less like it");
  const content = [good.length > 0 && grid(good, "Files"), heading, poor.length > 0 && grid(poor, good.length ? "Less like it" : "Files"), more];
  return { summary, content, keepsPlace: page > 1 };
}

async function loadDuplicates(now, page, signal) {
  const { total, groups } = await ask("v1/library/duplicates", { ...filtersOf(now), n: GROUPS, offset: GROUPS * (page - 1) }, { signal });
  const content = groups.flatMap((group) => {
    const title = `${group.length.toLocaleString("en")} that look the same`;
    const rest = group.length > PAGE && element("p", { className: "hint" }, `The first ${PAGE} are shown.`);
    return [element("h2", {}, title), grid(group.slice(0, PAGE), title, { withPaths: true }), rest];
  });
  return { summary: total ? `${counted(total, "group")} of duplicates` : "No files look the same", content, pages: Math.ceil(total / GROUPS) || 1 };
}

// A page that spans many months is divided by years, so that its rows stay full.
function byMonth(files) {
  const divided = (length) => Map.groupBy(files, (hit) => hit.taken?.slice(0, length) ?? "");
  const groups = divided(7).size > 8 ? divided(4) : divided(7);
  if (groups.size === 1 && groups.has("")) return [grid(files, "Files")];
  return [...groups].flatMap(([date, some]) => {
    const title = date ? dateInWords(date) : "No date";
    return [element("h2", {}, title), grid(some, title)];
  });
}

on("search", "submit", (event) => {
  event.preventDefault();
  const [q, before] = [byId("query").value.trim(), address()];
  shown = null; // The same search again shows what is new.
  go(changed({ q, like: undefined, moment: undefined, duplicates: undefined, sort: q && before.q ? before.sort : undefined }));
});
on("sort", "change", ({ target }) => go(changed({ sort: target.value })));
on("pages", "submit", (event) => {
  event.preventDefault();
  go(changed({ page: byId("page").value }));
});
