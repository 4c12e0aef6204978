// All that decides what is shown is in the address, so that Back, a reload and a bookmark work.
import { element } from "./dom.js";

const listeners = [];

export function address() {
  return Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value));
}

export function query(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined && value !== null && value !== ""));
}

export function hrefOf(parameters) {
  const search = String(query(parameters));
  return location.pathname + (search && `?${search}`);
}

export function go(parameters, { replace = false } = {}) {
  follow(hrefOf(parameters), replace);
}

// It notes a change that is already on the screen.
export function note(changes) {
  history.replaceState(history.state, "", hrefOf({ ...address(), ...changes }));
}

export function link(parameters, ...children) {
  return element("a", { href: hrefOf(parameters) }, ...children);
}

export function onAddress(listener) {
  listeners.push(listener);
}

export function showAddress() {
  for (const listener of listeners) listener(address());
}

function follow(href, replace) {
  if (replace || href === location.pathname + location.search) {
    history.replaceState(history.state, "", href);
  } else {
    history.replaceState({ ...history.state, scroll: scrollY }, "");
    history.pushState({ from: location.pathname + location.search }, "", href);
  }
  showAddress();
}

history.scrollRestoration = "manual"; // A list comes later than the browser would scroll to it.
addEventListener("popstate", showAddress);
addEventListener("pagehide", () => history.replaceState({ ...history.state, scroll: scrollY }, ""));
addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href]:not([download])");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (event.detail < 2) follow(anchor.pathname + anchor.search, false);
});
// A key that is held must not press a button again, nor whatever has the focus after it.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault(), true);
