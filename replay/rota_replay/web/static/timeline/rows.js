// A scrolling list of named rows, on a canvas that is only as tall as its window.

import { chart, MARGIN } from "rota/timeline/chart.js";
import { drawGrid, drawRule, freshPen, theme, write } from "rota/timeline/pen.js";
import { shortNames } from "rota/timeline/short_names.js";

const PADDING = 4;
export const LETTER_WIDTH = 8;

export class Rows {
  items = [];
  #names = { items: null, room: 0, short: null };

  /** `drawRow` paints one item, and returns the figures to write under its name. */
  constructor(box, least, most, drawRow) {
    Object.assign(this, { box, least, most, drawRow, canvas: box.firstElementChild });
  }

  get rowHeight() {
    return Math.min(
      Math.max(Math.floor(this.box.clientHeight / this.items.length), this.least),
      this.most,
    );
  }

  draw(items) {
    this.items = items;
    const { box, rowHeight } = this;
    const [height, room] = [box.clientHeight, chart.gutter - MARGIN - 10];
    box.lastElementChild.style.height = `${Math.max(items.length * rowHeight - height, 0)}px`;
    const pen = freshPen(this.canvas, height);
    const short = this.#shortNames(Math.floor(room / LETTER_WIDTH));
    const labels = [];
    drawGrid(pen, 0, Math.min(height, items.length * rowHeight));
    for (let row = Math.floor(box.scrollTop / rowHeight); row < items.length; row++) {
      const top = row * rowHeight - box.scrollTop;
      if (top > height) break;
      drawRule(pen, top);
      const figures = this.drawRow(pen, items[row], top + PADDING, rowHeight - 2 * PADDING + 1);
      const name = short.get(items[row].name);
      pen.font = `600 12px ${theme("font")}`;
      pen.fillStyle = theme("ink");
      pen.fillText(name, MARGIN, top + 12, room);
      write(pen, figures, MARGIN, top + 26, theme("faint"), room);
      labels.push(`${name}: ${figures}`);
    }
    this.canvas.ariaLabel = labels.join("; ");
  }

  #shortNames(room) {
    const { items } = this;
    if (this.#names.items !== items || this.#names.room !== room) {
      this.#names = {
        items,
        room,
        short: shortNames(
          items.map((item) => item.name),
          room,
        ),
      };
    }
    return this.#names.short;
  }

  /** Returns the item at this height of the canvas, and how far up its row that is, from 0 to 1. */
  at(y) {
    const offset = y + this.box.scrollTop;
    const down = (offset % this.rowHeight) - PADDING;
    return [
      this.items[Math.floor(offset / this.rowHeight)],
      1 - down / (this.rowHeight - 2 * PADDING + 1),
    ];
  }

  /** Scrolls to the first of these items, unless one of them is in sight. */
  reveal(wanted) {
    const { scrollTop, clientHeight } = this.box;
    const tops = wanted.map((item) => this.items.indexOf(item) * this.rowHeight);
    const isInSight = (top) => top >= scrollTop && top + this.rowHeight <= scrollTop + clientHeight;
    if (tops.length && !tops.some(isInSight)) this.box.scrollTop = tops[0];
  }
}
