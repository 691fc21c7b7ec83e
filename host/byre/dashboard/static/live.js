// Keeps a page current. Every page also works without it.
"use strict";

const POLL_MS = 500;
const TIMEOUT_MS = 8000;
const FLASH_MS = 8000;

// Make `old` match `fresh` in place, so that what is typed, focused or unfolded stays so.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-still") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unmatched = new Map();
  const key = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""} ${node.getAttribute?.("name") ?? ""}`;
  for (const child of old.childNodes) {
    if (!unmatched.has(key(child))) unmatched.set(key(child), []);
    unmatched.get(key(child)).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unmatched.get(key(child))?.shift();
    if (match) morph(match, child);
    return match ?? child;
  });
  for (const child of [...unmatched.values()].flat()) child.remove();
  // Moving an element takes the focus from it, so that one stays and the others move around it.
  const anchor = wanted.findIndex((child) => child.contains(document.activeElement));
  if (anchor >= 0) {
    wanted[anchor].before(...wanted.slice(0, anchor));
    wanted[anchor].after(...wanted.slice(anchor + 1));
  } else {
    wanted.forEach((child, i) => old.childNodes[i] === child || old.insertBefore(child, old.childNodes[i] ?? null));
  }
}

function showStale(stale) {
  document.getElementById("stale").hidden = !stale;
  document.body.classList.toggle("stale", stale);
}

let pressing = false; // nothing may move between a press and its click
addEventListener("pointerdown", () => (pressing = true));
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(end, () => (pressing = false));

async function refresh() {
  const headers = { "X-Revision": document.body.dataset.revision };
  const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  if (response.status === 204) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (pressing) return;
  morph(document.querySelector("main"), page.querySelector("main"));
  document.title = page.title;
  document.body.dataset.revision = response.headers.get("X-Revision");
}

async function keepLive() {
  const began = performance.now();
  if (!document.hidden) await refresh().then(() => showStale(false), () => showStale(true));
  setTimeout(keepLive, Math.max(POLL_MS, 2 * (performance.now() - began))); // a slow page is asked for less often
}
if (document.body.dataset.revision) setTimeout(keepLive, POLL_MS);

addEventListener("click", (event) => {
  const question = event.target.dataset?.confirm;
  if (question && !confirm(question)) event.preventDefault();
  event.target.closest(".flashes")?.classList.add("read");
});

// A warning stays in view wherever the page opens, until it is tapped or has had time to be read.
setTimeout(() => document.querySelector(".flashes")?.classList.add("read"), FLASH_MS);

// Print sends the report's form first, so that the paper has the dates that were typed.
function printIfAsked() {
  if (location.hash !== "#print") return;
  history.replaceState(null, "", location.pathname + location.search);
  print();
}
for (const moment of ["load", "hashchange"]) addEventListener(moment, printIfAsked);

// An event, such as a calving, carries its own value.
const what = document.querySelector("select[name=what]");
if (what) {
  const showValue = () => (document.getElementById("value").hidden = what.value.includes("="));
  what.addEventListener("change", showValue);
  showValue();
}
