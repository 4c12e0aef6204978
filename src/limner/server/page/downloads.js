// The results as files: tables that `limner train` reads when they are saved beside the media, and subtitles.
const COLUMNS = ["path", "kind", "caption", "confidence", "model", "edited"];
const OPTIONAL_COLUMNS = ["support", "form", "keywords", "text", "start", "end"];
// As in limner/datasets/tables.py, whose readers take the apostrophe off again.
const LIKE_A_FORMULA = /^[\s']*[\t=+\-@\uff1d\uff0b\uff0d\uff20]/;

export function downloadJsonl(records, name = "captions") {
  save(`${name}.jsonl`, "application/jsonl", records.map((record) => `${JSON.stringify(record)}\n`));
}

export function downloadCsv(records, name = "captions") {
  const columns = [...COLUMNS, ...OPTIONAL_COLUMNS].filter((column) => records.some((record) => column in record));
  const rows = [columns, ...records.map((record) => columns.map((column) => cell(record[column])))];
  // The byte order mark tells Excel that the file is UTF-8.
  save(`${name}.csv`, "text/csv", ["\ufeff", ...rows.map((row) => `${row.join(",")}\r\n`)]);
}

export function downloadVtt(segments, name) {
  const cues = asCues(segments).map(({ times, text }) => `${times}\n${asCueText(text)}\n\n`);
  save(`${stem(name)}.vtt`, "text/vtt", ["WEBVTT\n\n", ...cues]);
}

// SRT has no escapes, and players obey <i> and {\an8}. Full-width forms look alike but are plain text.
export function downloadSrt(segments, name) {
  const plain = (text) => text.replace(/[<>{}\\]/g, (mark) => String.fromCharCode(mark.charCodeAt(0) + 0xfee0));
  const cues = asCues(segments).map(({ times, text }, index) => `${index + 1}\n${times.replaceAll(".", ",")}\n${plain(text)}\n\n`);
  save(`${stem(name)}.srt`, "application/x-subrip", cues);
}

export function asCueText(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export function save(download, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// A caption goes on one line, because a blank line would end its cue.
function asCues(segments) {
  const time = (seconds) => new Date(Math.round(1000 * seconds)).toISOString().slice(11, 23);
  const cues = segments.map((each) => ({ times: `${time(each.start)} --> ${time(each.end)}`, text: each.caption.replace(/\s+/g, " ").trim() }));
  return cues.filter((each) => each.text);
}

function stem(path) {
  return path.replace(/^.*[\\/]/, "").replace(/\.[^.]*$/, "");
}

function cell(value) {
  const text = Array.isArray(value) ? value.join(", ") : String(value ?? "");
  return `"${LIKE_A_FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
