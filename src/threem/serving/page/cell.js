"use strict";

/** One caption of one photo, with its buttons. A picked caption is kept as an edit is. */
class Cell {
  constructor(card, key, style) {
    Object.assign(this, { card, key, style });
    const button = (label, onclick) => el("button", { onclick }, label);
    this.mark = el("small");
    this.waiting = el("p", { className: "waiting" }, "Writing…");
    this.words = el("div");
    this.box = el("textarea", { ariaLabel: `${style} caption of ${card.photo.name}`, spellcheck: true });
    this.choices = el("div", { className: "choices", role: "group", ariaLabel: `Choices in ${style}` });
    this.another = button("Another", () => card.busy.has(key) || card.ask([style], "another"));
    this.choose = button("Choose…", () => card.busy.has(key) || card.ask([style], "choices"));
    this.undo = button("Undo edit", () => this.undoEdit());
    this.redo = button("Redo edit", () => this.keep(localStorage.getItem(this.undoneItem), false, this.undo));
    this.edit = button("Edit", () => this.startEditing());
    this.copy = button("Copy", () => copyText(this.box.value, this.copy));
    this.actions = el("div", { className: "actions" }, this.another, this.choose, this.undo, this.redo, this.edit, this.copy);
    const parts = [el("h2", {}, style, this.mark), this.waiting, this.words, this.box, this.choices, this.actions];
    this.element = el("section", { className: "caption" }, ...parts);
    this.box.oninput = () => this.typed();
    // Not `onkeydown`, where a handler that returns false cancels the key.
    this.box.addEventListener("keydown", (event) => event.key === "Escape" && this.stopEditing());
    this.refresh();
  }

  get caption() {
    return this.card.photo.captions[this.key];
  }

  get undoneItem() {
    return `undone ${this.card.photo.id} ${this.key}`;
  }

  /** After the caption changed by any way but typing here. */
  refresh() {
    const { caption } = this;
    const text = caption?.edit ?? caption?.text ?? "";
    if (this.box.value !== text) this.box.value = text;
    this.words.replaceChildren(caption?.attention ? this.card.view.words(caption.attention, caption.text) : "");
    this.editing &&= document.activeElement === this.box;
    this.render();
  }

  render() {
    const { caption } = this;
    const kept = caption?.edit !== undefined;
    const busy = this.card.busy.has(this.key);
    const pointable = Boolean(caption?.attention) && !kept && !this.editing;
    this.element.ariaBusy = String(busy);
    this.element.hidden = Boolean(this.card.error) && !caption;
    this.waiting.hidden = Boolean(caption);
    this.actions.hidden = !caption;
    this.box.hidden = !caption || pointable;
    this.words.hidden = this.edit.hidden = !pointable;
    this.another.hidden = this.choose.hidden = kept;
    this.undo.hidden = !kept;
    this.undo.textContent = caption?.picked ? "Undo pick" : "Undo edit";
    this.redo.hidden = kept || localStorage.getItem(this.undoneItem) === null;
    this.choices.hidden = kept || !this.choices.children.length;
    if (kept) this.mark.textContent = caption.picked ? "picked" : "edited";
    else if (caption && busy) this.mark.textContent = "writing…";
    else if (caption?.finished === false) this.mark.textContent = "cut short";
    else this.mark.textContent = caption?.scene ? `for ${caption.scene}` : "";
  }

  offer(texts) {
    const different = [...new Set([this.caption.text, ...texts])];
    this.choices.replaceChildren(...different.map((text) => el("button", { onclick: () => this.keep(text, true, this.undo) }, text)));
  }

  typed() {
    this.editing = true;
    this.caption.edit = this.box.value === this.caption.text ? undefined : this.box.value;
    this.caption.picked = undefined;
    app.save(this.card, this.key);
    this.render();
  }

  keep(text, picked, focus) {
    Object.assign(this.caption, { edit: text, picked });
    app.save(this.card, this.key);
    this.refresh();
    focus.focus();
  }

  undoEdit() {
    if (!this.caption.picked) store.set(this.undoneItem, this.caption.edit);
    this.editing = false;
    this.keep(undefined, undefined, this.caption.picked ? this.choose : this.redo);
    app.askForMore();
  }

  startEditing() {
    this.editing = true;
    this.render();
    this.box.focus();
  }

  stopEditing() {
    this.editing = false;
    this.render();
    if (this.box.hidden) this.edit.focus();
  }
}

async function copyText(text, button) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // The clipboard's own interface is closed to a page that came over plain HTTP from another machine.
    const scratch = document.body.appendChild(el("textarea", { value: text }));
    scratch.select();
    document.execCommand("copy");
    scratch.remove();
    button.focus();
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}
