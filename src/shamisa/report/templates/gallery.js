"use strict";
const byId = (id) => document.getElementById(id);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const rows = JSON.parse(byId("data").textContent);
const viewer = byId("viewer");
const orders = {
  worst: (a, b) => a.score - b.score,
  best: (a, b) => b.score - a.score,
  name: (a, b) => a.path.localeCompare(b.path, undefined, { numeric: true }),
  focus: (a, b) => a.focus - b.focus,
  groups: (a, b) => b.hasSpares - a.hasSpares || a.group - b.group || a.rank - b.rank,
};
const MENUS = ["threshold", "side", "sort", "fault"];
const inWords = (name) => name.replace("_", " ");
const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
let shown = [];
let viewed;

// A picture is decoded only when it nears the screen, which keeps thousands of them quick.
const rowOf = new Map();
const nearScreen = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    target.querySelector("img").src = rowOf.get(target).picture ?? "";
    nearScreen.unobserve(target);
  }
}, { rootMargin: "600px" });

noteGroups();
for (const row of rows) {
  const open = make("button", { className: "open", tabIndex: -1, ariaLabel: "Show larger", onclick: () => view(row) });
  const caption = make("label");
  open.append(make("img", { alt: "" }));
  // A browser would restore ticks by their place in the page, which sorting changes.
  row.box = make("input", { type: "checkbox", autocomplete: "off", tabIndex: -1 });
  row.box.onchange = () => selectByHand(row, row.box.checked);
  row.box.onkeydown = (event) => onCardKey(event, row);
  // onCardKey handles Space, and some browsers would toggle the box again on keyup.
  row.box.onkeyup = (event) => {
    if (event.key === " ") event.preventDefault();
  };
  row.box.onfocus = () => makeCurrent(row);
  row.note = make("small");
  row.stars = make("div", { className: "stars" });
  createStarButtons(row.stars, () => row);
  row.rankLabel = make("span", { className: "rank", textContent: rankInWords(row) });
  row.key = JSON.stringify([row.path, row.repeat, row.digest ?? row.score]);
  caption.append(row.box, make("b", { textContent: row.score.toFixed(1) }), row.rankLabel);
  caption.append(make("i", { textContent: inWords(row.fault ?? "") }), row.note, make("bdi", { textContent: row.path }));
  row.card = make("figure");
  row.card.append(open, row.stars, caption);
  rowOf.set(row.card, row);
  nearScreen.observe(row.card);
}

// The tab remembers the menus, the selection and the current card. An image is identified by its path and content.
const STORE = `shamisa ${location.pathname}`;

function remember() {
  const menus = Object.fromEntries(MENUS.map((id) => [id, byId(id).value]));
  const states = rows.filter(getSelectionState).map((row) => [row.key, getSelectionState(row)]);
  try {
    sessionStorage.setItem(STORE, JSON.stringify({ menus, states, undoHistory, currentKey: current?.key }));
  } catch {
    // Storage may be switched off. The page then starts afresh each time.
  }
}

function remembered() {
  try {
    return JSON.parse(sessionStorage.getItem(STORE)) ?? {};
  } catch {
    return {};
  }
}

function restore() {
  const state = remembered();
  for (const [id, value] of Object.entries(state.menus ?? {})) {
    byId(id).value = value;
    // A page that was written again may lack that option.
    if (byId(id).selectedIndex < 0) byId(id).selectedIndex = 0;
  }
  applySelectionStates(state.states);
  undoHistory = state.undoHistory ?? [];
  makeCurrent(rows.find((row) => row.key === state.currentKey));
  sort();
}

function hasFault(row, fault) {
  if (fault === "any") return true;
  if (fault === "") return !row.fault;
  return row[fault] >= Number(byId("fault").dataset.visible);
}

function sort() {
  rows.sort(orders[byId("sort").value]);
  byId("cards").replaceChildren(...rows.map((row) => row.card));
  filter();
}

function filter() {
  const threshold = byId("threshold").valueAsNumber;
  const fault = byId("fault").value;
  const passes = (score) => score < threshold === (byId("side").value === "below");
  for (const row of rows) {
    row.card.hidden = !passes(row.score) || !hasFault(row, fault);
    const asked = [byId("sort").value, fault].filter((name) => typeof row[name] === "number");
    row.note.textContent = asked.map((name) => `${inWords(name)} ${Math.round(row[name])}`).join(", ");
  }
  document.querySelectorAll(".histogram span").forEach((bar, index) => bar.classList.toggle("out", !passes(2 * index + 1)));
  byId("threshold-value").textContent = threshold;
  shown = rows.filter((row) => !row.card.hidden);
  startLines(byId("sort").value === "groups");
  if (!shown.includes(current)) makeCurrent(shown[0]);
  report();
}

