// One file: its preview, its caption to correct, and what else the server says of it.
import { send } from "./api.js";
import { announce, button, element, percent } from "./dom.js";
import { showExplanation } from "./explanation.js";
import { showTimeline } from "./timeline.js";

const CAPTIONS = 3;

function rating({ support, confidence }) {
  return support === undefined ? `Confidence ${percent(confidence)}` : `${percent(support)} likely to be true`;
}

export class Card {
  #file;
  #model;
  #onChange;
  #url;
  #answer = null;
  #stop = new AbortController();

  constructor(file, model, onChange) {
    [this.#file, this.#model, this.#onChange] = [file, model, onChange];
    this.#url = URL.createObjectURL(file);
    this.state = "waiting";
    this.element = document.getElementById("card").content.firstElementChild.cloneNode(true);
    this.#part("name").textContent = file.name;
    this.#part("caption").ariaLabel = `Caption of ${file.name}`;
    this.#part("caption").oninput = () => this.#edited();
    const actions = { copy: this.#copy, explain: this.#explain, retry: this.caption, remove: this.#remove };
    for (const [name, action] of Object.entries(actions)) {
      const control = this.#part(name);
      control.onclick = action.bind(this);
      control.ariaLabel = `${control.textContent}: ${file.name}`;
    }
    this.#preview();
  }

  // A corrected caption is a person's, so the model's confidence and support no longer apply.
  get record() {
    const caption = this.#part("caption").value.trim();
    if (this.state !== "done" || !caption) return null;
    const { kind, model, form, alternatives = [] } = this.#answer;
    const offered = [this.#answer, ...alternatives].find((each) => each.caption === caption);
    const record = { path: this.#file.name, kind, caption, confidence: offered?.confidence ?? null, model, edited: !offered };
    return form ? { ...record, support: offered?.support ?? null, form } : record;
  }

  async caption() {
    this.#become("waiting");
    try {
      this.#answer = await this.#send("v1/captions", { count: CAPTIONS, segments: true });
    } catch (error) {
      this.#part("error").textContent = `No caption: ${error.message}.`;
      if (this.state !== "removed") this.#become("failed");
      return;
    }
    const { caption, alternatives = [], segments } = this.#answer;
    const offers = alternatives.length ? [this.#answer, ...alternatives] : [];
    this.#part("alternatives").replaceChildren(
      ...offers.map((each) => {
        const offer = button(() => this.#use(each.caption), each.caption, " ", element("small", {}, percent(each.support ?? each.confidence)));
        return Object.assign(offer, { value: each.caption });
      }),
    );
    this.#become("done");
    this.#use(caption, false);
    if (segments?.length) showTimeline(this.#part("timeline"), this.element.querySelector("video"), segments);
  }

  #part(name) {
    return this.element.querySelector(`.${name}`);
  }

  #send(route, parameters) {
    return send(route, this.#file, { ...parameters, model: this.#model }, this.#stop.signal);
  }

  // The server reads more formats than a browser does, so a file may go without a preview.
  #preview() {
    const isVideo = this.#file.type.startsWith("video/");
    const properties = isVideo ? { controls: true, playsInline: true, ariaLabel: this.#file.name } : { alt: "" };
    const media = element(isVideo ? "video" : "img", { ...properties, src: this.#url, onerror: () => media.remove() });
    this.#part("media").append(media);
  }

  #become(state) {
    this.state = state;
    const shownWhen = { progress: "waiting", error: "failed", retry: "failed", result: "done", copy: "done", explain: "done" };
    for (const [name, when] of Object.entries(shownWhen)) this.#part(name).hidden = state !== when;
    this.#onChange(this);
  }

  #use(caption, focus = true) {
    this.#part("caption").value = caption;
    this.#edited();
    if (focus) this.#part("caption").focus();
  }

  #edited() {
    const record = this.record;
    const known = record && !record.edited ? rating(record) : "Edited";
    this.#part("facts").textContent = record ? `${known} · ${record.model}` : "Empty, so left out of downloads";
    for (const offer of this.#part("alternatives").children) offer.hidden = offer.value === record?.caption;
    const image = this.element.querySelector(".media img");
    if (image) image.alt = record?.caption ?? "";
    this.#onChange();
  }

  async #copy() {
    try {
      await navigator.clipboard.writeText(this.#part("caption").value);
      announce("Copied.");
    } catch {
      this.#part("caption").select();
      announce("The browser does not allow copying from here. The caption is selected.");
    }
  }

  async #explain() {
    const place = this.#part("explanation");
    place.hidden = !place.hidden;
    this.#part("explain").ariaExpanded = String(!place.hidden);
    if (place.hidden || place.querySelector(".words, .progress")) return;
    place.replaceChildren(element("p", { className: "progress", role: "status" }, "Tracing the words…"));
    try {
      await showExplanation(place, await this.#send("v1/explanations", { count: CAPTIONS }));
    } catch (error) {
      place.replaceChildren(element("p", { className: "error", role: "alert" }, `No explanation: ${error.message}.`));
    }
  }

  #remove() {
    const neighbour = this.element.nextElementSibling ?? this.element.previousElementSibling;
    (neighbour?.querySelector(".remove") ?? document.getElementById("files")).focus();
    this.#stop.abort();
    this.element.remove();
    URL.revokeObjectURL(this.#url);
    this.#become("removed");
  }
}
