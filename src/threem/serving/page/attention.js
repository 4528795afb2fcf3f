"use strict";

/** Shows, for the word that is pointed at, the part of the photo and the dense-caption words that 3M attended to. */
class AttentionView {
  constructor(image) {
    this.canvas = el("canvas", { hidden: true });
    this.frame = el("div", { className: "frame" }, image, this.canvas);
    this.dense = el("div", { className: "dense", hidden: true });
    this.denseWords = [];
  }

  /** The caption as words to point at. The arrow keys move along them. */
  words(attention, text) {
    this.listDenseCaptions(attention.dense_captions);
    const line = el("p", { className: "words", onmouseleave: () => this.show(null) });
    const spans = attention.words.map((word, at) => {
      const point = () => this.show(word, span);
      const span = el("span", { tabIndex: at ? -1 : 0, onmouseenter: point, onfocus: point }, word.word);
      span.onblur = () => this.show(null);
      span.onkeydown = (event) => spans[at + { ArrowRight: 1, ArrowLeft: -1 }[event.key]]?.focus();
      line.append(at && !/^([,.;:!?)]|'s)/.test(word.word) ? " " : "", span);
      return span;
    });
    if (text.endsWith(".") && !line.textContent.endsWith(".")) line.append("."); // the model spends no step on it
    return line;
  }

  listDenseCaptions(captions) {
    const lines = captions.map((words) => words.map((word) => el("span", {}, word)));
    const items = lines.filter((line) => line.length).map((line) => el("li", {}, ...line.flatMap((one) => [one, " "])));
    const hint = items.length ? "in the photo, and in these descriptions of its parts:" : "in the photo.";
    this.denseWords = lines.flat();
    this.dense.replaceChildren(`Point at a word to see where the model looked ${hint}`, el("ul", {}, ...items));
    this.dense.hidden = false;
  }

  show(word, span) {
    this.pointed?.classList.remove("pointed");
    this.pointed = span;
    span?.classList.add("pointed");
    const strongest = Math.max(...(word?.dense ?? []), 1e-9);
    this.denseWords.forEach((one, at) => one.style.setProperty("--weight", (word?.dense[at] ?? 0) / strongest));
    const grid = word?.grid ?? [];
    const side = Math.sqrt(grid.length);
    this.canvas.hidden = !side || !Number.isInteger(side);
    if (this.canvas.hidden) return;
    const shade = new ImageData(side, side);
    grid.forEach((weight, at) => (shade.data[4 * at + 3] = 215 * (1 - weight / Math.max(...grid))));
    this.canvas.width = this.canvas.height = side;
    this.canvas.getContext("2d").putImageData(shade, 0, 0);
  }
}
