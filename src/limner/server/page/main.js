// Takes files by choosing, dropping or pasting, and keeps the list of their cards.
import { listModels } from "./api.js";
import { Card } from "./card.js";
import { announce, element } from "./dom.js";
import { downloadCsv, downloadJsonl } from "./downloads.js";

const byId = (id) => document.getElementById(id);
const DOWNLOADS = { "download-jsonl": downloadJsonl, "download-csv": downloadCsv };
let cards = [];
let downloaded = "[]";

const records = () => cards.map((card) => card.record).filter(Boolean);

function add(files) {
  const added = [...files].map((file) => new Card(file, byId("model").value, changed));
  cards.push(...added);
  byId("results").append(...added.map((card) => card.element));
  for (const card of added) card.caption();
}

// Called with a card when its state changes, and without one when a caption is edited.
function changed(card) {
  cards = cards.filter((each) => each.state !== "removed");
  const isEmpty = !cards.some((each) => each.record);
  for (const id in DOWNLOADS) byId(id).disabled = isEmpty;
  if (!card) return;
  const names = { done: "captioned", failed: "failed", waiting: "to go" };
  const counts = Object.entries(names).map(([state, name]) => [cards.filter((each) => each.state === state).length, name]);
  announce(counts.filter(([count]) => count).map((pair) => pair.join(" ")).join(", ") || "No files");
}

byId("files").onchange = (event) => {
  add(event.target.files);
  event.target.value = "";
};
for (const [id, download] of Object.entries(DOWNLOADS)) {
  byId(id).onclick = () => {
    download(records());
    downloaded = JSON.stringify(records());
  };
}
addEventListener("paste", (event) => {
  if (!event.clipboardData.files.length) return;
  event.preventDefault();
  add(event.clipboardData.files);
});
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") add(event.dataTransfer.files);
  });
}
addEventListener("beforeunload", (event) => {
  if (records().some((record) => record.edited) && JSON.stringify(records()) !== downloaded) event.preventDefault();
});

listModels().then(
  (models) => {
    byId("model").append(...models.map((name) => element("option", { value: name }, name)));
    byId("model-choice").hidden = models.length < 2;
  },
  (error) => announce(`No list of models: ${error.message}.`),
);
