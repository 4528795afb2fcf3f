"use strict";

/**
 * The user's work, in this browser alone. The server keeps nothing.
 *
 * IndexedDB holds each photo, with the model's captions. What the user typed or picked lies in localStorage, an item
 * each, which is written at once and reaches the other tabs as an event:
 *   correction ID KEY   {key, caption}, where the caption has an `edit`
 *   undone ID KEY       the text of an edit that was undone
 *   note ID             the photo's note
 */
const store = {
  opened: null,
  tabs: new BroadcastChannel("threem"), // tells them of photos that are added or removed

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
  get: (id) => store.ask("readonly", (photos) => photos.get(id)),
  put: (photo) => store.ask("readwrite", (photos) => photos.put(photo)),

  /** Lay the stored corrections over a photo's captions, in place of any that it had. */
  applyCorrections({ id, captions }) {
    for (const caption of Object.values(captions)) Object.assign(caption, { edit: undefined, picked: undefined });
    for (const item of this.items("correction", id)) {
      const { key, caption } = JSON.parse(localStorage.getItem(item));
      const attention = captions[key]?.text === caption.text ? captions[key].attention : undefined;
      captions[key] = { attention, ...caption };
    }
  },

  async correct(photo, key) {
    const { attention, ...caption } = photo.captions[key];
    this.set(`correction ${photo.id} ${key}`, caption.edit === undefined ? null : JSON.stringify({ key, caption }));
  },

  set(item, text) {
    if (text) localStorage.setItem(item, text);
    else localStorage.removeItem(item);
  },

  items: (kind, id) => Object.keys(localStorage).filter((item) => item.startsWith(`${kind} ${id} `)),

  remove({ id }) {
    this.tabs.postMessage({ removed: id });
    for (const item of [...this.items("correction", id), ...this.items("undone", id), `note ${id}`]) localStorage.removeItem(item);
    return this.ask("readwrite", (photos) => photos.delete(id));
  },
};
