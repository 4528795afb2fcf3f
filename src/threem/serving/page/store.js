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
    transaction.commit();
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(asked.result);
      transaction.onabort = () => reject(transaction.error);
    });
  },

  all: () => store.ask("readonly", (photos) => photos.getAll()),
  put: (photo) => store.ask("readwrite", (photos) => photos.put(photo)),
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
