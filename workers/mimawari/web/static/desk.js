// The review desk. The style sheet shows the first card that is not done, so the next one appears at once.
// Acts go to the server one at a time, and each answer says which cards this reviewer holds.
"use strict";

const [desk, status, alerts, undo] = ["desk", "status", "alerts", "undo"].map((id) => document.getElementById(id));
const RENEW = 20_000, POLL = 3_000, AWAY = 600_000, SETTLE = 800, TIME_OUT = 15_000;
const undoable = [];
let line = Promise.resolve(), pending = 0, undoing = 0;
let shownAt = Date.now(), activeAt = Date.now(), sentAt = Date.now(), deafUntil = 0;

const cards = () => [...desk.querySelectorAll(".card")];
const current = () => desk.querySelector(".card:not(.done)");

function warn(fill) {
  const notice = Object.assign(document.createElement("p"), { className: "notice bad" });
  fill(notice);
  notice.addEventListener("click", () => notice.remove());
  alerts.append(notice);
  setTimeout(() => notice.remove(), 60_000);
}

function begin() {
  shownAt = Date.now();
  scrollTo(0, 0);
}

function enqueue(work) {
  pending += 1;
  line = line.then(work).finally(() => {
    pending -= 1;
    undo.disabled = !undoable.length;
  });
}

async function send(fields, acted) {
  sentAt = Date.now();
  const body = new URLSearchParams(fields);
  body.set("csrf", desk.dataset.csrf);
  for (const card of cards()) if (card !== acted) body.append("have", card.dataset.name);
  let response, answer;
  try {
    const signal = AbortSignal.timeout(TIME_OUT);
    response = await fetch(`/review/act${location.search}`, { method: "POST", body, signal, keepalive: true });
    answer = await response.json();
  } catch {
    const isSignedOut = response?.redirected || response?.status === 403;
    if (isSignedOut) activeAt = 0;
    else if (body.get("act") === "renew") return;
    acted?.classList.remove("done");
    deafUntil = Date.now() + SETTLE;
    return warn((notice) => (notice.textContent = desk.dataset[isSignedOut ? "signedOut" : "unsaved"]));
  }
  arrange(answer, acted);
  if (!response.ok) warn((notice) => (notice.innerHTML = answer.notice));
  else if (answer.notice) status.innerHTML = answer.notice;
  return { ok: response.ok, deed: answer.deed };
}

function arrange(answer, acted) {
  const before = current();
  acted?.remove();
  // One stays while a note is typed into it, or the rest of the note would be keys that decide the next.
  const gone = (card) => !answer.held.includes(card.dataset.name) && !card.matches(".done, :has(input:focus)");
  for (const card of cards().filter(gone)) card.remove();
  desk.insertAdjacentHTML("beforeend", answer.cards);
  desk.prepend(...cards().filter((card) => answer.first.includes(card.dataset.name)));
  if (current() === before) return;
  begin();
  if (before && !answer.first.length) {
    // A key that was meant for the card that went must not decide the one that came.
    deafUntil = Date.now() + SETTLE;
    status.textContent = "";
    warn((notice) => (notice.textContent = desk.dataset.replaced));
  }
}

desk.addEventListener("submit", (event) => {
  event.preventDefault();
  if (undoing || Date.now() < deafUntil) return;
  const card = event.target.closest(".card");
  const fields = new FormData(event.target, event.submitter);
  fields.set("seconds", Math.round((Date.now() - shownAt) / 1000));
  card.classList.add("done");
  document.activeElement.blur();
  begin();
  undo.disabled = false;
  enqueue(async () => {
    const outcome = await send(fields, card);
    // After a failure, undo must not reach back to the verdict before it.
    if (outcome?.ok) undoable.push({ act: "undo", seen: fields.get("seen"), deed: outcome.deed ?? "" });
    else undoable.length = 0;
  });
});

// Until the undone comment is back on the screen, a key would decide another.
undo.addEventListener("click", () => {
  undoing += 1;
  enqueue(async () => {
    const last = undoable.pop();
    const outcome = last && (await send(last));
    if (last && !outcome) undoable.push(last);
    if (!outcome?.ok) deafUntil = Date.now() + SETTLE;
    undoing -= 1;
  });
});

// Claims last while someone is here. When they leave, the items go back to the queue.
for (const sign of ["keydown", "pointerdown", "pointermove"]) addEventListener(sign, () => (activeAt = Date.now()));
setInterval(() => {
  const now = Date.now();
  const isDue = now - sentAt >= (current() ? RENEW : POLL);
  if (isDue && !pending && !document.hidden && now - activeAt < AWAY) enqueue(() => send({ act: "renew" }));
}, 500);
addEventListener("beforeunload", (event) => pending > 1 && event.preventDefault());
sessionStorage.setItem("desk", location.search);
