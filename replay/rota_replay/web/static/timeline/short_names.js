// Shortens long names so that they can still be told apart.

function sharedLength(one, other = "") {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}

/** Returns a map from each name to a distinct one of at most `room` characters. */
export function shortNames(names, room) {
  const sorted = names.toSorted();
  const [short, uses] = [new Map(), new Map()];
  sorted.forEach((name, index) => {
    const differsAt = Math.max(
      sharedLength(name, sorted[index - 1]),
      sharedLength(name, sorted[index + 1]),
    );
    const text = name.length > room ? cut(name, room, differsAt) : name;
    uses.set(text, (uses.get(text) ?? 0) + 1);
    const suffix = ` (${uses.get(text)})`;
    short.set(name, uses.get(text) > 1 ? text.slice(0, room - suffix.length) + suffix : text);
  });
  return short;
}

/** Keeps the name's start, and the part up to the end of the word that sets it apart. */
function cut(name, room, differsAt) {
  const wordEnd = differsAt + /^.?[a-z\d]{0,4}/is.exec(name.slice(differsAt))[0].length;
  if (wordEnd < room) return `${name.slice(0, room - 1)}…`;
  const [head, after] = [Math.floor(room / 3), wordEnd < name.length ? "…" : ""];
  const kept = room - head - 1 - after.length;
  return `${name.slice(0, head)}…${name.slice(wordEnd - kept, wordEnd)}${after}`;
}
