// Corrections that have lost their picture. A person attaches each to a file, or discards it.
import { link } from "../address.js";
import { ask, call } from "../api.js";
import { button, byId, counted, element, fill, span } from "../dom.js";
import { attach, discard } from "./changes.js";
import { dateInWords, nameOf } from "./hits.js";
import { deliberate } from "./intent.js";
import { thumbnail } from "./tiles.js";

export async function unattachedById(id) {
  return (await ask("v1/library/unattached").catch(() => [])).find((each) => String(each.id) === id);
}

// The library says that there are some, or for which one a file is being chosen.
export async function showUnattachedNotice({ attach: id }) {
  const all = await ask("v1/library/unattached").catch(() => []);
  const chosen = all.find((each) => String(each.id) === id);
  const words = chosen
    ? ["Open the file that ", element("q", { dir: "auto" }, chosen.caption), " belongs to. "]
    : [`${counted(all.length, "correction has lost its", "corrections have lost their")} picture. `];
  fill(byId("unattached-notice"), ...words, link({ view: "corrections" }, chosen ? "Cancel" : "See the list")).hidden = !all.length;
}

export function unattachedRow(correction) {
  const { id, caption, path, start, made, suggestion } = correction;
  const action = (className, onclick, text) => Object.assign(button(deliberate(onclick), text), { className: `changes ${className}`, ariaLabel: `${text}: ${caption}` });
  const origin = [path && `Written for ${path}`, start !== null && span(correction), made && dateInWords(made)].filter(Boolean).join(" · ");
  const suggested = suggestion && link({ view: "corrections", attach: id, file: suggestion.id, at: suggestion.start }, thumbnail(suggestion), `Most like it: ${nameOf(suggestion)}`);
  return element(
    "li",
    { className: "panel unattached" },
    element("div", { className: "pictures" }, formerPicture(id), suggested),
    element(
      "div",
      { className: "details" },
      element("q", { dir: "auto" }, caption),
      element("p", { className: "hint" }, origin),
      suggestion && suggestion.caption_from !== "model" && element("p", { className: "hint" }, `That would replace “${suggestion.caption}”.`),
      element(
        "div",
        { className: "actions" },
        suggestion && action("", () => attach(correction, suggestion), `Attach to ${nameOf(suggestion)}`),
        Object.assign(link({ q: caption.slice(0, 200), attach: id }, suggestion ? "Find another file" : "Find its file"), { className: "button" }),
        action("quiet", () => discard(correction), "Discard"),
      ),
    ),
  );
}

function formerPicture(id) {
  const figure = element("span", { hidden: true });
  const show = (blob) => {
    const onload = ({ target }) => URL.revokeObjectURL(target.src);
    fill(figure, element("img", { alt: "", src: URL.createObjectURL(blob), onload }), "As it was").hidden = false;
  };
  call(`v1/library/unattached/${id}/picture`).then((answer) => answer.blob()).then(show, () => {});
  return figure;
}
