"use strict";

/** The photos and their captions, in this browser alone. The server keeps nothing. */
const store = {
  opened: null,

  async ask(mode, request) {
    this.opened ??= new Promise((resolve, reject) => {
      const opening = indexedDB.open("threem", 1);
      opening.onupgradeneeded = () => opening.result.createObjectStore("photos", { keyPath: "id" });
      opening.onsuccess = () => resolve(opening.result);
      opening.onerror = () => reject(opening.error);
    });
    const transaction = (await this.opened).transaction("photos", mode);
    const asked = request(transaction.objectStore("photos"));
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(asked.result);
      transaction.onabort = () => reject(transaction.error);
    });
  },

  async all() {
    const photos = await this.ask("readonly", (photos) => photos.getAll());
    for (const { id, captions } of photos) {
      for (const caption of Object.values(captions)) delete caption.edit;
      for (const item of this.corrections(id)) {
        const { key, caption } = JSON.parse(localStorage.getItem(item));
        captions[key] = { attention: captions[key]?.text === caption.text ? captions[key].attention : undefined, ...caption };
      }
    }
    return photos;
  },

  put: (photo) => store.ask("readwrite", (photos) => photos.put(photo)),

  /** Each correction is an item of its own, written at once: neither a reload nor another tab can overtake it. */
  async correct(photo, key) {
    const [item, { attention, ...caption }] = [`correction ${photo.id} ${key}`, photo.captions[key]];
    if (caption.edit === undefined) localStorage.removeItem(item);
    else localStorage.setItem(item, JSON.stringify({ key, caption }));
  },

  corrections: (id) => Object.keys(localStorage).filter((item) => item.startsWith(`correction ${id} `)),

  remove(photo) {
    for (const item of this.corrections(photo.id)) localStorage.removeItem(item);
    return this.ask("readwrite", (photos) => photos.delete(photo.id));
  },
};

/** Rows as a CSV file. A cell that a spreadsheet would run gets an apostrophe, which threem takes off again. */
function downloadTable(name, rows) {
  const cell = (text) => `"${text.replace(/^(?=['\s]*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const lines = [["image", "style", "caption"], ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
