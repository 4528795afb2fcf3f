"use strict";

/** The server's answer. It waits out a full queue, and any other failure is an Error in plain words. */
async function api(path, body, onBusy = () => {}) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(`v1/${path}`, { method: body ? "POST" : "GET", body, headers }).catch(() => {
      throw new Error("The server does not answer. Is threem serve still running?");
    });
    if (response.ok) return response.json();
    if (response.status !== 503) {
      const problem = await response.json().catch(() => ({ detail: "The server failed. Its terminal says why." }));
      throw Object.assign(new Error(problem.detail), { status: response.status });
    }
    onBusy();
    await new Promise((resolve) => setTimeout(resolve, 1000 * (Number(response.headers.get("Retry-After")) || 5)));
  }
}
