// Names and captions only ever become text nodes or properties, never markup.
// A property such as `onclick` becomes a listener, whose result cannot cancel the event. Children may be false or missing.
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else made[name] = value;
  }
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter(Boolean));
  return parent;
}

export function button(onclick, ...children) {
  return element("button", { type: "button", onclick }, ...children);
}

export function byId(id) {
  return document.getElementById(id);
}

export function on(id, type, listener) {
  byId(id).addEventListener(type, listener);
}

export function fromTemplate(id) {
  return byId(id).content.firstElementChild.cloneNode(true);
}

// After the first click, another button may lie under the pointer.
export function onceForADoubleClick(action) {
  return (event) => event.detail > 1 || action(event);
}

export function announce(text) {
  byId("status").textContent = text;
}

// It gives a handler for a failed request, which says so and yields nothing.
export function failure(opening) {
  return (error) => void (error.name === "AbortError" || announce(`${opening}: ${error.message}.`));
}

export function percent(share) {
  return `${Math.round(100 * share)}%`;
}

export function counted(number, one, many = `${one}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
}

export function clock(seconds, decimals = 1) {
  const steps = Math.round(seconds * 10 ** decimals);
  const [whole, fraction] = [Math.floor(steps / 10 ** decimals), steps % 10 ** decimals];
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(whole % 60)}${fraction ? `.${fraction}` : ""}`;
}

export function span({ start, end }) {
  return `${clock(start)}–${clock(end)}`;
}

export function supportBadge(support) {
  const level = support >= 0.85 ? "high" : support >= 0.65 ? "fair" : "low";
  return element("span", { className: `support ${level}` }, `${percent(support)} likely to be true`);
}

// On a phone, a keyboard would come up over the picture.
export function hasKeyboard() {
  return !matchMedia("(pointer: coarse)").matches;
}
