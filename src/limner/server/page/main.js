// Starts the views, and shows the one that the address names.
import { ask } from "./api.js";
import { announce, byId } from "./dom.js";
import { startFiles } from "./files.js";
import { refreshLibrary, startLibrary } from "./library.js";
import { refreshReview, startReview } from "./review.js";

const ON_SHOWING = { "library-view": refreshLibrary, "review-view": refreshReview, "files-view": () => {} };
const features = ask("v1/features").catch((error) => {
  announce(`The server does not say what it can do: ${error.message}.`);
  return { keywords: [] };
});

startFiles(features);
const { library, explain } = await features;
document.body.classList.toggle("cannot-explain", !explain);
if (library) {
  startLibrary();
  startReview();
  document.querySelector("nav").hidden = false;
  addEventListener("hashchange", showView);
  showView();
}

function showView() {
  const asked = location.hash.slice(1);
  const chosen = Object.hasOwn(ON_SHOWING, asked) ? asked : "library-view";
  if (chosen === "review-view") announce("");
  for (const view in ON_SHOWING) byId(view).hidden = view !== chosen;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${chosen}` ? "page" : null;
  document.querySelector(".for-files").hidden = chosen !== "files-view";
  document.querySelector(".for-library").hidden = chosen === "files-view";
  if (chosen === "library-view") byId("query").focus();
  ON_SHOWING[chosen]();
}
