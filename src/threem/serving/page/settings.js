"use strict";

const MOST_STYLES = 16; // the server's limit
const FEW_STYLES = 12; // more than this get a search box

/** What is asked of every photo: the model, the styles and described voices, the strength and the length. */
const settings = {
  model: null,
  about: null, // the answer of /v1/styles
  chosen: [],
  voices: [], // described in words, chosen or not
  strength: null, // null: each style's own
  maxChars: null,

  /** `wanted` is a model to switch to. By default it is the one in the menu, or else the last one used. */
  async loadModels(wanted = byId("model").value) {
    const { models } = await api("models");
    byId("model").replaceChildren(...models.map((name) => el("option", { value: name }, name)));
    const last = localStorage.getItem(`model of ${models[0]}`);
    await this.useModel([wanted, last].find((name) => models.includes(name)) ?? models[0]);
  },

  async useModel(name) {
    byId("model").value = name;
    const about = await api(`styles?${new URLSearchParams({ model: name })}`);
    if (byId("model").value !== name) return;
    const saved = JSON.parse(localStorage.getItem(`settings of ${name}`)) ?? {};
    const voices = about.takes_voices ? (saved.voices ?? []) : [];
    const chosen = (saved.chosen ?? []).filter((style) => about.styles.includes(style) || voices.includes(style));
    const usual = about.styles.includes(name) ? [name] : about.default_styles.slice(0, MOST_STYLES); // a taught voice
    const takesStrength = Object.keys(about.strengths).length > 0;
    this.model = name;
    this.about = about;
    this.voices = voices;
    this.chosen = chosen.length ? chosen : usual;
    this.strength = takesStrength ? (saved.strength ?? null) : null;
    this.maxChars = saved.maxChars ?? null;
    byId("limit").value = this.maxChars ?? "";
    byId("strength-field").hidden = !takesStrength;
    byId("describe").hidden = !about.takes_voices;
    byId("search-field").hidden = about.styles.length <= FEW_STYLES;
    byId("search").value = "";
    this.listStyles();
    this.changed();
  },

  /** Every style that matches the search. In a long list, the chosen ones come first. */
  listStyles() {
    const wanted = byId("search").value.trim().toLowerCase();
    const all = [...this.about.styles, ...this.voices];
    const found = all.filter((style) => style.toLowerCase().includes(wanted));
    const long = this.about.styles.length > FEW_STYLES;
    const chips = [...new Set([...(long ? this.chosen : []), ...found])].map((style) => {
      const chip = el("button", { ariaPressed: String(this.chosen.includes(style)) }, style);
      chip.onclick = () => (chip.ariaPressed = String(this.toggle(style)));
      return chip;
    });
    byId("styles").replaceChildren(...chips);
    byId("style-count").hidden = !long;
    byId("style-count").textContent = wanted ? `${found.length} of ${all.length} styles match.` : `${all.length} styles. Scroll to see them all.`;
  },

  toggle(style) {
    const had = this.chosen.includes(style);
    if (!had && this.chosen.length === MOST_STYLES) {
      app.say(`At most ${MOST_STYLES} styles fit at once.`);
      return false;
    }
    this.chosen = had ? this.chosen.filter((one) => one !== style) : [...this.chosen, style];
    this.changed();
    return !had;
  },

  addVoice(text) {
    const typed = text.trim().replace(/\s+/g, " ").normalize(); // as the server gives it back
    const known = [...this.about.styles, ...this.voices].find((style) => style.toLowerCase() === typed.toLowerCase());
    if (!typed) return;
    if (!known) this.voices.push(typed);
    if (!this.chosen.includes(known ?? typed)) this.toggle(known ?? typed);
    this.listStyles();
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
    const { chosen, strength, maxChars } = this;
    const voices = this.voices.filter((voice) => chosen.includes(voice));
    this.showStrength();
    localStorage.setItem(`model of ${byId("model").options[0].value}`, this.model);
    localStorage.setItem(`settings of ${this.model}`, JSON.stringify({ chosen, voices, strength, maxChars }));
    app.settingsChanged();
  },
};

byId("model").onchange = (event) => settings.useModel(event.target.value).catch((error) => app.complain(error));
byId("search").oninput = () => settings.listStyles();
byId("strength").oninput = (event) => (byId("strength-value").value = event.target.value);
byId("strength").onchange = (event) => {
  settings.strength = Number(event.target.value);
  settings.changed();
};
byId("own-strength").onclick = () => {
  settings.strength = null;
  settings.changed();
  byId("strength").focus();
};
byId("limit").onchange = (event) => {
  if (!event.target.reportValidity()) return;
  settings.maxChars = Number(event.target.value) || null;
  settings.changed();
};
byId("describe").onsubmit = (event) => {
  event.preventDefault();
  settings.addVoice(byId("voice").value);
  byId("voice").value = "";
};