function report() {
  const selected = selection();
  const hidden = selected.filter((row) => row.card.hidden).length;
  const groupCount = countFullySelectedGroups();
  const hiddenNote = hidden ? ` (${hidden} hidden)` : "";
  const groupNote = groupCount ? `, including every image of ${formatCount(groupCount, "group")}` : "";
  byId("status").textContent = `${shown.length} shown, ${selected.length} selected${hiddenNote}${groupNote}`;
  byId("save").disabled = !selected.length;
  byId("undo").hidden = !undoHistory.length;
  byId("undo").textContent = `Undo ${undoHistory.at(-1)?.label ?? ""}`;
  byId("viewer-selected").checked = viewed?.box.checked;
  remember();
}

function view(row) {
  if (!row) return;
  viewed = row;
  for (const image of viewer.querySelectorAll("img")) image.src = row.picture ?? "";
  makeCurrent(row);
  byId("viewer-position").textContent = `${shown.indexOf(row) + 1} of ${shown.length}`;
  byId("viewer-path").textContent = row.path;
  byId("viewer-values").textContent = Object.entries(row)
    .filter(([name, value]) => typeof value === "number" && name !== "repeat")
    .map(([name, value]) => `${inWords(name)} ${Math.round(value)}`)
    .join(", ");
  byId("viewer-selected").checked = row.box.checked;
  renderStars(byId("viewer-stars"), row);
  if (!viewer.open) viewer.showModal();
}

// The canvas gets the picture's shape, so that both fit their box alike.
function paint(canvas, map, picture) {
  const cells = make("canvas", { width: map[0].length, height: map.length });
  const context = cells.getContext("2d");
  map.forEach((line, y) => line.forEach((value, x) => {
    context.fillStyle = `color-mix(in srgb, ${value < 50 ? "#a50026" : "#313695"} ${2 * Math.abs(value - 50)}%, #ffffbf)`;
    context.fillRect(x, y, 1, 1);
  }));
  Object.assign(canvas, { width: picture.naturalWidth, height: picture.naturalHeight });
  canvas.getContext("2d").drawImage(cells, 0, 0, canvas.width, canvas.height);
}

function save() {
  // "./" keeps a name from reading as an option, and NUL keeps one with a line break from reading as two.
  const paths = selection().map((row) => row.path.replace(/^-/, "./-"));
  const end = paths.some((path) => /[\r\n]/.test(path)) ? "\0" : "\n";
  download(end === "\n" ? "selected.txt" : "selected-nul.txt", paths.map((path) => path + end));
}

function download(name, lines) {
  // Lone surrogates stand for the bytes of a name that is not UTF-8.
  const parts = lines.flatMap((line) => line.split(/([\udc80-\udcff])/u))
    .map((part) => (/^[\udc80-\udcff]$/u.test(part) ? Uint8Array.of(part.charCodeAt(0) & 255) : part));
  const href = URL.createObjectURL(new Blob(parts, { type: name.endsWith(".csv") ? "text/csv" : "text/plain" }));
  make("a", { href, download: name }).click();
}

const move = (step) => view(shown[shown.indexOf(viewed) + step]);
viewer.onkeydown = (event) => {
  if (hasModifier(event)) return;
  if (isRatingKey(event.key)) setRating(viewed, Number(event.key));
  else move({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? NaN);
};
viewer.onclose = () => focusCard(viewed);
createStarButtons(byId("viewer-stars"), () => viewed);
byId("previous").onclick = () => move(-1);
byId("next").onclick = () => move(1);
byId("close").onclick = () => viewer.close();
byId("viewer-selected").onchange = (event) => selectByHand(viewed, event.target.checked);
viewer.querySelector("img").onload = ({ target }) => paint(viewer.querySelector("canvas"), viewed.map, target);
byId("threshold").oninput = filter;
byId("side").onchange = byId("fault").onchange = byId("sort").onchange = () => {
  makeCurrent(undefined);
  sort();
  scrollTo(0, 0);
};
byId("select-shown").onclick = () => changeSelection("select these", shown.map((row) => [row, "selected"]));
byId("select-spares").onclick = () => selectSpares(shown);
document.onkeydown = selectSparesByKey;
byId("clear").onclick = () => changeSelection("clear", rows.map((row) => [row, ""]));
byId("undo").onclick = undoLastStep;
byId("save").onclick = save;
byId("save-ratings").onclick = saveRatings;
byId("clear-ratings").onclick = clearRatings;
byId("import-ratings").onclick = importRatingsByPath;
const toolbarObserver = new ResizeObserver(updateScrollMargin);
for (const id of ["controls", "save-controls"]) toolbarObserver.observe(byId(id));
addEventListener("pagehide", remember);
restore();
showRatings();
current?.box.focus({ preventScroll: true }); // So that the keys work at once.
