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
