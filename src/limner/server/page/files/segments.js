// A dropped video's segments, as a list to jump by and to correct.
import { button, clock, element, fill, span } from "../dom.js";
import { GAP, indexAt, segmentBar, showSubtitles, subtitleDownloads } from "../timeline.js";

// `latest` gives the segments as they are now, and the file's name. The result shows them again.
export function showSegments(place, { video, latest, onEdit }) {
  const [segments, name] = latest();
  const { bar, mark: markBar } = segmentBar(segments, seek);
  const jumps = segments.map((each, index) => button(() => seek(index), span(each)));
  const boxes = segments.map((each, index) => {
    const oninput = ({ target }) => onEdit(index, target.value);
    return element("textarea", { rows: 1, dir: "auto", ariaLabel: `Segment at ${clock(each.start)} of ${name}`, oninput });
  });
  const rows = segments.map((_, index) => element("li", {}, jumps[index], boxes[index]));
  fill(place, bar, element("ol", { ariaLabel: "Segments" }, ...rows), subtitleDownloads(latest));

  function mark(current) {
    markBar(current);
    jumps.forEach((each, index) => (each.ariaCurrent = String(index === current)));
  }

  function seek(index) {
    if (video) video.currentTime = segments[index].start + GAP;
    mark(index);
  }

  mark(0);
  if (video) video.ontimeupdate = () => mark(indexAt(segments, video.currentTime));
  return () => {
    const [now] = latest();
    now.forEach(({ caption }, index) => boxes[index].value === caption || (boxes[index].value = caption));
    if (video && now.length > 1) showSubtitles(video, now);
  };
}
