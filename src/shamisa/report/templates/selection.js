"use strict";
// The selection and its undo history. A row is "selected", "kept" if the user deselected it by hand, or "".
const MAX_UNDO_STEPS = 20;
let undoHistory = [];

const selection = () => rows.filter((row) => row.box.checked);
const getSelectionState = (row) => (row.box.checked ? "selected" : row.isKept ? "kept" : "");

function setSelectionState(row, state) {
  row.box.checked = state === "selected";
  row.isKept = state === "kept";
  row.rankLabel.textContent = rankInWords(row);
}

function applySelectionStates(entries) {
  const states = new Map(entries);
  for (const row of rows.filter(({ key }) => states.has(key))) setSelectionState(row, states.get(row.key));
}

function selectByHand(row, isSelected) {
  setSelectionState(row, isSelected ? "selected" : "kept");
  report();
}

// `changes` holds [row, state] pairs, which are applied as one undo step.
function changeSelection(label, changes) {
  const effective = changes.filter(([row, state]) => state !== getSelectionState(row));
  if (effective.length) pushUndo({ label, states: effective.map(([row]) => [row.key, getSelectionState(row)]) });
  for (const [row, state] of effective) setSelectionState(row, state);
  report();
}

function pushUndo(step) {
  undoHistory = [...undoHistory, step].slice(-MAX_UNDO_STEPS);
}

function undoLastStep() {
  const step = undoHistory.pop();
  applySelectionStates(step.states);
  report();
  if (step.ratings) restoreRatings(step.ratings);
  if (!undoHistory.length) byId("save").focus();
}
