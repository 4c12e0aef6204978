// Shows a library's picture, or plays its video from a time: the file itself if the browser can, and else a stream.
import { element, fill } from "../dom.js";
import { mediaUrl, nameOf } from "./hits.js";
import { canStream, playStream } from "./stream.js";

const SIDE = 1600;
const INTO = 0.1; // A stream's frames may come this many seconds late, and the shot before must not be what shows.
const UNREACHABLE = "The file cannot be shown. It may have changed, or be on a drive that is not connected.";

// `shown` resolves once there is something to see. `stop` ends all loading, and must be called.
export function showMedia(place, [whole, ...shots], start) {
  const stopping = new AbortController();
  const stillAt = (at) => mediaUrl(whole, "picture", { side: SIDE, at });
  const note = (text) => element("p", { className: "notice" }, text);
  const still = element("img", { alt: nameOf(whole), src: stillAt(start), onerror: () => still.isConnected && fill(place, note(UNREACHABLE)) });
  const shown = still.decode().catch(() => {});
  if (whole.kind === "image") {
    fill(place, still);
    return { shown, seek: () => {}, stop: () => {} };
  }

  let [wanted, isStreamed] = [start ? start + INTO : 0, false];
  const video = element("video", { controls: true, playsInline: true, preload: "metadata", poster: stillAt(start), ariaLabel: nameOf(whole), src: mediaUrl(whole, "video") });
  const { signal } = stopping;

  function giveUp(cause) {
    if (signal.aborted) return;
    stopping.abort();
    fill(place, still, note(`The video cannot be played: ${cause}.`));
  }

  function stream() {
    if (isStreamed || !canStream()) return giveUp("this browser does not decode it");
    isStreamed = true;
    playStream(video, whole, { from: wanted, duration: shots.at(-1)?.end, signal, onFailure: giveUp });
  }

  video.addEventListener("error", stream, { signal });
  video.addEventListener("loadedmetadata", () => video.videoWidth || isStreamed || stream(), { signal }); // It has only the sound.
  video.addEventListener("timeupdate", () => video.videoWidth && video.readyState && (wanted = video.currentTime));
  video.currentTime = wanted;
  fill(place, video);
  return {
    video,
    shown,
    seek(time) {
      video.currentTime = wanted = time && time + INTO;
      if (still.isConnected) still.src = stillAt(time);
    },
    stop() {
      stopping.abort();
      video.removeAttribute("src");
      video.load();
    },
  };
}
