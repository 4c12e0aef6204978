// Starts the views, and shows the one that the address names.
import { hrefOf, onAddress, showAddress } from "./address.js";
import { ask } from "./api.js";
import { announce, byId, failure } from "./dom.js";
import { showFiles, startFiles } from "./files/view.js";

const features = ask("v1/features").catch((error) => failure("The server does not say what it can do")(error) ?? { keywords: [] });
startFiles(features);
const { library, explain } = await features;
document.body.classList.toggle("cannot-explain", !explain);

// Each is called with the address, and with whether the view has just been entered.
const views = { ...(library && (await import("./library/start.js")).views), files: showFiles };
const [home] = Object.keys(views);
const links = [...document.querySelectorAll("header nav a")];
let shown = null;

for (const each of links) each.href = hrefOf({ view: each.dataset.view === home ? "" : each.dataset.view });
document.querySelector("header nav").hidden = !library;
onAddress((address) => {
  const chosen = Object.hasOwn(views, address.view) ? address.view : home;
  const isNew = chosen !== shown;
  if (isNew) {
    if (shown) announce("");
    for (const video of document.querySelectorAll("main video")) video.pause();
    for (const view in views) byId(`${view}-view`).hidden = view !== chosen;
    for (const each of links) each.ariaCurrent = each.dataset.view === chosen ? "page" : null;
    document.body.dataset.view = shown = chosen;
    document.title = library ? `${byId(`${chosen}-view`).ariaLabel} · Limner` : "Limner";
    scrollTo(0, 0);
  }
  views[chosen](address, isNew);
});
showAddress();
