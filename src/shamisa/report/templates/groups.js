"use strict";
// Groups of copies and near frames. A group's best has rank 1, and the others are its spares.
const isSpare = (row) => row.rank > 1;

function noteGroups() {
  const withSpares = new Set(rows.filter(isSpare).map((row) => row.group));
  for (const row of rows) row.hasSpares = withSpares.has(row.group);
}

function rankInWords(row) {
  if (!row.hasSpares) return "";
  return `group ${row.group}: ${isSpare(row) ? `no. ${row.rank}` : "best"}${row.isKept && isSpare(row) ? ", kept" : ""}`;
}

// Each group starts a line. The pictures that stand alone fill the lines after the last.
function startLines(byGroup) {
  shown.forEach((row, place) => {
    const before = shown[place - 1];
    row.card.classList.toggle("starts-line", byGroup && Boolean(before?.hasSpares) && before.group !== row.group);
  });
}

// Returns the selection changes that leave at least one member unselected. `members` includes the hidden ones.
function planSpareSelection(members) {
  const best = members.find((row) => !isSpare(row));
  const unselected = members.filter((row) => !row.box.checked);
  // Selecting all but one spare, with it and the best in view, also chooses that spare.
  const isBestReplaced = best?.box.checked && unselected.length === 1 && !best.card.hidden && !unselected[0].card.hidden;
  const keepers = isBestReplaced ? unselected : unselected.filter((row) => row.isKept);
  const spares = members.filter((row) => isSpare(row) && !row.card.hidden && !keepers.includes(row));
  const changes = spares.map((row) => [row, "selected"]);
  return best?.box.checked && !keepers.length ? [...changes, [best, ""]] : changes;
}

const listGroups = () => [...Map.groupBy(rows.filter((row) => row.hasSpares), (row) => row.group).values()];

function selectSpares(targetRows) {
  const groupNumbers = new Set(targetRows.map((row) => row.group));
  const groups = listGroups().filter(([first]) => groupNumbers.has(first.group));
  changeSelection("select spares", groups.flatMap(planSpareSelection));
}

function countFullySelectedGroups() {
  return listGroups().filter((members) => !members.every(isSpare) && members.every((row) => row.box.checked)).length;
}

function selectSparesByKey(event) {
  if (event.key.toLowerCase() !== "s" || hasModifier(event) || event.target.tagName === "SELECT") return;
  if (event.shiftKey) selectSpares(shown);
  else if (viewer.open) selectSpares([viewed]);
  else if (ensureCurrentIsOnScreen()) selectSpares([current]);
}
