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

// A rect's left, top, width and height, as fractions of the page.
function boxOf(rect) {
  return ["x", "y", "width", "height"].map((name) => Number(rect.getAttribute(name)));
}

// Enlarges a page so that the box fills the figure's width. `middle` is the height to show.
function zoomIn(figure, [left, top, width, height], middle = null) {
  const sheet = figure.firstElementChild;
  figure.style.height = `${Math.min(figure.offsetHeight, innerHeight - 16)}px`;
  figure.classList.add("zoomed");
  sheet.style.width = `${Math.min(400, Math.max(150, 94 / width))}%`;
  const [across, down] = [sheet.offsetWidth, sheet.offsetHeight];
  const { clientWidth, clientHeight } = figure;
  // A box that does not fit is shown from its start.
  figure.scrollLeft = left * across - Math.max(8, (clientWidth - width * across) / 2);
  figure.scrollTop =
    middle === null
      ? top * down - Math.max(8, (clientHeight - height * down) / 2)
      : middle * down - clientHeight / 2;
}

function toggleZoom(figure, box, middle) {
  if (!figure) return;
  if (!figure.classList.contains("zoomed")) return zoomIn(figure, box, middle);
  figure.classList.remove("zoomed");
  figure.style.height = figure.firstElementChild.style.width = "";
}

function zoomByKey() {
  const card = cards[Math.max(0, currentPlace())];
  const rect = card?.querySelector("rect.lit") ?? card?.querySelector("rect.doubt");
  toggleZoom(card?.querySelector("figure"), rect ? boxOf(rect) : [0, 0, 1, 1]);
}

function zoomByClick(figure, { target, clientX, clientY }) {
  const page = figure.firstElementChild.getBoundingClientRect();
  const [x, y] = [(clientX - page.left) / page.width, (clientY - page.top) / page.height];
  const block = target.matches("rect") && boxOf(target);
  if (block) light(target).focus();
  toggleZoom(figure, block && block[2] < 0.5 ? block : [x - 0.2, y, 0.4, 0], y);
}

// Each press shows the next of the places that a note is about.
function showDoubt(button) {
  const card = button.closest("article");
  const places = card.querySelectorAll(`rect[data-note="${button.dataset.note}"]`);
  const turn = Number(button.dataset.turn ?? 0);
  button.dataset.turn = turn + 1;
  zoomIn(card.querySelector("figure"), boxOf(places[turn % places.length]));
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
  z: zoomByKey,
};
addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey || event.altKey)) keys[event.key]?.();
});
addEventListener("mouseover", (event) => light(event.target));
addEventListener("click", (event) => {
  const sheet = event.target.closest(".sheet");
  if (sheet) zoomByClick(sheet.parentElement, event);
  if (event.target.matches("button")) showDoubt(event.target);
});
addEventListener("focusin", (event) => {
  light(event.target);
  const card = event.target.closest("article");
  if (card) markInContents(card);
  // A zoomed page follows the text.
  const rect = card?.querySelector(".zoomed rect.lit");
  if (rect) zoomIn(rect.closest("figure"), boxOf(rect));
});
