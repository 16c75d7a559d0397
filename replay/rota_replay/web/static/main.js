// Turns what the reader does with the pointer and the keys into changes of `view`.

const DRAG_THRESHOLD = 4;
const MARK_REACH = 6;

let frame = 0;

function refresh() {
  document.body.ariaBusy = "true";
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    drawAll();
    showNearby();
    document.body.ariaBusy = "false";
  });
}

function showRange(from, span) {
  const [start, end] = extent();
  span = Math.min(span, end - start);
  view.from = Math.min(Math.max(from, start), end - span);
  view.to = view.from + span;
  refresh();
}

function zoom(factor, around) {
  const span = view.to - view.from;
  const next = Math.max(span * factor, Math.min(span, byTime() ? 2000 : 4));
  showRange(around - ((around - view.from) * next) / span, next);
}

function goTo(position) {
  view.cursor = Math.min(Math.max(position, 0), last);
  const [place, span] = [view.places[view.cursor], view.to - view.from];
  showRange(place < view.from || place > view.to ? place - span / 2 : view.from, span);
}

function chooseAxis() {
  view.places = byId("axis").value === "time" ? times : ordinals;
  showRange(-Infinity, Infinity);
}

function barAt({ offsetX: x, offsetY: y }) {
  const [node, share] = nodeRows.at(y);
  const amount = share * node?.top;
  if (x < GUTTER) return undefined;
  return node?.bars.findLast((bar) =>
    bar.low <= amount && amount <= bar.high && xOf(bar.made) - 1 <= x && x <= xOf(bar.released) + 1);
}

function markAt({ offsetX: x, offsetY: y }) {
  const kinds = STRIPS[Math.floor((y - AXIS_HEIGHT) / STRIP_HEIGHT)]?.[1] ?? [];
  const here = positionAt(placeOfX(x));
  const distance = (position) => Math.abs(xOf(position) - x);
  return kinds
    .flatMap((kind) => [0, 1].map((next) => marks[kind][lastUpTo(marks[kind], here) + next]))
    .filter((position) => position !== undefined && distance(position) <= MARK_REACH)
    .sort((one, other) => distance(one) - distance(other))[0];
}

/** Returns what lies under the pointer, as its `text` and the `act` that a click on it performs. */
function targetOf(event) {
  if (event.target === nodeRows.canvas) {
    const [node] = nodeRows.at(event.offsetY);
    const job = barAt(event)?.job ?? NONE;
    if (job !== NONE) return { text: `${jobName(job)}\n${jobs[job].about}`, act: () => showJob(job) };
    if (node && event.offsetX < GUTTER) return { text: node.name, act: () => showNode(node) };
  } else if (event.target === byId("marks")) {
    const position = markAt(event);
    if (position === undefined) return null;
    const act = () => {
      goTo(position);
      if (facts.job[position] !== NONE) showJob(facts.job[position]);
    };
    return { text: factLine(position).lastChild.textContent, act };
  }
  return null;
}

function showTip(event) {
  const [tip, target] = [byId("tip"), targetOf(event)];
  tip.hidden = !target;
  tip.textContent = target?.text ?? "";
  tip.style.left = `${event.clientX + 14}px`;
  tip.style.top = `${event.clientY + 14}px`;
  event.target.style.cursor = target ? "pointer" : "grab";
}

function listenTo(canvas) {
  let drag = null;
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, from: view.from, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) return showTip(event);
    const [moved, span] = [event.clientX - drag.x, view.to - view.from];
    drag.moved ||= Math.abs(moved) > DRAG_THRESHOLD;
    if (drag.moved) showRange(drag.from - (moved / plotWidth()) * span, span);
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.moved) {
      if (event.offsetX >= GUTTER) goTo(positionAt(placeOfX(event.offsetX)));
      targetOf(event)?.act();
    }
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = () => (byId("tip").hidden = true);
  canvas.addEventListener("wheel", (event) => {
    if (event.offsetX < GUTTER) return; // Over the names, the wheel scrolls the rows.
    event.preventDefault();
    zoom(Math.exp(event.deltaY / 400), placeOfX(event.offsetX));
  }, { passive: false });
}

function listen() {
  document.querySelectorAll("canvas").forEach(listenTo);
  const atCursor = () => Math.min(Math.max(view.places[view.cursor], view.from), view.to);
  byId("zoom-in").onclick = () => zoom(0.5, atCursor());
  byId("zoom-out").onclick = () => zoom(2, atCursor());
  byId("zoom-all").onclick = byId("axis").onchange = chooseAxis;
  byId("back").onclick = () => goTo(view.cursor - 1);
  byId("forward").onclick = () => goTo(view.cursor + 1);
  byId("search").oninput = search;
  byId("nodes").onscroll = byId("queues").onscroll = refresh;
  byId("scrubber").oninput = ({ target }) => {
    view.cursor = positionAt(placeOfX(GUTTER + (target.value / target.max) * plotWidth()));
    refresh();
  };
  byId("resource").onchange = ({ target }) => {
    view.resource = target.value;
    refresh();
  };
  document.onkeydown = (event) => {
    if (event.key === "Escape") closeStory();
    if (event.target === byId("search") || event.target.tagName === "SELECT") return;
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) goTo(view.cursor + step);
    else if (event.key === "/") byId("search").focus();
    else return;
    event.preventDefault();
  };
  new ResizeObserver(refresh).observe(byId("charts"));
  matchMedia("(prefers-color-scheme: dark)").onchange = refresh;
}

function showHeader() {
  const duration = times[last] - times[0];
  const broken = log.violations.length;
  document.title = `${log.title} · Rota timeline`;
  byId("title").textContent = log.title;
  byId("summary").textContent = [
    counted(last + 1, "fact"),
    counted(log.job_count, "job"),
    counted(nodes.length, "node"),
    counted(marks.preemptions.length, "preemption"),
    duration && `${describeDuration(duration)} from ${isoTime(times[0]).slice(0, 19)} UTC`,
  ].filter(Boolean).join(" · ");
  byId("verdict").textContent = broken ? counted(broken, "violation") : "No rule broken";
  byId("verdict").classList.toggle("broken", broken > 0);
  const resources = [...new Set(queues.flatMap((queue) => Object.keys(queue.used)))].sort();
  byId("resource").append(...resources.map((name) => new Option(shortName(name), name)));
  view.resource = byId("resource").value = resources.includes("cpu_milli") ? "cpu_milli" : resources[0] ?? "";
  byId("resource").hidden = resources.length < 2;
  if (!duration) {
    byId("axis").value = "order";
    byId("axis").disabled = true;
  }
  if (broken) view.cursor = marks.violations[0];
}

showHeader();
showViolations();
listen();
chooseAxis();
