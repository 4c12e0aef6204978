// The box in which a file's or a shot's caption is corrected. Typing makes a draft, and only Save or Accept writes.
import { ask } from "../api.js";
import { announce, button, element, failure, fill, fromTemplate, hasKeyboard, onceForADoubleClick, supportBadge } from "../dom.js";
import { saveCaption, undo } from "./changes.js";
import { dropDraft, readDraft, writeDraft } from "./drafts.js";
import { dateInWords, middleOf } from "./hits.js";
import { deliberate, release, settle } from "./intent.js";

const LONGEST = 10_000;
const SOURCES = { correction: "Checked by a person", file: "From the file's own description", model: "By the model" };
const REVISIONS = { correction: "Saved", undo: "Put back by Undo", file: "From the file" };

// Spaces and line breaks alone are no change.
function tidy(text) {
  return text.trim().replace(/\s+/g, " ");
}

export class Editor {
  #onAccepted;
  #base; // the version that the words in the box began from
  #draft = null; // the text of the stored draft
  #putAside = null;
  #hasTyped = false;
  #isSaving = false;

  // With `onAccepted`, Enter also accepts a caption that is untouched, and it is called after each save.
  // Each caption gets a new editor, so that the browser's own undo cannot bring another's words into the box.
  constructor(moment, label, onAccepted = null) {
    [this.moment, this.#onAccepted, this.element] = [moment, onAccepted, fromTemplate("editor")];
    const draft = readDraft(moment);
    [this.#box.value, this.#base, this.#draft] = [draft?.text ?? moment.caption, draft?.version ?? moment.version, draft?.text ?? null];
    this.#part("label").textContent = label;
    this.#box.addEventListener("input", () => this.#typed());
    this.#box.addEventListener("keydown", (event) => this.#key(event));
    this.#part("save").addEventListener("click", deliberate(() => this.#save()));
    this.#part("take-back").addEventListener("click", deliberate(() => this.#write(() => saveCaption(this.moment, ""))));
    this.#part("discard").addEventListener("click", onceForADoubleClick(() => this.#use(this.moment.caption)));
    this.#part("recover").addEventListener("click", onceForADoubleClick(() => this.#use(this.#putAside)));
    this.#part("history").addEventListener("toggle", () => this.#showHistory());
    if (!this.#isChanged) this.#keepDraft();
    this.#render();
  }

  get hasDraft() {
    return this.#isChanged && this.#box.value.trim() !== "";
  }

  // The library's caption has changed. Words that a person has typed stay in the box.
  update(moment) {
    const hadFocus = this.element.contains(document.activeElement);
    if (!this.#isChanged) this.#box.value = moment.caption;
    this.moment = moment;
    if (!this.#isChanged) this.#keepDraft();
    this.#render();
    this.#showHistory();
    if (hadFocus && !document.activeElement.checkVisibility()) this.focus();
  }

  focus() {
    (hasKeyboard() ? this.#box : this.element).focus({ preventScroll: true });
  }

  get #box() {
    return this.#part("caption");
  }

  get #isChanged() {
    return tidy(this.#box.value) !== tidy(this.moment.caption);
  }

  get #isInConflict() {
    return this.#isChanged && this.#base !== this.moment.version;
  }

  #part(name) {
    return this.element.querySelector(`.${name}`);
  }

  #typed() {
    this.#hasTyped = true;
    if (this.#isChanged) release();
    this.#keepDraft();
    this.#render();
  }

  #keepDraft() {
    if (this.hasDraft) {
      if (!writeDraft(this.moment, (this.#draft = this.#box.value), this.#base)) announce("The browser cannot keep this draft. Save it before you leave.");
    } else {
      dropDraft(this.moment, this.#draft);
      if (!this.#isChanged) this.#base = this.moment.version;
    }
  }

  // It puts words into the box, and the draft that was there aside.
  #use(text) {
    const aside = this.#isChanged ? this.#box.value : null;
    [this.#box.value, this.#putAside, this.#base, this.#hasTyped] = [text, aside, this.moment.version, false];
    this.#keepDraft();
    this.#render();
    this.focus();
    settle();
  }

  #key(event) {
    const withControl = event.ctrlKey || event.metaKey;
    if (withControl && event.key === "z" && !this.#hasTyped) {
      event.preventDefault();
      announce("There is no typing to undo here. The button Undo takes back a save.");
    }
    // Safari ends a composition with a key of the code 229.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    if (this.#isInConflict) announce("Not saved: the caption was changed elsewhere. Choose which one stays.");
    else if (withControl || this.#onAccepted || (this.#hasTyped && this.#isChanged)) deliberate(() => this.#save())(event);
    else if (!this.#part("save").hidden) announce(`Nothing was saved. Press ${this.#part("save").textContent}, or Ctrl+Enter.`);
  }

  async #save() {
    const caption = this.#isChanged ? this.#box.value.trim() : this.moment.caption;
    if (!caption) return announce(`Not saved: the box is empty.${this.#part("take-back").hidden ? "" : " Take back brings back the earlier caption."}`);
    if (caption.length > LONGEST) return announce(`Not saved: a caption may have ${LONGEST.toLocaleString("en")} characters.`);
    const isDone = !this.#isChanged && this.moment.caption_from !== "model";
    if (isDone ? !this.#isSaving : await this.#write(() => saveCaption(this.moment, caption))) this.#onAccepted?.();
  }

  async #write(change) {
    if (this.#isSaving) return null;
    this.#isSaving = this.#box.readOnly = true;
    const now = await change();
    this.#isSaving = this.#box.readOnly = false;
    if (now) {
      this.#hasTyped = false;
      this.update(now);
    }
    return now;
  }

  #render() {
    const [{ caption, caption_from: source, support }, isChanged, isInConflict] = [this.moment, this.#isChanged, this.#isInConflict];
    const state = isChanged ? "Draft, not saved" : support === undefined ? SOURCES[source] : supportBadge(support);
    fill(this.#part("state"), state).className = `state ${isChanged ? "is-draft" : `is-from-${source}`}`;
    this.#part("conflict").hidden = !isInConflict;
    this.#part("theirs").textContent = caption;
    this.#part("save").textContent = isInConflict ? "Replace it with my draft" : isChanged ? "Save" : "Accept";
    this.#part("save").hidden = !isChanged && source !== "model";
    this.#part("discard").hidden = !isChanged;
    this.#part("recover").hidden = !this.#putAside?.trim();
    this.#part("take-back").hidden = isChanged || source !== "correction";
  }

  async #showHistory() {
    const { moment } = this;
    if (!this.#part("history").open) return;
    const answer = await ask(`v1/library/files/${moment.id}/history`, { at: middleOf(moment) }).catch(failure("No history"));
    if (!answer || moment !== this.moment) return;
    const row = (caption, remark) =>
      element(
        "li",
        {},
        element("span", { dir: "auto" }, caption || "Taken back", element("small", {}, remark)),
        caption && caption !== moment.caption && Object.assign(button(onceForADoubleClick(() => this.#use(caption)), "Use"), { ariaLabel: `Use “${caption}”`, className: "quiet" }),
      );
    const rows = answer.revisions.map(({ caption, made, source }) => row(caption, [REVISIONS[source], made && dateInWords(made, 16)].filter(Boolean).join(" · ")));
    const back = Object.assign(button(deliberate(() => this.#write(() => undo(moment))), "Undo the last change"), { className: "changes" });
    const hadFocus = this.#part("revisions").contains(document.activeElement);
    fill(this.#part("revisions"), element("ol", {}, ...rows, row(moment.model_caption, SOURCES.model)), answer.can_undo && back);
    if (hadFocus) this.#part("history").firstElementChild.focus();
    if (answer.can_undo) settle();
  }
}
