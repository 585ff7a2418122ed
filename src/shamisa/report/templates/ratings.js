"use strict";
// Ratings from 1 to 5. They are kept in localStorage by content digest, so they follow an image and not its name.
const RATINGS = `shamisa ratings ${location.pathname}`;
const MAX_RATING = 5;
let ratings = storedRatings() ?? new Map();

function storedRatings() {
  try {
    return new Map(JSON.parse(localStorage.getItem(RATINGS)));
  } catch {
    return undefined; // Storage may be switched off. Ratings then last until the page is left.
  }
}

// A file that became unreadable after it was scored has no digest.
const getRatingKey = (row) => row.digest ?? row.key;
const getRating = (row) => ratings.get(getRatingKey(row)) ?? 0;
const ratedRows = () => rows.filter((row) => !row.in_shard && getRating(row));
// Earlier releases keyed ratings by path. The file may have been replaced since, so only the user can import them.
const getRowsRatedByPath = () => rows.filter((row) => ratings.has(row.path));

// A click on the current rating removes it.
function createStarButtons(container, getRow) {
  for (let rating = 1; rating <= MAX_RATING; rating++) {
    const button = make("button", { tabIndex: -1, ariaLabel: `Rate ${rating} of ${MAX_RATING}` });
    button.onmousedown = (event) => event.preventDefault(); // Space must not activate a star that was clicked.
    button.onclick = () => {
      const row = getRow();
      if (!viewer.open) row.box.focus({ preventScroll: true });
      setRating(row, rating === getRating(row) ? 0 : rating);
    };
    container.append(button);
  }
}

function renderStars(container, row) {
  container.hidden = row.in_shard;
  if (container.dataset.rating === String(getRating(row))) return;
  container.dataset.rating = getRating(row);
  [...container.children].forEach((button, index) => {
    button.textContent = index < getRating(row) ? "★" : "";
    button.ariaPressed = index + 1 === getRating(row);
  });
}

function renderRatingButton(id, count, formatLabel) {
  byId(id).hidden = !count;
  byId(id).textContent = formatLabel(formatCount(count, "rating"));
}

function showRatings() {
  for (const row of rows) renderStars(row.stars, row);
  if (viewed) renderStars(byId("viewer-stars"), viewed);
  renderRatingButton("save-ratings", ratedRows().length, (count) => `Save ${count}`);
  renderRatingButton("import-ratings", getRowsRatedByPath().length, (count) => `Import ${count} by file name`);
  byId("clear-ratings").hidden = !ratings.size;
}

function updateRatings(applyChange) {
  // Another tab may have rated since.
  ratings = new Map([...ratings, ...(storedRatings() ?? [])]);
  applyChange();
  try {
    localStorage.setItem(RATINGS, JSON.stringify([...ratings]));
  } catch {
    byId("status").textContent = "This browser does not keep ratings, so save them before you leave.";
  }
  showRatings();
}

// A rating of 0 removes it.
function setRating(row, rating) {
  if (row.in_shard) {
    byId("status").textContent = "Unpack the shard to rate its pictures: a table can only name files.";
    return;
  }
  updateRatings(() => (rating ? ratings.set(getRatingKey(row), rating) : ratings.delete(getRatingKey(row))));
}

const isRatingKey = (key) => /^[0-5]$/.test(key);

function clearRatings() {
  updateRatings(() => {
    pushUndo({ label: "clear ratings", ratings: [...ratings] });
    ratings.clear();
    report();
  });
}

// Ratings that were given in the meantime take precedence.
function restoreRatings(entries) {
  updateRatings(() => (ratings = new Map([...entries, ...ratings])));
}

function importRatingsByPath() {
  updateRatings(() => {
    for (const row of getRowsRatedByPath()) {
      if (!getRating(row)) ratings.set(getRatingKey(row), ratings.get(row.path));
      ratings.delete(row.path);
    }
  });
}

// The table lands among the downloads, so it needs full paths. They come from the page's own address, so that a page
// that is passed on does not tell where its pictures were kept.
function fullPath(path) {
  if (/^([/\\]|[a-z]:)/i.test(path)) return path;
  if (location.protocol !== "file:") return `./${path}`;
  const folder = new URL(byId("save-ratings").dataset.workingFolder, location.href);
  const server = folder.host ? `//${folder.host}` : "";
  return server + decodeURIComponent(folder.pathname).replace(/^\/(?=[a-z]:)/i, "") + path;
}

function saveRatings() {
  const lines = ratedRows().map((row) => `"${fullPath(row.path).replaceAll('"', '""')}",${getRating(row)}\n`);
  download("ratings.csv", ["image,rating\n", ...lines]);
}

// Another tab of this page has rated.
addEventListener("storage", () => {
  ratings = storedRatings() ?? ratings;
  showRatings();
});
