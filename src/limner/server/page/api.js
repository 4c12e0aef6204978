// Calls to the server: a few at a time, waiting when it is busy, and asking for its key when it wants one.
const AT_A_TIME = 4;
const turns = [];
let running = 0;
let key = "";
let keyGiven = null;

export async function listModels() {
  return (await call("v1/models")).data.map((model) => model.id);
}

export async function send(route, file, parameters, signal) {
  if (running < AT_A_TIME) running += 1;
  else await new Promise((resolve) => turns.push(resolve));
  try {
    const body = new FormData();
    body.append("file", file);
    return await call(`${route}?${new URLSearchParams(parameters)}`, { method: "POST", body, signal });
  } finally {
    const next = turns.shift();
    if (next) next();
    else running -= 1;
  }
}

async function call(url, request = {}) {
  for (;;) {
    const headers = key ? { Authorization: `Bearer ${key}` } : {};
    const response = await fetch(url, { ...request, headers }).catch(() => {
      throw new Error("the server cannot be reached, or the file cannot be read");
    });
    if (response.status === 401) {
      await askForKey();
    } else if (response.status === 429) {
      await new Promise((resolve) => setTimeout(resolve, 1000 * (response.headers.get("Retry-After") ?? 1)));
    } else {
      const answer = await response.json().catch(() => ({ error: `the server answered ${response.status}` }));
      if (answer.error) throw new Error(answer.error.message ?? answer.error);
      return answer;
    }
  }
}

function askForKey() {
  const form = document.getElementById("key-form");
  const input = document.getElementById("key");
  keyGiven ??= new Promise((resolve) => {
    if (key) form.querySelector("label").textContent = "That key was refused. Enter the server's API key";
    form.hidden = false;
    input.focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      key = input.value.replace(/[^!-~]/g, "");
      form.hidden = true;
      keyGiven = null;
      document.getElementById("files").focus();
      resolve();
    };
  });
  return keyGiven;
}
