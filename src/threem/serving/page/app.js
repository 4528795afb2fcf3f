"use strict";

const MOST_STYLES = 16; // the server's limit
const STYLES_OFFERED = 24;
const AT_ONCE = 4; // requests; the server batches them

const app = {
  cards: [],
  asking: new Set(),
  model: null,
  about: null, // the answer of /v1/styles
  chosen: [],
  strength: null, // null: each style's own

  async start() {
    const { models } = await api("models");
    byId("login").hidden = true;
    byId("model").replaceChildren(...models.map((name) => el("option", { value: name }, name)));
    const last = localStorage.getItem(`model of ${models[0]}`);
    await this.useModel(models.includes(last) ? last : models[0]);
    byId("app").hidden = false;
    for (const photo of await store.all().catch(() => [])) this.show(photo);
    this.update();
  },

  async useModel(name) {
    byId("model").value = name;
    const about = await api(`styles?${new URLSearchParams({ model: name })}`);
    if (byId("model").value !== name) return;
    const saved = JSON.parse(localStorage.getItem(`settings of ${name}`)) ?? {};
    const chosen = (saved.chosen ?? []).filter((style) => about.styles.includes(style));
    const pushes = Object.keys(about.strengths).length > 0;
    Object.assign(this, { model: name, about, strength: pushes ? (saved.strength ?? null) : null });
    this.chosen = chosen.length ? chosen : about.default_styles.slice(0, MOST_STYLES);
    byId("strength-field").hidden = !pushes;
    byId("search-field").hidden = about.styles.length <= 8;
    Object.assign(byId("search"), { value: "", placeholder: `Search ${about.styles.length} styles` });
    this.listStyles();
    this.changed();
  },

  listStyles() {
    const wanted = byId("search").value.trim().toLowerCase();
    const few = this.about.styles.length <= STYLES_OFFERED;
    const offered = wanted || few ? this.about.styles : this.about.default_styles;
    const found = offered.filter((style) => style.toLowerCase().includes(wanted)).slice(0, STYLES_OFFERED);
    const chips = [...new Set([...(few && !wanted ? [] : this.chosen), ...found])].map((style) => {
      const chip = el("button", { ariaPressed: String(this.chosen.includes(style)) }, style);
      chip.onclick = () => (chip.ariaPressed = String(this.toggle(style)));
      return chip;
    });
    byId("styles").replaceChildren(...chips, found.length ? "" : "No style has that in its name.");
  },

  toggle(style) {
    const had = this.chosen.includes(style);
    if (!had && this.chosen.length === MOST_STYLES) {
      this.say(`At most ${MOST_STYLES} styles fit at once.`);
      return false;
    }
    this.chosen = had ? this.chosen.filter((one) => one !== style) : [...this.chosen, style];
    this.changed();
    return !had;
  },

  /** Until the slider is moved, each style has its own strength, and the slider stands at the largest. */
  showStrength() {
    const own = this.chosen.flatMap((style) => this.about.strengths[style] ?? []);
    const used = this.strength === null ? (own.length ? own : [1]) : [this.strength];
    byId("strength").value = Math.max(...used);
    byId("strength-value").value = [...new Set([Math.min(...used), Math.max(...used)])].join(" to ");
    byId("own-strength").hidden = this.strength === null;
  },

  changed() {
    this.showStrength();
    localStorage.setItem(`model of ${byId("model").options[0].value}`, this.model);
    localStorage.setItem(`settings of ${this.model}`, JSON.stringify({ chosen: this.chosen, strength: this.strength }));
    for (const card of this.cards) card.error = null;
    this.update();
  },

  add(files) {
    for (const file of this.about ? files : []) {
      const id = Math.max(Date.now(), ...this.cards.map((card) => card.photo.id + 1));
      this.save(this.show({ id, name: file.name, file, captions: {} }));
    }
    this.update();
  },

  show(photo) {
    const card = new Card(photo, this);
    this.cards.unshift(card);
    byId("photos").prepend(card.element);
    return card;
  },

  remove(card) {
    if (this.corrections([card]).length && !confirm(`Remove ${card.photo.name} and your corrections to it?`)) return;
    this.cards = this.cards.filter((other) => other !== card);
    card.element.remove();
    URL.revokeObjectURL(card.url);
    store.remove(card.photo).catch(() => {});
    byId("drop").focus();
    this.update();
  },

  save(card, edited) {
    this.enableDownloads();
    if (!this.cards.includes(card)) return;
    const warning = "This browser could not store your work, so a reload would lose it. Export it first.";
    (edited ? store.correct(card.photo, edited) : store.put(card.photo)).catch(() => complain(new Error(warning)));
  },

  /** Draw every card, and ask for what is lacking, a few photos at a time. */
  update() {
    for (const card of this.cards) card.render();
    const lacking = this.cards.filter((card) => card.lacking().length);
    for (const card of lacking.filter((one) => !this.asking.has(one)).slice(0, AT_ONCE - this.asking.size)) {
      this.asking.add(card);
      card.ask(card.lacking()).then(() => this.asking.delete(card) && this.update());
    }
    const photos = `${lacking.length} photo${lacking.length === 1 ? "" : "s"}`;
    this.say(lacking.length ? `Captioning: ${photos} to go…` : this.chosen.length ? "" : "Choose a style.");
    this.enableDownloads();
  },

  shown() {
    return this.cards.toReversed().flatMap((card) =>
      this.chosen.flatMap((style) => {
        const caption = card.photo.captions[card.key(style)];
        return caption ? [[card.photo.name, style, caption.edit ?? caption.text]] : [];
      }),
    );
  },

  /** Of every model and style, shown or not. */
  corrections(cards = this.cards) {
    return cards.toReversed().flatMap(({ photo }) =>
      Object.values(photo.captions).flatMap((one) => (one.edit?.trim() ? [[photo.name, one.style, one.edit]] : [])),
    );
  },

  enableDownloads() {
    const count = this.corrections().length;
    byId("download").disabled = !this.shown().length;
    Object.assign(byId("export"), { disabled: !count, textContent: `Export corrections${count ? ` (${count})` : ""}` });
  },

  async copy(text, button) {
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
  },

  say(text) {
    byId("status").textContent = text;
  },
};

