/** Tiles are powers of two, so ticks at such steps fall on their edges. */
function ticks(length, room) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(length / room)));
  return Array.from({ length: Math.ceil(length / step) }, (_, i) => i * step);
}

function heatMap({ buffer, shape, cell, cells }) {
  const columns = shape.at(-1) ?? 1;
  const rows = shape.slice(0, -1).reduce((a, b) => a * b, 1);
  const [left, top, side] = [46, 18, 310];
  // Elements are square where that leaves both axes readable.
  const longest = Math.max(rows, columns, 8);
  const extent = (length, count) => Math.max((side * length) / longest, 36, 3 * count);
  const [width, height] = [extent(columns, cells[0].length), extent(rows, cells.length)];
  const x = (column) => left + (width * column) / columns;
  const y = (row) => top + (height * row) / rows;
  const span = (from, to) => (to - from > 1 ? `${from} to ${to - 1}` : from);

  const marks = cells.flatMap((shares, i) =>
    shares.map((share, j) => {
      if (!share) return null;
      const [r0, c0] = [i * cell[0], j * cell[1]];
      const [r1, c1] = [Math.min(r0 + cell[0], rows), Math.min(c0 + cell[1], columns)];
      const box = { x: x(c0), y: y(r0), width: Math.max(x(c1) - x(c0), 2), height: Math.max(y(r1) - y(r0), 2) };
      const about = `row ${span(r0, r1)}, column ${span(c0, c1)}: ${Math.round(100 * share)}% wrong`;
      return svg("rect", { class: "wrong", ...box, "fill-opacity": 0.4 + 0.6 * share }, svg("title", {}, about));
    }),
  );
  const across = ticks(columns, width / (14 + 8 * String(columns).length)).map((c) => [
    svg("line", { class: "rule", x1: x(c), x2: x(c), y1: top - 4, y2: top + height }),
    svg("text", { x: x(c) + 2, y: top - 6 }, c),
  ]);
  const down = ticks(rows, height / 28).map((r) => [
    svg("line", { class: "rule", x1: left - 4, x2: left + width, y1: y(r), y2: y(r) }),
    svg("text", { x: left - 6, y: y(r) + 10, "text-anchor": "end" }, r),
  ]);
  const [w, h] = [left + width + 14, top + height + 4];
  const frame = { width: w, height: h, viewBox: `0 0 ${w} ${h}`, role: "img" };
  const ground = svg("rect", { class: "right", x: left, y: top, width, height });
  return html(
    "figure",
    html("figcaption", "Where ", html("code", buffer), ` (${shape.join(" x ")}) is wrong`),
    svg("svg", { ...frame, "aria-label": `Wrong elements of ${buffer}` }, ground, marks, across, down),
    html(
      "p.quiet",
      shape.length > 2 && "The last axis runs across, and the others down. ",
      cell[0] * cell[1] > 1 && `A cell is ${cell[0]} x ${cell[1]} elements; paler is fewer wrong.`,
    ),
  );
}

/** Bars compare only within one operation, adapter, case and kind of work. */
function chartsOf(kernels) {
  const bars = kernels.flatMap((kernel) => kernel.bars.map((bar) => ({ ...bar, id: kernel.id })));
  return [...groupBy(bars, (bar) => JSON.stringify([bar.operation, bar.adapter, bar.case, bar.measure])).values()];
}

function barChart(bars) {
  const ceilingOf = (bar) => (bar.share ? bar.speed / bar.share : 0);
  const most = Math.max(...bars.flatMap((bar) => [bar.speed * (1 + bar.spread / 2), ceilingOf(bar)]));
  const percent = (speed) => `${(100 * Math.max(speed, 0)) / most}%`;
  const rows = bars.sort((a, b) => b.speed - a.speed).map((bar) => {
    const slowest = Math.max(bar.speed * (1 - bar.spread / 2), 0);
    const spread = { left: percent(slowest), width: percent(bar.speed * (1 + bar.spread / 2) - slowest) };
    return html(
      "div",
      html("span.id", bar.id),
      html(
        "div.track",
        html(bar.regressed ? "div.bar.slower" : "div.bar", { style: { width: percent(bar.speed) } }),
        html("div.spread", { style: spread, title: `spread ${(100 * bar.spread).toFixed(1)}%` }),
        bar.share > 0 && html("div.ceiling", { style: { left: percent(ceilingOf(bar)) } }),
      ),
      html(
        "span.figures",
        html("b", bar.figures[0]),
        html("span.quiet", " ", bar.figures.slice(1).join(", "), " "),
        bar.change && badge(bar.regressed ? "fail" : "plain", bar.change),
      ),
    );
  });
  const [{ operation, adapter, case: values }] = bars;
  const title = html("h3", operation, " ", html("code.quiet", values), html("div.quiet", adapter));
  return html("article.card", title, html("div.bars", rows));
}
