"use strict";

/**
 * The server's answer, as JSON or as a blob. It waits out a full queue. Any other failure is an Error in plain words,
 * with the response's `status`, or with `offline` if there was none.
 */
async function api(path, { body, json, method, onBusy = () => {} } = {}) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    if (json) headers["Content-Type"] = "application/json";
    const options = { method: method ?? (body || json ? "POST" : "GET"), body: json ? JSON.stringify(json) : body, headers };
    const response = await fetch(`v1/${path}`, options).catch(() => {
      const message = "The server does not answer. Start threem serve again, and this page will go on.";
      throw Object.assign(new Error(message), { offline: true });
    });
    if (response.ok) return response.headers.get("Content-Type") === "application/json" ? response.json() : response.blob();
    if (response.status !== 503) {
      const problem = await response.json().catch(() => ({ detail: "The server failed. Its terminal says why." }));
      throw Object.assign(new Error(problem.detail), { status: response.status });
    }
    onBusy();
    await sleep(Number(response.headers.get("Retry-After")) || 5);
  }
}

const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
const serverAnswers = () => fetch("healthz").then((response) => response.ok, () => false);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
