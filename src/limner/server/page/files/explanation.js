// For the chosen word: the regions of an image, or the frames and encoder steps of a video.
import { button, clock, element, percent } from "../dom.js";

const PLACES = [
  ["top left", "top", "top right"],
  ["left", "middle", "right"],
  ["bottom left", "bottom", "bottom right"],
];

// A video's frames are from the middles of equal stretches of its `seconds`.
export async function showExplanation(place, { words, pictures }, seconds) {
  const labels = pictures.map((_, index) => (seconds ? clock((seconds * (index + 0.5)) / pictures.length) : `${index + 1}`));
  const images = pictures.map((src, index) => element("img", { src, alt: `${seconds ? "Frame at" : "Frame"} ${labels[index]}` }));
  await Promise.all(images.map((image) => image.decode()));
  const view = element("div");
  const summary = element("p", { role: "status" });
  const buttons = words.map((word, index) => button(() => choose(index), word.word));

  function choose(chosen) {
    const word = words[chosen];
    buttons.forEach((each, index) => (each.ariaPressed = String(index === chosen)));
    view.replaceChildren(word.regions ? spotlight(images[0], word.regions) : frames(images, word, labels));
    summary.textContent = `“${word.word}” rests ${word.regions ? whereIn(word.regions) : whenIn(word, images)}.`;
  }

  place.replaceChildren(element("div", { className: "words", role: "group", ariaLabel: "Words" }, ...buttons), summary, view);
  choose(Math.max(0, words.findIndex((word) => word.word.length > 2)));
}

// A region with the share `most` is fully lit.
function spotlight(image, regions, most = Math.max(...regions.flat())) {
  const shares = regions.flat();
  const shade = new ImageData(regions[0].length, regions.length);
  shares.forEach((share, index) => (shade.data[4 * index + 3] = 215 * (1 - Math.sqrt(share / (most || 1)))));
  const small = element("canvas", { width: shade.width, height: shade.height });
  small.getContext("2d").putImageData(shade, 0, 0);

  const canvas = element("canvas", { width: image.naturalWidth, height: image.naturalHeight, ariaHidden: "true" });
  for (const layer of [image, small]) canvas.getContext("2d").drawImage(layer, 0, 0, canvas.width, canvas.height);
  return canvas;
}

function frames(images, { frames: shares, frame_regions: regions }, labels) {
  const most = regions && Math.max(...regions.flat(2));
  const figures = shares.map((value, index) => {
    const lit = regions && Object.assign(spotlight(images[index], regions[index], most), { role: "img", ariaHidden: null, ariaLabel: images[index].alt });
    const meter = element("meter", { value, max: Math.max(...shares), ariaHidden: "true" });
    return element("figure", {}, lit ?? images[index], meter, element("figcaption", {}, `${labels[index]} · ${percent(value)}`));
  });
  return element("div", { className: "frames" }, ...figures);
}

function whereIn(regions) {
  const totals = new Map();
  const third = (index, count) => Math.floor((3 * (index + 0.5)) / count);
  regions.forEach((row, y) =>
    row.forEach((share, x) => {
      const name = PLACES[third(y, regions.length)][third(x, row.length)];
      totals.set(name, (totals.get(name) ?? 0) + share);
    }),
  );
  const [name, share] = [...totals].reduce((best, each) => (each[1] > best[1] ? each : best));
  return share ? `most on the ${name} of the picture (${percent(share)})` : "on no region more than another";
}

function whenIn({ frames, steps }, images) {
  const most = Math.max(...frames);
  const passes = `The model compares the frames with each other in ${steps.length} passes, and this word draws on them by ${steps.map(percent).join(", ")}`;
  return `most on the ${images[frames.indexOf(most)].alt.toLowerCase()} (${percent(most)})${steps.length > 1 ? `. ${passes}` : ""}`;
}
