// Gives each queue a colour, which it keeps in every view.

const PALETTE = [
  "#6c9bf2",
  "#4dbf97",
  "#b08cec",
  "#e9b949",
  "#4fbbd6",
  "#ec8ab2",
  "#9dbb50",
  "#c49a7c",
];
const NO_QUEUE = "#98a2b3";

const colours = new Map();

export function colourOf(queue) {
  if (!queue) return NO_QUEUE;
  if (!colours.has(queue)) colours.set(queue, PALETTE[colours.size % PALETTE.length]);
  return colours.get(queue);
}

/** Hands out colours in a fixed order. Parents and `default` often have no jobs, so come last. */
export function noteQueues(names) {
  const parents = new Set(names.map((name) => name.replace(/\.?[^.]*$/, "")));
  const isMinor = (name) => parents.has(name) || name === "default";
  names
    .toSorted()
    .sort((one, other) => isMinor(one) - isMinor(other))
    .forEach(colourOf);
}
