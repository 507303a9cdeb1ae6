// Polls the current screen and merges the response into the document. The console also works without this script.

const REQUEST_TIMEOUT_MS = 15_000;
const MAX_RETRY_DELAY_MS = 30_000;
/** Added to the polling interval to give the age at which a screen is reported as stale. */
const STALE_MARGIN_MS = 10_000;

const content = document.getElementById("content");
let updatedAt = Date.now();
let failure = null;
let failureCount = 0;
let nextPollAt = updatedAt + getIntervalMs();
let isPolling = false;

/** 0 if the screen is not polled. */
function getIntervalMs() {
  return Number(content?.dataset.refreshSeconds ?? 0) * 1000;
}

function requestScreen(url) {
  return fetch(url, { headers: { "x-headsync-poll": "1" }, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
}

function hasOpenDialog(node) {
  return node instanceof Element && node.matches(":popover-open, :has(:popover-open)");
}

/** Nodes with equal keys are merged in document order. */
function getMergeKey(node) {
  if (!(node instanceof Element)) return node.nodeName;
  // `getAttribute`, because an input named "id" shadows the `id` property of its form.
  return [node.nodeName, node.getAttribute("id") ?? node.getAttribute("class"), node.getAttribute("name")].join(" ");
}

function mergeAttributes(current, next) {
  for (const name of new Set([...current.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    // The user owns the `open` attribute of a <details>.
    if (name === "open" || value === current.getAttribute(name)) continue;
    if (value === null) current.removeAttribute(name);
    else current.setAttribute(name, value);
  }
}

function mergeChildren(current, next) {
  const unmatched = Map.groupBy(current.childNodes, getMergeKey);
  const children = [...next.childNodes].map((nextChild) => {
    const child = unmatched.get(getMergeKey(nextChild))?.shift();
    if (child) mergeNode(child, nextChild);
    return child ?? nextChild;
  });
  for (const child of [...unmatched.values()].flat()) {
    if (!hasOpenDialog(child)) child.remove();
  }
  let cursor = current.firstChild;
  for (const child of children) {
    // Moving a node would blur it and close its dialog, so its siblings move instead.
    if (child === cursor || child.contains(document.activeElement) || hasOpenDialog(child)) cursor = child.nextSibling;
    else current.insertBefore(child, cursor);
  }
}

/** Changes `current` in place, which keeps its focus, selection, scroll position and typed value. */
function mergeNode(current, next) {
  if (!(current instanceof Element)) {
    if (next.data.startsWith(current.data)) current.appendData(next.data.slice(current.length));
    else current.data = next.data;
  } else if (!current.matches(":popover-open")) {
    // An open dialog is skipped, so that the user confirms exactly what they have read.
    const isAtEnd = current.matches(".log > pre") && current.scrollHeight - current.scrollTop - current.clientHeight < 8;
    mergeAttributes(current, next);
    mergeChildren(current, next);
    if (isAtEnd) current.scrollTop = current.scrollHeight;
  }
}

/** Returns why the screen was not updated, or null. */
async function updateScreen() {
  const response = await requestScreen(location.href);
  if (response.status === 401) return "Your session has ended. Reload to sign in.";
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  const nextContent = next.getElementById("content");
  if (!response.ok || !nextContent) return `The server answered ${response.status}.`;
  mergeNode(content, nextContent);
  document.title = next.title;
  updatedAt = Date.now();
  return null;
}

async function pollIfDue() {
  if (isPolling || document.hidden || !getIntervalMs() || Date.now() < nextPollAt) return;
  isPolling = true;
  failure = await updateScreen().catch(() => "The server cannot be reached.");
  failureCount = failure ? failureCount + 1 : 0;
  nextPollAt = Date.now() + Math.min(getIntervalMs() * Math.max(failureCount, 1), MAX_RETRY_DELAY_MS);
  isPolling = false;
  showAge();
}

function formatAge(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

function showAge() {
  const age = Date.now() - updatedAt;
  const isLive = getIntervalMs() > 0 && !failure && age < getIntervalMs() + STALE_MARGIN_MS;
  const status = document.getElementById("live-status");
  status.dataset.state = isLive ? "live" : getIntervalMs() ? "stale" : "static";
  status.textContent = isLive ? "Live" : `Updated ${formatAge(age)} ago`;
  // The notice omits the age, because a screen reader announces each change of its text.
  const notice = document.getElementById("stale-notice");
  const text = failure ? `Live updates have stopped. ${failure}` : "";
  if (notice.textContent !== text) notice.textContent = text;
}

/** A browser omits the SameSite=Strict cookie when it follows a link from another site, but not from this page. */
async function resumeSession({ returnUrl }) {
  const response = await requestScreen(returnUrl).catch(() => null);
  if (response?.ok) location.replace(returnUrl);
}

if (content) {
  for (const log of document.querySelectorAll(".log > pre")) log.scrollTop = log.scrollHeight;
  document.addEventListener("visibilitychange", pollIfDue);
  setInterval(() => {
    showAge();
    pollIfDue();
  }, 500);
  showAge();
} else if (document.forms["sign-in"]) {
  await resumeSession(document.forms["sign-in"].dataset);
}
