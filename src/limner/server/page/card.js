// One dropped file: its preview, its caption to correct, and what else the server says of it.
import { upload } from "./api.js";
import { announce, button, element, fromTemplate, percent, showKeywords, supportInWords } from "./dom.js";
import { save } from "./downloads.js";
import { showExplanation } from "./explanation.js";
import { saveCard } from "./storage.js";
import { showTimeline } from "./timeline.js";

const SHOWN_WHEN = { progress: "waiting", error: "failed", retry: "failed", result: "done", copy: "done", explain: "done" };

export class Card {
  #file;
  #onChange;
  #stop = new AbortController();
  #explained = null;

  // `data` is all that is stored: id, path, isRenamed, parameters, answer, error, caption, earlier, segments, isRemoved.
  constructor(data, file, onChange) {
    [this.data, this.#file, this.#onChange] = [data, file, onChange];
    this.element = fromTemplate("card");
    this.#part("name").textContent = data.path;
    this.#part("renamed").hidden = !data.isRenamed;
    this.#part("caption").ariaLabel = `Caption of ${data.path}`;
    this.#part("caption").oninput = (event) => this.#write(event.target.value);
    const actions = {
      copy: () => this.#copy(),
      explain: () => this.#explain(),
      retry: () => this.caption(),
      undo: () => this.#use(data.earlier.pop()),
      keep: () => save(data.path.split("/").pop(), file.type, [file]),
      remove: () => this.setRemoved(true, true),
      restore: () => this.setRemoved(false, true),
    };
    for (const [name, action] of Object.entries(actions)) this.#part(name).onclick = onceForADoubleClick(action);
    for (const name in actions) this.#part(name).ariaLabel = `${this.#part(name).textContent}: ${data.path}`;
    this.#part("removed-name").textContent = data.path;
    this.#preview();
    if (data.answer) this.#showAnswer();
    this.#render();
  }

  get state() {
    const { isRemoved, answer, error } = this.data;
    return isRemoved ? "removed" : answer ? "done" : error ? "failed" : "waiting";
  }

  // A caption that a person wrote has no confidence or support. One that a person picked keeps its own.
  get records() {
    if (this.state !== "done") return [];
    const { path, answer, caption, segments } = this.data;
    const { kind, model, form, keywords, text } = answer;
    const record = (words, offers) => {
      const offered = offers.find((each) => each.caption === words.trim());
      const rated = form ? { support: offered?.support ?? null, form } : {};
      return { path, kind, caption: words.trim(), confidence: offered?.confidence ?? null, model, edited: offered !== offers[0], ...rated };
    };
    const whole = { ...record(caption, [answer, ...(answer.alternatives ?? [])]), ...(keywords && { keywords }), ...(text && { text }) };
    const parts = segments.map(({ start, end, caption }, index) => ({ ...record(caption, [answer.segments[index]]), start, end }));
    return [whole, ...(parts.length > 1 || parts[0]?.edited ? parts : [])].filter((each) => each.caption);
  }

  async caption() {
    this.#change({ error: null });
    try {
      const answer = await (await this.#send("v1/captions", this.data.parameters)).json();
      Object.assign(this.data, { answer, caption: answer.caption, segments: structuredClone(answer.segments ?? []) });
      this.#showAnswer();
      this.#change({});
    } catch (error) {
      if (error.name !== "AbortError") this.#change({ error: error.message });
    }
  }

  setRemoved(isRemoved, takesFocus = false) {
    this.#change({ isRemoved });
    if (takesFocus) this.#part(isRemoved ? "restore" : "remove").focus();
    if (isRemoved) {
      this.element.querySelector("video")?.pause();
      this.#stop.abort();
      this.#stop = new AbortController();
    } else if (this.state === "waiting") {
      this.caption();
    }
  }

  #part(name) {
    return this.element.querySelector(`.${name}`);
  }

  #send(route, fields) {
    return upload(route, this.#file, fields, this.#stop.signal);
  }

  #change(changes) {
    const before = this.state;
    Object.assign(this.data, changes);
    saveCard(this.data).catch(() => announce("The browser cannot keep this page's captions. Download them before you leave."));
    this.#render();
    this.#onChange(this.state !== before || !("caption" in changes));
  }

