"use strict";

/** Teaching a voice from the user's corrections, picks and pasted lines. The server runs one job at a time. */
const teaching = {
  watching: false,

  /** In the styles that are shown, so that corrected titles and keywords can be left out. */
  keptLines: () => app.cards.flatMap((card) => shownOn(card).flatMap((caption) => caption.edit?.trim() || [])),

  showHint() {
    const kept = counted(this.keptLines().length, "caption");
    byId("teach-hint").textContent =
      `It learns from the ${kept} that you corrected or picked in the styles shown, and from the lines below. ` +
      "It needs 10 to 300 in all, and 25 is a good start. That takes some minutes, and captioning goes on meanwhile.";
  },

  async start() {
    const pasted = byId("lines").value.split("\n").filter((line) => line.trim());
    const model = settings.about.teachable ? settings.model : "everyday";
    const json = { name: byId("voice-name").value, lines: [...this.keptLines(), ...pasted], model };
    try {
      this.show(await api("teaching", { json }));
      byId("cancel-teaching").focus();
      this.watch();
    } catch (error) {
      byId("teach-status").textContent = error.message;
    }
  },

  /** Follow a running job to its end, also after a reload. Then switch to the new voice. */
  async watch() {
    if (this.watching) return;
    this.watching = true;
    try {
      let status = await api("teaching/status");
      const wasRunning = status.state === "running" || sessionStorage.getItem("teaching") !== null;
      if (wasRunning) byId("teach").open = true;
      while (status.state === "running") {
        this.show(status);
        await sleep(1);
        status = await api("teaching/status");
      }
      if (wasRunning) this.show(status);
      if (wasRunning && status.state === "done") await settings.loadModels(status.name);
      sessionStorage.removeItem("teaching");
    } catch (error) {
      app.complain(error);
    }
    this.watching = false;
  },

  show({ state, name, message, done, total }) {
    const running = state === "running";
    if (running) sessionStorage.setItem("teaching", name); // the job may end while the page reloads
    const hadFocus = document.activeElement === byId("cancel-teaching");
    byId("start-teaching").disabled = running;
    byId("cancel-teaching").hidden = byId("teach-progress").hidden = !running;
    if (hadFocus && !running) byId("start-teaching").focus();
    if (done < total) byId("teach-progress").value = done / total;
    else byId("teach-progress").removeAttribute("value");
    byId("teach-status").textContent = {
      running: `Teaching ${name}: ${message.toLowerCase()}…`,
      done: `${name} is ready, in the Model menu. In a terminal, it is: threem caption PHOTO -m "${name}" -s "${name}"`,
      failed: `Teaching ${name} failed. ${message}`,
      cancelled: `Teaching ${name} was cancelled.`,
      idle: "Teaching stopped with the server.",
    }[state];
  },
};

byId("lines").value = localStorage.getItem("lines to teach") ?? "";
byId("lines").oninput = (event) => store.set("lines to teach", event.target.value);
byId("lesson").onsubmit = (event) => {
  event.preventDefault();
  teaching.start();
};
byId("cancel-teaching").onclick = () => api("teaching/cancel", { method: "POST" }).then((status) => teaching.show(status), (error) => app.complain(error));
