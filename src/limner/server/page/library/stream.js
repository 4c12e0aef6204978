// Plays a video that the server encodes as it goes. Media Source Extensions put each stretch at its time in the film,
// so the browser's own controls can seek. A stretch is broken off once it is well ahead, and the server then rests.
import { query } from "../address.js";
import { call } from "../api.js";

const Source = window.MediaSource ?? window.ManagedMediaSource;
const TYPES = { mp4: 'video/mp4; codecs="avc1.42C01F, mp4a.40.2"', webm: 'video/webm; codecs="vp8, opus"' };
const FORMAT = Object.keys(TYPES).find((name) => Source?.isTypeSupported(TYPES[name]));
// All in seconds. A stretch starts a little early, so that no gap is left before it.
const [AHEAD_PLAYING, AHEAD_PAUSED, OVERLAP, WORTH_WAITING] = [40, 4, 0.3, 3];

export function canStream() {
  return Boolean(FORMAT);
}

export async function playStream(video, hit, { from, duration, signal, onFailure }) {
  const source = new Source();
  const once = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));
  video.disableRemotePlayback = true; // An iPhone asks for that.
  video.src = URL.createObjectURL(source);
  video.currentTime = from;
  await once(source, "sourceopen");
  URL.revokeObjectURL(video.src);
  if (signal.aborted) return;
  const buffer = source.addSourceBuffer(TYPES[FORMAT]);
  source.duration = duration ?? Infinity;
  let [running, filmEnd, writing] = [null, Infinity, Promise.resolve()];

  const ahead = () => (video.paused ? AHEAD_PAUSED : AHEAD_PLAYING);

  // Where the buffer that holds a time ends, if one does.
  function heldUntil(time) {
    const { buffered } = buffer;
    for (let index = 0; index < buffered.length; index++) if (buffered.start(index) <= time + 0.05 && time <= buffered.end(index)) return buffered.end(index);
    return null;
  }

  function supply() {
    const time = video.currentTime;
    const needed = heldUntil(time) ?? time;
    if (running && running.start <= needed && needed <= running.reached + WORTH_WAITING) return;
    if (needed >= filmEnd - OVERLAP && heldUntil(time) !== null) return finish();
    if (needed - time >= ahead() / 2) return;
    running?.stop.abort();
    const start = Math.max(0, Math.min(needed, (duration ?? Infinity) - 1) - OVERLAP);
    const stretch = (running = { start, reached: start + OVERLAP, stop: new AbortController() });
    writing = writing.then(() => fetchStretch(stretch)).catch((error) => {
      if (!stretch.stop.signal.aborted && !signal.aborted) onFailure(error.status ? error.message : "its stream broke off");
    });
  }

  function finish() {
    if (!running && source.readyState === "open" && !buffer.updating) source.endOfStream();
  }

  async function fetchStretch(stretch) {
    const request = { signal: AbortSignal.any([signal, stretch.stop.signal]) };
    const response = await call(`v1/library/files/${hit.id}/stream?${query({ at: stretch.start, format: FORMAT })}`, request);
    if (source.readyState === "open") buffer.abort(); // The last stretch may have been broken off within a frame.
    // Two stretches cut their frames at other times. Firefox waits for ever at a scrap of one left within the other.
    buffer.remove(stretch.reached, Infinity);
    await once(buffer, "updateend");
    buffer.timestampOffset = stretch.start;
    const reader = response.body.getReader();
    for (let piece; !(piece = await reader.read()).done; ) {
      buffer.appendBuffer(piece.value);
      await once(buffer, "updateend");
      stretch.reached = heldUntil(stretch.reached) ?? stretch.reached;
      if (stretch.reached > video.currentTime + ahead()) return end(stretch);
    }
    filmEnd = buffer.buffered.length ? buffer.buffered.end(buffer.buffered.length - 1) : 0;
    end(stretch);
    finish();
  }

  function end(stretch) {
    stretch.stop.abort();
    if (running === stretch) running = null;
  }

  for (const type of ["seeking", "timeupdate", "play", "waiting"]) video.addEventListener(type, supply, { signal });
  supply();
}
