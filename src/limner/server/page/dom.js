// Names and captions only ever become text nodes or properties, never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(onclick, ...children) {
  return element("button", { type: "button", onclick }, ...children);
}

export function percent(share) {
  return `${Math.round(100 * share)}%`;
}

export function announce(text) {
  document.getElementById("status").textContent = text;
}

export function byId(id) {
  return document.getElementById(id);
}

export function fromTemplate(id) {
  return byId(id).content.firstElementChild.cloneNode(true);
}

export function clock(seconds) {
  const tenths = Math.round(10 * seconds);
  const rest = ((tenths % 600) / 10).toFixed(tenths % 10 ? 1 : 0);
  return `${Math.floor(tenths / 600)}:${tenths % 600 < 100 ? "0" : ""}${rest}`;
}

export function supportInWords(support) {
  const words = support >= 0.85 ? "Probably true" : support >= 0.65 ? "May be wrong" : "Doubtful";
  return `${words} (${percent(support)} likely to be true)`;
}

export function showKeywords(list, keywords = []) {
  list.replaceChildren(...keywords.map((each) => element("li", { dir: "auto" }, each)));
  list.hidden = !keywords.length;
}
