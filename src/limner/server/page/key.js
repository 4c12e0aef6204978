// The server's API key. It comes from the address, from another tab or from the person, and is kept for this tab.
import { byId, on } from "./dom.js";

const tabs = new BroadcastChannel("limner-key");
let key = sessionStorage.getItem("key") ?? "";
let asking = null;
let answer = () => {};

export function currentKey() {
  return key;
}

// It resolves when there is another key to try.
export function askForKey() {
  const [form, before] = [byId("key-form"), document.activeElement];
  return (asking ??= new Promise((resolve) => {
    if (key) form.querySelector("label").textContent = "That key was refused. Enter the server's API key, or the address that it printed";
    form.hidden = false;
    // An open dialog would keep the form out of reach.
    (document.querySelector("dialog[open]") ?? document.querySelector("main")).prepend(form);
    byId("key").focus();
    tabs.postMessage({ wanted: true });
    answer = () => {
      form.reset();
      form.hidden = true;
      [asking, answer] = [null, () => {}];
      (before === document.body ? document.querySelector("main") : before).focus();
      resolve();
    };
  }));
}

// It takes the key, or the whole address.
function keep(text) {
  key = text.replace(/^\s*http.*?#key=/, "").replace(/[^!-~]/g, "");
  sessionStorage.setItem("key", key);
  tabs.postMessage({ key });
  answer();
}

// The server prints an address that ends in #key=KEY. Opening it in a tab that has the page only changes the hash.
function takeFromAddress() {
  if (!location.hash.startsWith("#key=")) return;
  const whole = location.href;
  history.replaceState(history.state, "", location.pathname + location.search);
  keep(whole);
}

// A bookmark or a link opens in a new tab, which has no key. Each that is offered is tried once.
const offered = new Set();
tabs.addEventListener("message", ({ data }) => {
  if (data.wanted && key && !asking) tabs.postMessage({ key });
  if (data.key && asking && data.key !== key && !offered.has(data.key)) {
    offered.add(data.key);
    keep(data.key);
  }
});
on("key-form", "submit", (event) => {
  event.preventDefault();
  keep(byId("key").value);
});
takeFromAddress();
addEventListener("hashchange", takeFromAddress);
