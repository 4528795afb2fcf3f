"use strict";

/**
 * One photo on the page. Its record is {id, name, file, captions}, and `captions` maps a model and a style to
 * {model, version, style, text, strength, attention, edit}. Nothing but the user ever replaces an edit.
 */
class Card {
  constructor(photo, app) {
    Object.assign(this, { photo, app, error: null, busy: new Set(), cells: new Map() });
    this.url = URL.createObjectURL(photo.file);
    const image = el("img", { src: this.url, alt: "", onerror: () => (image.alt = "No preview in this browser") });
    this.view = new AttentionView(image);
    this.list = el("div", { className: "captions" });
    this.message = el("p", { className: "error", role: "alert" });
    const remove = el("button", { ariaLabel: `Remove ${photo.name}`, onclick: () => app.remove(this) }, "Remove");
    const figure = el("figure", {}, this.view.frame, el("figcaption", {}, el("span", {}, photo.name), remove));
    this.element = el("article", { className: "photo" }, figure, el("div", {}, this.list, this.message, this.view.dense));
    this.render();
  }

  key(style, model = this.app.model) {
    return JSON.stringify([model, style]);
  }

  /** The chosen styles that have no caption at this strength, by the model as it is now. */
  lacking() {
    return this.app.chosen.filter((style) => {
      const caption = this.photo.captions[this.key(style)];
      const fresh = caption?.strength === this.app.strength && caption.version === this.app.about.version;
      return !this.error && !fresh && caption?.edit === undefined;
    });
  }

  async ask(styles, sample = false) {
    const { model, strength, about } = this.app;
    const [form, keys] = [new FormData(), styles.map((style) => this.key(style))];
    form.append("image", this.photo.file, "photo");
    for (const style of styles) form.append("style", style);
    for (const [name, value] of Object.entries({ model, strength, explain: about.has_attention })) if (value !== null) form.append(name, value);
    if (sample) for (const [name, value] of [["sample", true], ["seed", Math.floor(Math.random() * 2 ** 32)]]) form.append(name, value);
    keys.forEach((key) => this.busy.add(key));
    this.render();
    try {
      const answer = await api("captions", form, () => this.app.say("The server is busy. Waiting for a turn…"));
      for (const { style, caption, attention } of answer.captions) {
        const key = this.key(style, model);
        if (this.photo.captions[key]?.edit !== undefined) continue;
        this.photo.captions[key] = { model, style, text: caption, strength, version: about.version, attention };
        this.cells.get(key)?.refresh();
      }
      this.app.save(this);
    } catch (error) {
      this.error = error.message;
    }
    keys.forEach((key) => this.busy.delete(key));
    this.render();
  }

  /** Cells are kept, so that an answer never takes the cursor from someone who is typing. */
  render() {
    const keys = this.app.chosen.map((style) => this.key(style));
    for (const [key, cell] of this.cells) if (!keys.includes(key)) this.cells.delete(key) && cell.remove();
    if (!this.cells.size) this.view.dense.hidden = true;
    keys.forEach((key, at) => {
      if (!this.cells.has(key)) this.cells.set(key, this.cell(key, this.app.chosen[at]));
      const cell = Object.assign(this.cells.get(key), { ariaBusy: String(this.busy.has(key)) });
      cell.hidden = Boolean(this.error) && !this.photo.captions[key];
      if (this.list.children[at] !== cell) this.list.insertBefore(cell, this.list.children[at] ?? null);
    });
    const retry = el("button", { onclick: () => ((this.error = null), this.app.update()) }, "Try again");
    this.message.replaceChildren(...(this.error ? [`${this.error} `, retry] : []));
  }

  cell(key, style) {
    const caption = () => this.photo.captions[key];
    const [note, words] = [el("small"), el("div")];
    const waiting = el("p", { className: "waiting" }, "Writing…");
    const box = el("textarea", { ariaLabel: `${style} caption of ${this.photo.name}`, spellcheck: true });
    const button = (label, onclick) => el("button", { onclick }, label);
    const another = button("Another", () => this.busy.has(key) || this.ask([style], true));
    const copy = button("Copy", () => this.app.copy(box.value, copy));
    const edit = button("Edit", () => (show(true), box.focus()));
    const undo = button("Undo edit", () => ((box.value = caption().text), box.oninput(), this.app.update(), box.focus()));
    const actions = el("div", { className: "actions" }, another, undo, edit, copy);

    const show = (editing) => {
      const edited = caption()?.edit !== undefined;
      const pointable = Boolean(caption()?.attention) && !edited && !editing;
      waiting.hidden = Boolean(caption());
      actions.hidden = !caption();
      box.hidden = !caption() || pointable;
      words.hidden = edit.hidden = !pointable;
      [another.hidden, undo.hidden, note.textContent] = [edited, !edited, edited ? "edited" : ""];
    };
    const refresh = () => {
      box.value = caption()?.edit ?? caption()?.text ?? "";
      words.replaceChildren(caption()?.attention ? this.view.words(caption().attention, caption().text) : "");
      show(false);
    };
    box.oninput = () => {
      caption().edit = box.value === caption().text ? undefined : box.value;
      show(true);
      this.app.save(this, key);
    };
    refresh();
    return el("section", { className: "caption", refresh }, el("h2", {}, style, note), waiting, words, box, actions);
  }
}