  #render() {
    const { answer, caption, earlier, error } = this.data;
    for (const [name, when] of Object.entries(SHOWN_WHEN)) this.#part(name).hidden = this.state !== when;
    this.element.classList.toggle("is-removed", this.state === "removed");
    this.#part("error").textContent = error ? `No caption: ${error}.` : "";
    this.#part("undo").hidden = !earlier.length;
    if (this.state !== "done") return;
    const offered = [answer, ...(answer.alternatives ?? [])].find((each) => each.caption === caption.trim());
    const rating = !offered ? "Edited" : "support" in offered ? supportInWords(offered.support) : `Confidence ${percent(offered.confidence)}`;
    this.#part("facts").textContent = caption.trim() ? `${rating} · ${answer.model}` : "Empty, so left out of downloads";
    for (const offer of this.#part("alternatives").children) offer.hidden = offer.value === caption.trim();
    this.element.querySelector(".media img")?.setAttribute("alt", caption);
    if (this.#explained !== caption) this.#showExplanation(false);
  }

  #showAnswer() {
    const { answer, caption, segments, path } = this.data;
    const offers = (answer.alternatives ? [answer, ...answer.alternatives] : []).map((each) => {
      const pick = onceForADoubleClick(() => {
        this.data.earlier.push(this.data.caption);
        this.#use(each.caption);
      });
      return Object.assign(button(pick, each.caption, " ", element("small", {}, percent(each.support ?? each.confidence))), { value: each.caption });
    });
    this.#part("alternatives").replaceChildren(...offers);
    this.#part("caption").value = caption;
    showKeywords(this.#part("keywords"), answer.keywords);
    this.#part("read").hidden = !answer.text;
    this.#part("read").lastElementChild.textContent = answer.text ?? "";
    const video = this.element.querySelector("video");
    if (segments.length) showTimeline(this.#part("timeline"), { video, segments, name: path, onEdit: () => this.#write(this.data.caption) });
  }

  // The server reads more formats than a browser does, and draws those.
  #preview() {
    if (!this.#file) return;
    const isVideo = this.#file.type.startsWith("video/");
    const properties = isVideo ? { controls: true, playsInline: true, preload: "metadata", ariaLabel: this.data.path } : { alt: "", loading: "lazy" };
    const media = element(isVideo ? "video" : "img", { ...properties, src: URL.createObjectURL(this.#file) });
    media.onerror = async () => {
      media.remove();
      const still = await this.#send("v1/previews", {}).then((answer) => answer.blob(), () => null);
      if (still) this.#part("media").replaceChildren(element("img", { src: URL.createObjectURL(still), alt: this.data.caption }));
    };
    media.onloadedmetadata = () => media.videoWidth || media.onerror(); // The browser plays only its sound.
    this.#part("media").append(media);
  }

  #write(caption) {
    this.#change({ caption });
  }

  #use(caption) {
    this.#part("caption").value = caption;
    this.#write(caption);
    this.#part("caption").focus();
  }

  async #copy() {
    try {
      await navigator.clipboard.writeText(this.data.caption);
      announce("Copied.");
    } catch {
      this.#part("caption").select();
      announce("The browser does not allow copying from here. The caption is selected.");
    }
  }

  #showExplanation(isShown) {
    this.#part("explanation").hidden = !isShown;
    this.#part("explain").ariaExpanded = String(isShown);
  }

  async #explain() {
    const [place, { caption, segments, parameters }] = [this.#part("explanation"), this.data];
    this.#showExplanation(place.hidden);
    if (place.hidden || (this.#explained === caption && !place.querySelector(".error"))) return;
    this.#explained = caption;
    const own = element("div", {}, element("p", { className: "progress", role: "status" }, "Tracing the words…"));
    place.replaceChildren(own);
    try {
      const answer = await this.#send("v1/explanations", { model: parameters.model, text: caption });
      await showExplanation(own, await answer.json(), segments.at(-1)?.end);
    } catch (error) {
      own.replaceChildren(element("p", { className: "error", role: "alert" }, `No explanation: ${error.message}.`));
    }
  }
}

// After the first click, another button may lie under the pointer.
function onceForADoubleClick(action) {
  return (event) => event.detail > 1 || action();
}
