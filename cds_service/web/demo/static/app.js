// Showing a SMART app. Either way, `closed` is called when the clinician has left it.

import { $, el } from "./dom.js";

export function showInFrame(src, patientName, closed) {
  if ($("app").open) return;
  const frame = el("iframe", { src, title: "Delirium risk app" });
  $("app-title").textContent = `Demo EHR · ${patientName}`;
  $("app").append(frame);
  $("app").onclose = () => {
    frame.remove();
    closed();
  };
  $("app").showModal();
}

export function showInTab(tab, url, closed) {
  tab.opener = null;
  tab.location = url;
  // No event tells of another tab's closing.
  const timer = setInterval(() => {
    if (!tab.closed) return;
    clearInterval(timer);
    closed();
  }, 300);
}
