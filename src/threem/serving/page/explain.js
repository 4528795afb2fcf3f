
for (const photo of JSON.parse(byId("data").textContent)) {
  const view = new AttentionView(el("img", { src: `data:image/jpeg;base64,${photo.jpeg}`, alt: "" }));
  const captions = photo.captions.map((one) =>
    el("section", { className: "caption" }, el("h2", {}, one.style), view.words(one.attention, one.text)),
  );
  const figure = el("figure", {}, view.frame, el("figcaption", {}, photo.name));
  const text = el("div", {}, el("div", { className: "captions" }, ...captions), view.dense);
  byId("photos").append(el("article", { className: "photo" }, figure, text));
}
