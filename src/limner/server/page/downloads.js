// The results as files that `limner train` reads when they are saved beside the media.
const COLUMNS = ["path", "kind", "caption", "confidence", "model", "edited"];
// As in limner/datasets/formulas.py, whose readers take the apostrophe off again.
const LIKE_A_FORMULA = /^[\s']*[\t=+\-@\uff1d\uff0b\uff0d\uff20]/;

export function downloadJsonl(records) {
  save("captions.jsonl", "application/jsonl", records.map((record) => `${JSON.stringify(record)}\n`));
}

export function downloadCsv(records) {
  const columns = records.some((record) => record.form) ? [...COLUMNS, "support", "form"] : COLUMNS;
  const rows = [columns, ...records.map((record) => columns.map((column) => cell(record[column])))];
  // The byte order mark tells Excel that the file is UTF-8.
  save("captions.csv", "text/csv", ["\ufeff", ...rows.map((row) => `${row.join(",")}\r\n`)]);
}

function cell(value) {
  const text = String(value ?? "");
  return `"${LIKE_A_FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function save(download, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
