"use strict";
const cards = [...document.querySelectorAll("article")];

// The card with the focus while it is in view, else the first that is. None before the first key.
function currentPlace() {
  const inView = (card) => {
    const { top, bottom } = card.getBoundingClientRect();
    return bottom > 40 && top < innerHeight;
  };
  const focused = document.activeElement.closest("article");
  if (focused && inView(focused)) return cards.indexOf(focused);
  return focused || scrollY > 0 ? cards.findIndex(inView) : -1;
}

function move(step) {
  const card = cards[Math.max(0, Math.min(cards.length - 1, currentPlace() + step))];
  card?.focus({ preventScroll: true });
  card?.scrollIntoView();
}

// Lights a block's box and its text together.
function light(target) {
  for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
  const place = target.closest("[data-place]")?.dataset.place;
  const pair = target.closest("article")?.querySelectorAll(`[data-place="${place}"]`) ?? [];
  if (pair.length > 1) for (const half of pair) half.classList.add("lit");
  return pair[1];
}

function markInContents(card) {
  document.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const link = document.querySelector(`nav a[href="#${card.id}"]`);
  link.setAttribute("aria-current", "true");
  link.scrollIntoView({ block: "nearest" });
}

const keys = {
  j: () => move(1),
  k: () => move(-1),
  b: () => document.body.classList.toggle("no-boxes"),
};
addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey || event.altKey)) keys[event.key]?.();
});
addEventListener("mouseover", (event) => light(event.target));
addEventListener("click", (event) => event.target.matches("rect") && light(event.target).focus());
addEventListener("focusin", (event) => {
  light(event.target);
  const card = event.target.closest("article");
  if (card) markInContents(card);
});
