"use strict";

const textOf = (caption) => caption.edit ?? caption.text;

/** The captions that a card shows, in its order. */
const shownOn = (card) => settings.chosen.flatMap((style) => card.photo.captions[card.key(style)] ?? []);

/** A card's corrections and picks, of every model and style, shown or not. */
const keptOn = (card) => Object.values(card.photo.captions).filter((caption) => caption.edit?.trim());

function enableDownloads() {
  const kept = app.cards.flatMap(keptOn).length;
  const any = app.cards.some((card) => shownOn(card).length);
  for (const id of ["download", "download-text", "download-xmp"]) byId(id).disabled = !any;
  Object.assign(byId("export"), { disabled: !kept, textContent: `Export corrections${kept ? ` (${kept})` : ""}` });
}

function confirmUnfinished() {
  const lacking = app.cards.filter((card) => card.lacking().length);
  const failed = lacking.filter((card) => card.error).length;
  const waiting = lacking.length - failed + app.adding;
  const cut = app.cards.flatMap(shownOn).filter((caption) => caption.finished === false && caption.edit === undefined).length;
  const unfinished = [
    waiting && `${counted(waiting, "photo")} still to caption`,
    failed && `${counted(failed, "photo")} that failed`,
    cut && `${counted(cut, "caption")} cut short`,
  ].filter(Boolean);
  return !unfinished.length || confirm(`Not everything is finished: ${unfinished.join(", ")}. Download anyway?`);
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** `number` is the photo's place on the page, which tells two photos of one name apart. */
function downloadTable(name, captionsOn) {
  // A cell that a spreadsheet would run gets an apostrophe, which threem takes off again.
  const cell = (text) => `"${String(text).replace(/^(?=['\s]*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const rows = app.cards.flatMap((card, index) =>
    captionsOn(card).map((caption) => [card.photo.name, caption.style, textOf(caption), caption.model, index + 1]),
  );
  const lines = [["image", "style", "caption", "model", "number"], ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  download(name, new Blob(["\ufeff", ...lines], { type: "text/csv" }));
}

async function downloadSidecars(format) {
  const photos = app.cards.map((card) => ({
    name: card.photo.name,
    captions: Object.fromEntries(shownOn(card).map((caption) => [caption.style, textOf(caption)])),
  }));
  try {
    download(`${format}-sidecars.zip`, await api("sidecars", { json: { format, photos } }));
  } catch (error) {
    app.complain(error);
  }
}

byId("download").onclick = () => confirmUnfinished() && downloadTable("captions.csv", shownOn);
byId("download-text").onclick = () => confirmUnfinished() && downloadSidecars("text");
byId("download-xmp").onclick = () => confirmUnfinished() && downloadSidecars("xmp");
byId("export").onclick = () => {
  const names = app.cards.map((card) => card.photo.name);
  const shared = app.cards.find((card) => keptOn(card).length && names.indexOf(card.photo.name) !== names.lastIndexOf(card.photo.name));
  if (shared) app.complain(new Error(`Several photos are called ${shared.photo.name}. The column "number" tells them apart.`));
  downloadTable("corrections.csv", keptOn);
};
