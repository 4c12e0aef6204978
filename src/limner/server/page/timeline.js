// A video's segments: a bar, a list to jump by and to correct, and subtitles.
import { button, clock, element } from "./dom.js";
import { asCueText, downloadSrt, downloadVtt } from "./downloads.js";

// A browser shows both cues at the instant where one ends and the next starts, so that instant is avoided.
const GAP = 0.002;

// A correction changes the segment's `caption`, and then `onEdit` is called with the segment.
export function showTimeline(place, { video, segments, name, onEdit, onSeek = () => {} }) {
  const cues = segments.map((each) => new VTTCue(each.start, each.end - GAP, asCueText(each.caption)));
  const spans = segments.map((each, index) => element("span", { onclick: () => seek(index) }));
  spans.forEach((span, index) => (span.style.flexGrow = 1000 * (segments[index].end - segments[index].start)));
  const buttons = segments.map((each, index) => button(() => seek(index), `${clock(each.start)}–${clock(each.end)}`));
  const rows = segments.map((segment, index) => {
    const box = element("textarea", { value: segment.caption, rows: 1, dir: "auto", ariaLabel: `Segment at ${clock(segment.start)} of ${name}` });
    box.oninput = () => {
      segment.caption = box.value;
      cues[index].text = asCueText(box.value);
      onEdit(segment);
    };
    return element("li", {}, buttons[index], box);
  });
  const downloads = Object.entries({ VTT: downloadVtt, SRT: downloadSrt }).map(([kind, download]) =>
    Object.assign(button(() => download(segments, name), `Download ${kind}`), { ariaLabel: `Download ${kind}: ${name}` }),
  );
  place.replaceChildren(
    element("div", { className: "bar", ariaHidden: "true" }, ...spans),
    element("ol", { ariaLabel: "Segments" }, ...rows),
    element("div", { className: "actions" }, ...downloads),
  );
  place.hidden = false;

  function mark(time) {
    const current = Math.max(0, segments.findLastIndex((segment) => segment.start <= time + GAP));
    spans.forEach((span, index) => span.classList.toggle("current", index === current));
    buttons.forEach((each, index) => (each.ariaCurrent = String(index === current)));
  }

  function seek(index) {
    if (video) video.currentTime = segments[index].start + GAP;
    mark(segments[index].start);
    onSeek(segments[index]);
  }

  mark(0);
  if (video) {
    const track = video.addTextTrack("subtitles", "Limner");
    for (const cue of cues) track.addCue(cue);
    track.mode = "showing";
    video.ontimeupdate = () => mark(video.currentTime);
  }
  return seek;
}
