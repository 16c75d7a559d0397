// Makes elements and keeps them up to date. A log's text enters the page only through `h`, as text
// nodes and attributes' values, so none of it is read as markup.

const HANDLERS = ["onclick", "onchange", "onfocus", "onpointerdown"];

export const byId = (id) => document.getElementById(id);

const isShown = (value) => value !== null && value !== undefined && value !== false && value !== "";
const nodesOf = (children) =>
  [children]
    .flat(Infinity)
    .filter(isShown)
    .map((each) => (each instanceof Node ? each : new Text(each)));

/** Returns an element such as "span.faint". The attributes may be left out. */
export function h(tagAndClasses, ...rest) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const element = document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (isShown(value)) element.setAttribute(name === "key" ? "data-key" : name, value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...nodesOf(rest));
  return element;
}

/**
 * Makes the parent's children like these, changing as little as it can.
 * So focus, selections and scroll positions outlast an update. A `key` says which child is which.
 */
export function patch(parent, children) {
  const unused = Map.groupBy(parent.childNodes, kindOf);
  const pairs = nodesOf(children).map((fresh) => [unused.get(kindOf(fresh))?.shift(), fresh]);
  for (const stale of [...unused.values()].flat()) stale.remove();
  let next = parent.firstChild;
  for (const [old, fresh] of pairs) {
    if (old) update(old, fresh);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? fresh, next);
  }
}

const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  patch(old, [...fresh.childNodes]);
}

/** Shows a value in a field, unless the reader is typing there. */
export function showValue(field, value) {
  if (field !== document.activeElement) field.value = value ?? "";
}

let noticeTimer = 0;

/** Says something for a few seconds, such as what an action did. */
export function notify(children, isTrouble = false) {
  const notice = byId("notice");
  patch(notice, children);
  notice.classList.toggle("trouble", isTrouble);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => patch(notice, []), 7000);
}
