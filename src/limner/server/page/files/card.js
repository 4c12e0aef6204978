// One dropped file: its preview, its caption to correct, and what else the server says of it.
import { asJson, upload } from "../api.js";
import { announce, button, element, fill, fromTemplate, onceForADoubleClick, percent, supportBadge } from "../dom.js";
import { save } from "../downloads.js";
import { showExplanation } from "./explanation.js";
import { showSegments } from "./segments.js";
import { keepFile, readEdits, updateCard, writeEdits } from "./storage.js";

const SHOWN_WHEN = { progress: "waiting", error: "failed", retry: "failed", result: "done", copy: "done", explain: "done" };
const NAMED_BUTTONS = ["copy", "explain", "retry", "undo", "keep", "remove", "restore"];

export class Card {
  #onChange;
  #stop = new AbortController();
  #isAsking = false;
  #isTyping = false;
  #leavesRow = false; // A card that is removed by its own button leaves a row to bring it back by.
  #explained = null;
  #refreshSegments = () => {};

  // `data` has id, path, parameters, answer and error. `onChange` is told whether the card's state has changed.
  constructor(data, file, onChange) {
    [this.data, this.file, this.#onChange, this.edits, this.path] = [data, file, onChange, readEdits(data), data.path];
    this.element = fromTemplate("card");
    this.#part("caption").addEventListener("input", ({ target }) => this.#type(target.value));
    this.#part("caption").addEventListener("blur", () => (this.#isTyping = false));
    const actions = {
      copy: () => this.#copy(),
      explain: () => this.#explain(),
      retry: () => this.caption(),
      undo: () => this.#replaceCaption(({ earlier }) => (earlier.length ? earlier.pop() : this.text)),
      keep: () => this.#saveUnderNewName(),
      remove: () => this.setRemoved(Date.now(), true),
      restore: () => this.setRemoved(0, true),
    };
    for (const [name, action] of Object.entries(actions)) this.#part(name).addEventListener("click", onceForADoubleClick(action));
    this.#preview();
    this.#showAnswer();
    this.setPath(data.path);
  }

  get state() {
    const { answer, error, isAskedAgain } = this.data;
    return this.edits.removedAt ? "removed" : answer && !isAskedAgain ? "done" : error ? "failed" : "waiting";
  }

  get text() {
    return this.edits.caption ?? this.data.answer?.caption ?? "";
  }

  get segments() {
    return (this.data.answer?.segments ?? []).map((each, index) => ({ ...each, caption: this.edits.segments[index] ?? each.caption }));
  }

  // A caption that a person wrote has no confidence or support. One that a person picked keeps its own.
  get records() {
    const { answer } = this.data;
    if (!answer || this.state === "removed") return [];
    const { kind, model, form, keywords, text } = answer;
    const record = (words, offers) => {
      const offered = offers.find((each) => each.caption === words.trim());
      const rated = form ? { support: offered?.support ?? null, form } : {};
      return { path: this.path, kind, caption: words.trim(), confidence: offered?.confidence ?? null, model, edited: offered !== offers[0], ...rated };
    };
    const whole = { ...record(this.text, this.#offers), ...(keywords && { keywords }), ...(text && { text }) };
    const parts = this.segments.map(({ start, end, caption }, index) => ({ ...record(caption, [answer.segments[index]]), start, end }));
    return [whole, ...(parts.length > 1 || parts[0]?.edited ? parts : [])].filter((each) => each.caption);
  }

  get #offers() {
    const { answer } = this.data;
    return answer ? [answer, ...(answer.alternatives ?? [])] : [];
  }

  async caption() {
    if (this.#isAsking) return;
    const { parameters } = this.data;
    let changes = null;
    this.#isAsking = true;
    this.take({ ...this.data, error: null });
    try {
      const answer = await asJson(await this.#send("v1/captions", parameters));
      // Another model may divide a video elsewhere, and corrected segments must keep their times.
      if (Object.keys(readEdits(this.data).segments).length) answer.segments = this.data.answer.segments;
      changes = { answer, isAskedAgain: false };
    } catch (error) {
      if (error.name !== "AbortError") changes = { error: error.message };
    }
    this.#isAsking = false;
    if (changes && parameters === this.data.parameters) this.#store(changes);
    if (this.state === "waiting") this.caption(); // It was brought back, or its options changed, meanwhile.
  }

  // The same file was added again, perhaps with other options or from a folder higher up. A person's words stay.
  addAgain(path, file, parameters) {
    const differs = JSON.stringify(parameters) !== JSON.stringify(this.data.parameters);
    keepFile(this.data, (this.file = file));
    if (!this.#part("media").children.length) this.#preview();
    this.#store({ error: null, ...(path.length > this.data.path.length && { path }), ...(differs && { parameters, isAskedAgain: true }) });
    this.setRemoved(0);
  }

  // It shows the card's data as they now are, here or in another tab.
  take(data) {
    const isNewAnswer = JSON.stringify(data.answer) !== JSON.stringify(this.data.answer);
    this.data = data;
    if (isNewAnswer) this.#showAnswer();
    this.refresh(true);
  }

  refresh(isNews = false) {
    const before = this.state;
    this.edits = readEdits(this.data);
    this.#render();
    this.#onChange(isNews || this.state !== before);
  }

  // `path` is what downloads call it.
  setPath(path) {
    this.path = path;
    for (const name of ["name", "removed-name"]) this.#part(name).textContent = path;
    this.#part("renamed").hidden = path === this.data.path;
    this.#part("caption").ariaLabel = `Caption of ${path}`;
    for (const name of NAMED_BUTTONS) this.#part(name).ariaLabel = `${this.#part(name).textContent}: ${path}`;
    this.#render();
  }

  setRemoved(removedAt, isByOwnButton = false) {
    this.#leavesRow = isByOwnButton;
    this.#edit((edits) => (edits.removedAt = removedAt));
    if (isByOwnButton) this.#part(removedAt ? "restore" : "remove").focus();
    if (removedAt) {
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
    return upload(route, this.file, fields, this.#stop.signal);
  }

  #store(changes) {
    updateCard(this.data, changes);
    this.take({ ...this.data, ...changes });
  }

  // A change starts from what is stored, which another tab may have written.
  #edit(change) {
    const before = this.state;
    change((this.edits = readEdits(this.data)));
    if (this.edits.caption === this.data.answer?.caption) delete this.edits.caption;
    writeEdits(this.data, this.edits);
    this.refresh(this.state !== before);
  }

  // A stretch of typing is one step for Undo.
  #type(text) {
    this.#edit((edits) => {
      if (!this.#isTyping) edits.earlier.push(this.text);
      edits.caption = text;
    });
    this.#isTyping = true;
  }

  // Typed words that give way to a pick or to Undo stay on offer, so that nothing typed is lost.
  #replaceCaption(choose) {
    this.#edit((edits) => {
      const words = this.text.trim();
      if (words && !edits.own.includes(words) && !this.#offers.some((each) => each.caption === words)) edits.own.push(words);
      edits.caption = choose(edits);
    });
    this.#isTyping = false;
    this.#part("caption").focus();
  }

  #pick(caption) {
    this.#replaceCaption(({ earlier }) => {
      earlier.push(this.text);
      return caption;
    });
  }

  // Once a file has this name, the name must not pass to another.
  #saveUnderNewName() {
    save(this.path.split("/").pop(), this.file?.type, [this.file]);
    this.#edit((edits) => (edits.savedAs = this.path));
  }

  #render() {
    const [{ answer, error }, { state, text }] = [this.data, this];
    for (const [name, when] of Object.entries(SHOWN_WHEN)) this.#part(name).hidden = state !== when;
    this.#part("result").hidden = !answer;
    this.element.classList.toggle("is-removed", state === "removed");
    this.element.hidden = state === "removed" && !this.#leavesRow;
    this.#part("error").textContent = error ? `No caption: ${error}.` : "";
    this.#part("undo").hidden = !this.edits.earlier.length;
    this.#part("keep").hidden = !this.file;
    if (!answer) return;
    if (this.#part("caption").value !== text) this.#part("caption").value = text;
    const offered = this.#offers.find((each) => each.caption === text.trim());
    const rating = !offered ? "Your words" : "support" in offered ? supportBadge(offered.support) : `Confidence ${percent(offered.confidence)}`;
    fill(this.#part("facts"), ...(text.trim() ? [rating, offered && ` · ${answer.model}`] : ["Empty, so left out of downloads"]));
    this.#renderAlternatives();
    this.#refreshSegments();
    this.element.querySelector(".media img")?.setAttribute("alt", text);
    if (this.#explained !== text) this.#showExplanation(false);
  }

  #renderAlternatives() {
    const rated = this.#offers.map((each) => [each.caption, percent(each.support ?? each.confidence)]);
    const others = [...this.edits.own.map((each) => [each, "your words"]), ...rated].filter(([caption]) => caption !== this.text.trim());
    const place = this.#part("alternatives");
    if (String(others.map(([caption]) => caption)) === String([...place.children].map((each) => each.value))) return;
    const offer = ([caption, remark]) => button(onceForADoubleClick(() => this.#pick(caption)), caption, " ", element("small", {}, remark));
    fill(place, ...others.map((each) => Object.assign(offer(each), { value: each[0], dir: "auto" })));
  }

  #showAnswer() {
    const { keywords = [], text = "", segments = [] } = this.data.answer ?? {};
    fill(this.#part("keywords"), ...keywords.map((each) => element("li", { dir: "auto" }, each))).hidden = !keywords.length;
    this.#part("read").hidden = !text;
    this.#part("read").lastElementChild.textContent = text;
    this.#part("timeline").hidden = !segments.length;
    this.#refreshSegments = () => {};
    if (!segments.length) return;
    // The one segment of a short clip would only repeat its caption, so that caption is its subtitle.
    const isOneShot = segments.length === 1 && (this.edits.segments[0] ?? segments[0].caption) === segments[0].caption;
    this.#part("timeline").classList.toggle("is-one-shot", isOneShot);
    this.#refreshSegments = showSegments(this.#part("timeline"), {
      video: this.element.querySelector("video"),
      latest: () => [isOneShot ? [{ ...segments[0], caption: this.text }] : this.segments, this.path],
      onEdit: (index, caption) => this.#edit((edits) => (edits.segments[index] = caption)),
    });
  }

  // The server reads more formats than a browser does, and draws those.
  #preview() {
    if (!this.file) return;
    const isVideo = this.file.type.startsWith("video/");
    const properties = isVideo ? { controls: true, playsInline: true, preload: "metadata", ariaLabel: this.data.path } : { alt: "", loading: "lazy" };
    const onerror = async () => {
      media.remove();
      const still = await upload("v1/previews", this.file, {}).then((answer) => answer.blob(), () => null);
      if (still) fill(this.#part("media"), element("img", { src: URL.createObjectURL(still), alt: this.text }));
    };
    const onloadedmetadata = () => media.videoWidth || onerror(); // The browser plays only its sound.
    const media = element(isVideo ? "video" : "img", { ...properties, onerror, onloadedmetadata, src: URL.createObjectURL(this.file) });
    fill(this.#part("media"), media);
  }

  async #copy() {
    try {
      await navigator.clipboard.writeText(this.text);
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
    const [place, { text }] = [this.#part("explanation"), this];
    this.#showExplanation(place.hidden);
    if (place.hidden || (this.#explained === text && !place.querySelector(".error"))) return;
    this.#explained = text;
    const own = element("div", {}, element("p", { className: "progress", role: "status" }, "Tracing the words…"));
    fill(place, own);
    try {
      const answer = await asJson(await this.#send("v1/explanations", { model: this.data.parameters.model, text }));
      await showExplanation(own, answer, this.segments.at(-1)?.end);
    } catch (error) {
      const cause = error.name === "Error" ? error.message : "it was interrupted";
      fill(own, element("p", { className: "error", role: "alert" }, `No explanation: ${cause}.`));
    }
  }
}