function complain(error) {
  const locked = error.status === 401;
  const textContent = locked ? "That token is not this server's." : error.message;
  byId("login").hidden = !locked;
  Object.assign(byId("problem"), { textContent, hidden: locked && !sessionStorage.getItem("token") });
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value);
  byId("problem").hidden = true;
  app.start().catch(complain);
};
byId("model").onchange = (event) => app.useModel(event.target.value).catch(complain);
byId("search").oninput = () => app.listStyles();
byId("strength").oninput = (event) => (byId("strength-value").value = event.target.value);
byId("strength").onchange = (event) => ((app.strength = Number(event.target.value)), app.changed());
byId("own-strength").onclick = () => {
  app.strength = null;
  app.changed();
  byId("strength").focus();
};
byId("download").onclick = () => downloadTable("captions.csv", app.shown());
byId("export").onclick = () => {
  const names = app.cards.map((card) => card.photo.name);
  const [shared] = app.corrections().find(([name]) => names.indexOf(name) !== names.lastIndexOf(name)) ?? [];
  if (shared) complain(new Error(`Several photos are called ${shared}. Tell them apart in the table before teaching.`));
  downloadTable("corrections.csv", app.corrections());
};
byId("drop").onclick = () => byId("files").click();
byId("files").onchange = (event) => (app.add([...event.target.files]), (event.target.value = ""));
document.addEventListener("paste", (event) => app.add([...event.clipboardData.files]));
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") app.add([...event.dataTransfer.files]);
  });
}
app.start().catch(complain);
