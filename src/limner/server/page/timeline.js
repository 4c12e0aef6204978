// A video's segments: a bar, a list to jump by, and subtitles.
import { button, element } from "./dom.js";

export function showTimeline(place, video, segments) {
  const seek = (segment) => () => {
    if (video) video.currentTime = segment.start;
  };
  const spans = segments.map((segment) => element("span", { title: segment.caption, onclick: seek(segment) }));
  spans.forEach((span, index) => (span.style.flexGrow = 1000 * (segments[index].end - segments[index].start)));
  const buttons = segments.map((each) => button(seek(each), `${clock(each.start)}–${clock(each.end)} ${each.caption}`));
  place.replaceChildren(
    element("div", { className: "bar", ariaHidden: "true" }, ...spans),
    element("ol", { ariaLabel: "Segments" }, ...buttons.map((each) => element("li", {}, each))),
  );
  place.hidden = false;
  if (!video) return;

  const track = video.addTextTrack("subtitles", "Limner");
  for (const { start, end, caption } of segments) {
    // A cue's text is markup.
    track.addCue(new VTTCue(start, end, caption.replaceAll("&", "&amp;").replaceAll("<", "&lt;")));
  }
  track.mode = "showing";
  video.ontimeupdate = () => {
    const current = Math.max(0, segments.findLastIndex((segment) => segment.start <= video.currentTime + 0.001));
    spans.forEach((span, index) => span.classList.toggle("current", index === current));
    buttons.forEach((each, index) => (each.ariaCurrent = String(index === current)));
  };
  video.ontimeupdate();
}

function clock(seconds) {
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}
