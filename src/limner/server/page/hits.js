// What the library's views share: a hit's picture, the facts about it, and saving a correction.
import { ask, query } from "./api.js";
import { announce, element, supportInWords } from "./dom.js";

const waiting = new Map(); // the latest unsaved correction of each moment
let saving = Promise.resolve();

export function mediaUrl(hit, route, parameters = {}) {
  return `v1/library/files/${hit.id}/${route}?${query({ ...parameters, token: hit.token })}`;
}

export function picture(hit, side) {
  return element("img", { src: mediaUrl(hit, "picture", { side, at: hit.start }), alt: "", loading: "lazy" });
}

// A video that the browser cannot play gives way to a still from the server.
export function showMedia(place, hit) {
  const still = Object.assign(picture(hit, 1280), { alt: nameOf(hit), loading: "eager" });
  if (hit.kind === "image") return place.replaceChildren(still);
  const video = element("video", { controls: true, playsInline: true, ariaLabel: nameOf(hit), src: mediaUrl(hit, "video") });
  video.onerror = () => video.replaceWith(still);
  video.onloadedmetadata = () => video.videoWidth || video.onerror();
  place.replaceChildren(video);
  return video;
}

export function nameOf(hit) {
  return hit.path.replace(/^.*[\\/]/, "");
}

export function factsOf({ caption_from: source, support, taken }) {
  const sources = { correction: "Checked by a person", file: "From the file's own description", model: "By the model" };
  return [support === undefined ? sources[source] : supportInWords(support), taken?.slice(0, 10)].filter(Boolean).join(" · ");
}

// Corrections go out one at a time, so that an earlier keystroke never overwrites a later one.
// It gives the file's moments once it is saved, and null if it failed or a later one took its place.
export function saveCorrection(hit, caption) {
  const [key, correction] = [`${hit.id} ${hit.start}`, { caption, at: hit.start === undefined ? null : (hit.start + hit.end) / 2 }];
  waiting.set(key, correction);
  return (saving = saving.then(async () => {
    if (waiting.get(key) !== correction) return null;
    try {
      const moments = await ask(`v1/library/files/${hit.id}/caption`, {}, { method: "PUT", body: JSON.stringify(correction) });
      if (waiting.get(key) === correction) waiting.delete(key);
      return moments;
    } catch (error) {
      announce(`Not saved: ${error.message}.`);
      return null;
    }
  }));
}

addEventListener("beforeunload", (event) => waiting.size && event.preventDefault());
