"use strict";

// Photos come by picking, pasting and dropping. Each way gives a list of {name, file}, where a name may be a path.
const PHOTO_NAME = /\.(jpe?g|jpe|jfif|png|webp|gif|bmp|tiff?|hei[cf]|avif)$/i;
const LITTER = /(^|\/)(\.|__MACOSX\/|@eaDir\/|[#@$]recycle)|\.lrdata\//i;

const named = (files) => [...files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));

/** A folder's photos in name order, with paths from inside it, so that sidecars unpack beside them. */
function photosOfFolder(entries) {
  const inside = entries.map(({ name, file }) => ({ name: name.slice(name.indexOf("/") + 1), file }));
  const visible = inside.filter(({ name }) => !LITTER.test(name));
  const photos = visible.filter(({ name }) => PHOTO_NAME.test(name));
  const others = visible.length - photos.length;
  byId("passed-over").textContent = others ? `Passed over ${counted(others, "file")} of other kinds.` : "";
  return photos.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
}

async function filesUnder(entry) {
  if (entry.isFile) return [{ name: entry.fullPath.slice(1), file: await new Promise((...ends) => entry.file(...ends)) }];
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    const children = await new Promise((...ends) => reader.readEntries(...ends)); // Chromium gives 100 at a time
    if (!children.length) return found;
    for (const child of children) found.push(...(await filesUnder(child)));
  }
}

async function dropped(transfer) {
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const things = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]); // these last only until an await
  const found = [];
  for (const [entry, file] of things) found.push(...(entry?.isDirectory ? photosOfFolder(await filesUnder(entry)) : named([file])));
  return found;
}

byId("drop").onclick = () => byId("files").click();
byId("pick-folder").onclick = () => byId("folder").click();
for (const [id, select] of [["files", (files) => files], ["folder", photosOfFolder]]) {
  byId(id).onchange = (event) => {
    app.add(select(named(event.target.files)));
    event.target.value = "";
  };
}
document.addEventListener("paste", (event) => app.add(named(event.clipboardData.files)));
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") dropped(event.dataTransfer).then((files) => app.add(files), (error) => app.complain(error));
  });
}
