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

  all: () => store.ask("readonly", (photos) => photos.getAll()),
  /** A stored correction stays, unless it is the one `edited` here: another tab may have made it. */
  put: (photo, edited) =>
    store.ask("readwrite", (photos) => {
      const stored = photos.get(photo.id);
      stored.onsuccess = () => {
        const all = Object.entries(stored.result?.captions ?? {});
        const kept = all.filter(([key, caption]) => key !== edited && caption.edit !== undefined);
        photos.put({ ...photo, captions: { ...photo.captions, ...Object.fromEntries(kept) } });
        photos.transaction.commit();
      };
      return stored;
    }),
  remove: (photo) => store.ask("readwrite", (photos) => photos.delete(photo.id)),
};

/** Rows as a CSV file. A cell that a spreadsheet would run gets an apostrophe, which threem takes off again. */
function downloadTable(name, rows) {
  const cell = (text) => `"${text.replace(/^(?=['\s]*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const lines = [["image", "style", "caption"], ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
