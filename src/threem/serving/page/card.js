"use strict";

const CHOICES = 4;
const AVOIDED_CHARS = 200_000; // of the page's latest captions. A form's field holds 1 MB
const HOPELESS = [413, 422]; // the same request would fail again

/**
 * One photo on the page. Its record is {id, name, file, captions}. `captions` maps a model and a style to
 * {model, version, style, text, finished, at, scene, strength, note, maxChars, attention, edit, picked}.
 * Nothing but the user ever replaces an edit.
 */
class Card {
  constructor(photo) {
    store.applyCorrections(photo);
    Object.assign(this, { photo, error: null, failed: null, busy: new Set(), cells: new Map(), passedOver: [] });
    this.image = el("img", { loading: "lazy", decoding: "async", alt: "", onerror: () => this.fetchPreview() });
    this.image.src = URL.createObjectURL(photo.file);
    this.view = new AttentionView(this.image);
    this.list = el("div", { className: "captions" });
    this.problem = el("span");
    this.retry = el("button", { onclick: () => (this.element.focus(), this.tryAgain()) }, "Try again");
    this.message = el("p", { className: "error", role: "alert" }, this.problem, " ", this.retry);
    this.note = localStorage.getItem(`note ${photo.id}`) ?? "";
    this.noteBox = el("input", { value: this.note, maxLength: 200, placeholder: "A name, a place, an occasion" });
    this.noteBox.ariaLabel = `Note for ${photo.name}`;
    this.noteBox.oninput = () => store.set(`note ${photo.id}`, this.noteBox.value.trim());
    this.noteBox.onchange = () => this.useNote();
    this.noteField = el("label", { className: "note" }, "Note", this.noteBox);
    const remove = el("button", { ariaLabel: `Remove ${photo.name}`, onclick: () => app.remove(this) }, "Remove");
    const figure = el("figure", {}, this.view.frame, el("figcaption", {}, el("span", {}, photo.name), remove));
    const columns = [el("div", {}, figure, this.noteField), el("div", {}, this.list, this.message, this.view.dense)];
    this.element = el("article", { className: "photo", tabIndex: -1, ariaLabel: photo.name }, ...columns);
    this.render();
  }

  key(style, model = settings.model) {
    return JSON.stringify([model, style]);
  }

  /** What a caption must have been written with, to be up to date. */
  get asked() {
    const { strength, maxChars, about } = settings;
    return { strength, maxChars, version: about.version, note: about.takes_notes && this.note ? this.note : null };
  }

  /** The chosen styles whose caption is neither up to date nor the user's own. */
  lacking() {
    const asked = Object.entries(this.asked);
    return settings.chosen.filter((style) => {
      const caption = this.photo.captions[this.key(style)];
      return !caption || (caption.edit === undefined && asked.some(([name, value]) => (caption[name] ?? null) !== value));
    });
  }

  /** `kind` is "best", "another" or "choices". */
  async ask(styles, kind = "best") {
    const { model } = settings;
    const { asked } = this;
    const keys = styles.map((style) => this.key(style));
    keys.forEach((key) => this.busy.add(key));
    this.render();
    try {
      const onBusy = () => app.say("The server is busy. Waiting for a turn…");
      for (let wanted = styles; wanted.length; ) {
        const known = new Set(app.captions());
        const { captions } = await api("captions", { body: this.form(wanted, kind), onBusy });
        // Another photo may have got the same line while this answer was on its way. That style is asked for again.
        const meanwhile = kind === "choices" || model !== settings.model ? [] : app.captions().filter((one) => !known.has(one));
        const clashes = captions.filter((one) => one.scene && meanwhile.some(({ text }) => text.includes(lineOf(one.caption, asked.note))));
        if (kind === "choices") this.cells.get(keys[0])?.offer(captions.filter((one) => one.finished).map((one) => one.caption));
        else this.take(captions.filter((one) => !clashes.includes(one)), model, asked);
        wanted = clashes.map((one) => one.style);
      }
    } catch (error) {
      this.failed = kind === "best" ? null : { styles, kind, model };
      this.error = await this.explained(error);
    }
    keys.forEach((key) => this.busy.delete(key));
    this.render();
    if (this.error?.offline) app.complain(this.error);
  }

