"use strict";
// The current card, on which the keys act.
const MIN_VISIBLE_PIXELS = 48;
let current;

// Only one card is a tab stop, so that the buttons are one key away.
function makeCurrent(row) {
  current?.card.classList.remove("current");
  if (current) current.box.tabIndex = -1;
  current = row;
  current?.card.classList.add("current");
  if (current) current.box.tabIndex = 0;
}

// The heights that the toolbars cover at the top and at the bottom of the viewport.
function measureToolbars() {
  const measureIfPinned = (id) => (getComputedStyle(byId(id)).position === "static" ? 0 : byId(id).offsetHeight);
  return { top: measureIfPinned("controls"), bottom: measureIfPinned("save-controls") };
}

function isOnScreen(row, toolbars = measureToolbars()) {
  const { top, bottom } = row.card.getBoundingClientRect();
  return Math.min(bottom, innerHeight - toolbars.bottom) - Math.max(top, toolbars.top) >= MIN_VISIBLE_PIXELS;
}

// Keeps whatever is scrolled into view clear of the toolbars, whose heights change as they wrap.
function updateScrollMargin() {
  const { top, bottom } = measureToolbars();
  byId("cards").style.setProperty("--toolbar-margin", `${top}px 0 ${bottom}px`);
}

function focusCard(row) {
  if (!row) return;
  row.box.focus({ preventScroll: true });
  row.card.scrollIntoView({ block: "nearest" });
}

// Returns whether a key may act on the current card. If that is off screen, the key only moves to a visible one.
function ensureCurrentIsOnScreen() {
  if (!current) return false;
  if (isOnScreen(current)) return true;
  const toolbars = measureToolbars();
  focusCard(shown.find((row) => isOnScreen(row, toolbars)) ?? current);
  return false;
}

// The card above or below, or the last of its line if that is shorter.
function inNextLine(row, step) {
  const place = shown.indexOf(row);
  const beyond = step > 0 ? shown.slice(place) : shown.slice(0, place).reverse();
  const top = beyond.find(({ card }) => card.offsetTop !== row.card.offsetTop)?.card.offsetTop;
  return shown.findLast(({ card }) => card.offsetTop === top && card.offsetLeft <= row.card.offsetLeft);
}

// Such combinations belong to the browser, as Alt+Left does.
const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

function onCardKey(event, row) {
  const actions = {
    ArrowLeft: () => focusCard(shown[shown.indexOf(row) - 1]),
    ArrowRight: () => focusCard(shown[shown.indexOf(row) + 1]),
    ArrowUp: () => focusCard(inNextLine(row, -1)),
    ArrowDown: () => focusCard(inNextLine(row, 1)),
    Enter: () => view(row),
    " ": () => event.repeat || selectByHand(row, !row.box.checked),
  };
  const action = isRatingKey(event.key) ? () => setRating(row, Number(event.key)) : actions[event.key];
  if (!action || hasModifier(event)) return;
  event.preventDefault();
  if (ensureCurrentIsOnScreen()) action();
}
