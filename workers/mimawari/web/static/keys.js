// A key presses the control that names it in data-key, if that control is on the screen.
"use strict";

const isTyping = (target) => target.isContentEditable || target.matches("textarea, select, input:not([type=checkbox])");

document.addEventListener("keydown", (event) => {
  // Safari ends a composition before the keydown that ends it, which only its key code shows.
  if (event.isComposing || event.keyCode === 229 || event.ctrlKey || event.metaKey || event.altKey) return;
  if (isTyping(event.target)) {
    if (event.key !== "Escape") return;
    event.target.closest(".escalation")?.setAttribute("hidden", "");
    return event.target.blur();
  }
  // A key that is held down must not judge the comments that follow.
  if (event.repeat || document.querySelector(":popover-open")) return;
  const named = document.querySelectorAll(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  const control = [...named].find((each) => each.checkVisibility());
  if (control) {
    event.preventDefault();
    control.click();
  }
});

document.addEventListener("click", ({ target }) => {
  const control = target.closest("button");
  if (!control) return;
  const within = control.closest(".card, main");
  if ("reveal" in control.dataset) within.classList.toggle("revealed");
  if ("back" in control.dataset) history.back();
  if (control.dataset.opens) {
    const form = within.querySelector(control.dataset.opens);
    form.hidden = false;
    form.querySelector("input:not([type=hidden])").focus();
  }
});

for (const link of document.querySelectorAll("[data-last-desk]")) link.search = sessionStorage.getItem("desk") ?? "";