  /** The page's captions, the oldest first. A caption that is only out of date may come back, so it is left out. */
  avoided(styles, kind) {
    const own = styles.map((style) => this.photo.captions[this.key(style)]);
    const others = app.captions().filter((caption) => !own.includes(caption)).sort((a, b) => (a.at ?? 0) - (b.at ?? 0));
    const seen = kind === "best" ? [] : [...this.passedOver, ...own.map((caption) => caption?.text ?? "")];
    return [...others.map((caption) => caption.edit ?? caption.text), ...seen].join("\n").slice(-AVOIDED_CHARS);
  }

  form(styles, kind) {
    const { strength, maxChars, note } = this.asked;
    const fields = { model: settings.model, strength, note, max_chars: maxChars, explain: settings.about.has_attention };
    if (kind !== "best") Object.assign(fields, { sample: true, seed: Math.floor(Math.random() * 2 ** 32) });
    if (kind === "choices") Object.assign(fields, { n: CHOICES, explain: false });
    const form = new FormData();
    form.append("image", this.photo.file, "photo");
    form.append("avoid", this.avoided(styles, kind));
    for (const style of styles) form.append(settings.about.styles.includes(style) ? "style" : "voice", style);
    for (const [name, value] of Object.entries(fields)) if (value !== null) form.append(name, value);
    return form;
  }

  take(captions, model, asked) {
    for (const { style, caption, finished, scene, attention } of captions) {
      const key = this.key(style, model);
      if (this.photo.captions[key]?.edit !== undefined) continue;
      if (this.photo.captions[key]) this.passedOver.push(this.photo.captions[key].text);
      this.photo.captions[key] = { model, style, text: caption, finished, scene, attention, at: Date.now(), ...asked };
      this.cells.get(key)?.choices.replaceChildren();
      this.cells.get(key)?.refresh();
    }
    app.save(this);
  }

  /** A browser reports a file that it cannot read, and an upload that is cut off, as if the server were down. */
  async explained(error) {
    if (!error.offline) return error;
    const readable = await this.photo.file.slice(0, 1).arrayBuffer().then(() => true, () => false);
    if (!readable) return Object.assign(new Error("This browser has lost the file. Add the photo again."), { status: 422 });
    return (await serverAnswers()) ? new Error("The upload broke off. The photo may be too large.") : error;
  }

  tryAgain() {
    const { failed } = this;
    this.error = this.failed = null;
    if (failed?.model === settings.model) this.ask(failed.styles, failed.kind);
    this.render();
    app.askForMore();
  }

  useNote() {
    this.note = localStorage.getItem(`note ${this.photo.id}`) ?? "";
    this.noteBox.value = this.note;
    this.tryAgain();
  }

  /** After another tab changed a correction. */
  reloadCorrections() {
    store.applyCorrections(this.photo);
    for (const cell of this.cells.values()) cell.refresh();
  }

  /** For HEIC and TIFF, which most browsers cannot show. */
  async fetchPreview() {
    if (this.previewed) return;
    this.previewed = true;
    const body = new FormData();
    body.append("image", this.photo.file, "photo");
    try {
      const preview = await api("previews", { body });
      URL.revokeObjectURL(this.image.src);
      Object.assign(this.image, { src: URL.createObjectURL(preview), alt: "" });
    } catch (error) {
      this.previewed = !error.offline;
      this.image.alt = "No preview";
    }
  }

  /** Cells are kept, so that an answer never takes the cursor from someone who is typing. */
  render() {
    const keys = settings.chosen.map((style) => this.key(style));
    for (const [key, cell] of this.cells) {
      if (keys.includes(key)) continue;
      this.cells.delete(key);
      cell.element.remove();
    }
    if (!this.cells.size) this.view.dense.hidden = true;
    keys.forEach((key, index) => {
      if (!this.cells.has(key)) this.cells.set(key, new Cell(this, key, settings.chosen[index]));
      const cell = this.cells.get(key);
      cell.render();
      if (this.list.children[index] !== cell.element) this.list.insertBefore(cell.element, this.list.children[index] ?? null);
    });
    this.noteField.hidden = !settings.about.takes_notes;
    this.message.hidden = !this.error;
    this.problem.textContent = this.error?.message ?? "";
    this.retry.hidden = HOPELESS.includes(this.error?.status);
  }
}

/** A chosen caption without its note, which stands before the line or after it. */
function lineOf(caption, note) {
  if (!note) return caption;
  if (caption.startsWith(note)) return caption.slice(note.length).replace(/^[. ]+/, "");
  return caption.slice(0, caption.lastIndexOf(note)).replace(/[ (]+$/, "");
}
