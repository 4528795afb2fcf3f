"use strict";

const AT_ONCE = 4; // requests; the server batches them

/** The list of photos: what is on the page, what is being asked for, and keeping in step with the server and other tabs. */
const app = {
  cards: [], // in the page's order: the newest first
  asking: new Set(),
  adding: 0, // photos that are still being read in
  lastId: 0,
  offline: false,

  async start() {
    await settings.loadModels();
    byId("login").hidden = true;
    byId("app").hidden = false;
    for (const photo of await store.all().catch(() => [])) this.show(photo);
    this.askForMore();
    teaching.watch();
  },

  /** Each file is copied, since a browser loses one that is renamed on disk. The first gets the highest id. */
  async add(files) {
    if (!settings.about || !files.length) return;
    let id = (this.lastId = Math.max(Date.now(), this.lastId, this.cards[0]?.photo.id ?? 0) + files.length);
    this.adding += files.length;
    for (const { name, file } of files) {
      try {
        const photo = { id: id--, name, file: new Blob([await file.arrayBuffer()], { type: file.type }), captions: {} };
        await this.save(this.show(photo));
        store.tabs.postMessage({ added: photo.id });
      } catch {
        this.complain(new Error(`This browser cannot read ${name}.`));
      }
      this.adding -= 1;
      this.askForMore();
    }
  },

  show(photo) {
    if (this.cardOf(photo.id)) return this.cardOf(photo.id);
    const card = new Card(photo);
    const newer = this.cards.filter((other) => other.photo.id > photo.id).length;
    byId("photos").insertBefore(card.element, this.cards[newer]?.element ?? null);
    this.cards.splice(newer, 0, card);
    return card;
  },

  cardOf: (id) => app.cards.find((card) => card.photo.id === id),

  captions: () => app.cards.flatMap((card) => Object.values(card.photo.captions)),

  remove(card) {
    card.reloadCorrections();
    if (keptOn(card).length && !confirm(`Remove ${card.photo.name} and your corrections to it?`)) return;
    this.hide(card);
    store.remove(card.photo).catch(() => {});
    byId("drop").focus();
  },

  hide(card) {
    this.cards = this.cards.filter((other) => other !== card);
    card.element.remove();
    URL.revokeObjectURL(card.image.src);
    this.askForMore();
  },

  /** The photo with the model's captions, or else the one correction that `key` names. */
  async save(card, key) {
    this.showCounts();
    if (!this.cards.includes(card)) return;
    const warning = "This browser could not store your work, so a reload would lose it. Export it first.";
    await (key ? store.correct(card.photo, key) : store.put(card.photo)).catch(() => this.complain(new Error(warning)));
  },

  settingsChanged() {
    for (const card of this.cards) {
      if (!this.offline) card.error = card.failed = null;
      card.render();
    }
    this.askForMore();
  },

  /** Ask for what is lacking, a few photos at a time. */
  askForMore() {
    const lacking = this.cards.filter((card) => !card.error && card.lacking().length);
    const free = this.offline ? 0 : AT_ONCE - this.asking.size;
    for (const card of lacking.filter((one) => !this.asking.has(one)).slice(0, free)) {
      this.asking.add(card);
      card.ask(card.lacking()).then(() => this.asking.delete(card) && this.askForMore());
    }
    const left = lacking.length + this.adding;
    this.say(left ? `Captioning: ${counted(left, "photo")} to go…` : settings.chosen.length ? "" : "Choose a style.");
    this.showCounts();
  },

  showCounts() {
    enableDownloads();
    teaching.showHint();
  },

  say(text) {
    byId("status").textContent = text;
  },

  complain(error) {
    const locked = error.status === 401;
    byId("login").hidden = !locked;
    byId("problem").textContent = locked ? "That token is not this server's." : error.message;
    byId("problem").hidden = locked && !sessionStorage.getItem("token");
    if (error.offline && !this.offline) this.reconnect();
  },

  /** Wait for the server. It may come back with other models, and the menu may have changed meanwhile. */
  async reconnect() {
    this.offline = true;
    do await sleep(1);
    while (!(await serverAnswers()));
    try {
      await this.start();
      this.offline = false;
      byId("problem").hidden = true;
      for (const card of this.cards) {
        if (card.error?.offline) card.tryAgain();
        if (card.previewed === false) card.fetchPreview();
      }
      this.askForMore();
    } catch (error) {
      this.offline = false;
      this.complain(error);
    }
  },
};

store.tabs.onmessage = async ({ data }) => {
  if (!settings.about) return;
  if (app.cardOf(data.removed)) app.hide(app.cardOf(data.removed));
  const photo = data.added && (await store.get(data.added));
  if (photo) app.show(photo);
  app.askForMore();
};
window.addEventListener("storage", ({ key }) => {
  const [kind, id] = (key ?? "").split(" ");
  const card = app.cardOf(Number(id));
  if (kind === "note" && card) card.noteBox.value = localStorage.getItem(key) ?? "";
  if (kind === "correction" || kind === "undone") card?.reloadCorrections();
  if (card) app.showCounts();
});
window.addEventListener("focus", () => {
  for (const card of app.cards) if (card.noteBox.value.trim() !== card.note && document.activeElement !== card.noteBox) card.useNote();
});
byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value);
  byId("problem").hidden = true;
  app.start().catch((error) => app.complain(error));
};
app.start().catch((error) => app.complain(error));
