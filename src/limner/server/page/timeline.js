// What a video's segments have in both views: a bar to jump by, subtitles on the video, and their downloads.
import { button, element } from "./dom.js";
import { asCueText, downloadSrt, downloadVtt } from "./downloads.js";

// A browser shows both cues at the instant where one ends and the next starts, so that instant is avoided.
export const GAP = 0.002;

export function indexAt(segments, time) {
  return Math.max(0, segments.findLastIndex((segment) => segment.start <= time + GAP));
}

export function segmentBar(segments, onChoose) {
  const parts = segments.map((each, index) => element("span", { onclick: () => onChoose(index) }));
  parts.forEach((part, index) => (part.style.flexGrow = 1000 * (segments[index].end - segments[index].start)));
  const mark = (current) => parts.forEach((part, index) => part.classList.toggle("current", index === current));
  return { bar: element("div", { className: "bar", ariaHidden: "true", hidden: parts.length < 2 }, ...parts), mark };
}

export function showSubtitles(video, segments) {
  const track = video.textTracks[0] ?? Object.assign(video.addTextTrack("subtitles", "Limner"), { mode: "showing" });
  for (const cue of [...(track.cues ?? [])]) track.removeCue(cue);
  for (const each of segments) track.addCue(new VTTCue(each.start, each.end - GAP, asCueText(each.caption)));
}

// `latest` gives the segments and the file's name at the time of the click.
export function subtitleDownloads(latest) {
  const buttons = Object.entries({ VTT: downloadVtt, SRT: downloadSrt }).map(([kind, download]) =>
    Object.assign(button(() => download(...latest()), `Download ${kind}`), { ariaLabel: `Download ${kind}: ${latest()[1]}`, className: "quiet" }),
  );
  return element("div", { className: "actions" }, ...buttons);
}
