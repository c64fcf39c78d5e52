// The health of a training: its loss, a map of the norms by layer and step, and one layer's norms.

const HEALTH_MEASURES = { gradient: "Gradient", update: "Update", weight: "Weight", ratio: "Update / weight" };
const MAP_MARGIN = { top: 14, bottom: 20 };

const training = () => data.health.trainings[view.training];
const isNumber = (cell) => typeof cell === "number";

function healthRow(measure, layer) {
  if (measure !== "ratio") return training()[measure][layer];
  const weights = training().weight[layer];
  return training().update[layer].map((cell, column) =>
    (isNumber(cell) ? (weights[column] > 0 ? cell / weights[column] : null) : cell));
}

function stepsText(column) {
  const [first, last] = [training().steps[column], training().last_steps[column]];
  return first === last ? `step ${grouped(first)}` : `steps ${grouped(first)} to ${grouped(last)}`;
}

// The errors and warnings that have a step, each with its column.
function healthMarks() {
  const lastColumn = training().steps.length - 1;
  return data.verdicts.flatMap((verdict, index) => {
    const step = Number(verdict.chips.find(([label]) => label === "step")?.[1]);
    if (Number.isNaN(step) || !["error", "warning"].includes(verdict.severity)) return [];
    const column = training().last_steps.findIndex((last) => last >= step);
    return [{ verdict, index, step, column: column < 0 ? lastColumn : column }];
  });
}

// Each of `rows` has a label, a colour and cells.
function drawHealthTrend(panel, chart, rows) {
  const { steps, skipped } = training();
  const pointsWhere = (cells, test) => cells.flatMap((y, column) => (test(y) ? [{ x: steps[column], y, column }] : []));
  const lines = rows.map((row) => ({ ...row, points: pointsWhere(row.cells, isNumber) }));
  const marks = ["error", "warning"].map((severity) => ({
    label: severity,
    colour: `${severity}-fill`,
    points: healthMarks().filter(({ verdict }) => verdict.severity === severity).map((mark) => ({ ...mark, x: mark.step })),
  }));
  marks.push(
    { label: "skipped", colour: "muted", points: pointsWhere(skipped, (count) => count > 0) },
    { label: "not finite", colour: "text", points: rows.flatMap(({ cells }) => pointsWhere(cells, (y) => typeof y === "string")) });
  const values = lines.flatMap(({ points }) => points.map(({ y }) => y));
  const [min, max] = [Math.min(...values), Math.max(...values)];
  const room = (max - min) / 10 || 1;
  const places = [...steps, ...healthMarks().map(({ step }) => step)];
  const [from, to] = [Math.min(...places), Math.max(...places)];
  const margin = Math.max((to - from) / 100, 0.1);
  drawTrend(panel, chart, [...lines, ...marks.map((one) => ({ ...one, isAtTop: true }))],
    { min: from - margin, max: to + margin, ticks: { precision: 0, includeBounds: false } },
    min < 0 || (rows.length === 1 && max < 10 * min)
      ? axis({ min: min - room, max: max + room, ticks: { includeBounds: false, callback: (value) => numberText(value) } })
      : undefined);
}

function startHealthTrend(panel, rowsOf) {
  const chart = trendChart(panel);
  addTooltip(chart.canvas, (event) => {
    const point = pointNear(chart, event);
    if (!point || point.verdict) return point?.verdict.message;
    const cellText = (cell) => (typeof cell === "string" ? cell : numberText(cell));
    const skipped = training().skipped[point.column];
    return [stepsText(point.column), ...rowsOf().map(({ label, cells }) => `${label} ${cellText(cells[point.column])}`),
      ...(skipped > 0 ? [`${counted(skipped, "step")} skipped`] : [])].join("\n");
  });
  chart.canvas.addEventListener("click", (event) => pointNear(chart, event)?.verdict && chooseVerdict(pointNear(chart, event).index));
  watch(["training", "layer", "theme"], () => drawHealthTrend(panel, chart, rowsOf()));
}

function mapLayout(canvas) {
  const { layers, steps } = training();
  const width = canvas.parentElement.clientWidth;
  const gutter = Math.min(Math.max(...layers.map((name) => name.length)) * 6.7 + 14, width / 2);
  return { width, gutter, row: clamp(Math.floor(480 / layers.length), 13, 22), column: (width - gutter) / steps.length };
}

function drawHealthMap(canvas) {
  const { layers, steps } = training();
  const { width, gutter, row, column } = mapLayout(canvas);
  const bottom = MAP_MARGIN.top + row * layers.length;
  const context = sharpContext(canvas, width, bottom + MAP_MARGIN.bottom);
  const rows = layers.map((_, layer) => healthRow(view.measure, layer));
  const sizes = rows.flat().filter((cell) => isNumber(cell) && cell > 0).sort((a, b) => a - b);
  // A gradient that is only noise would use up most of the scale.
  const [low, high] = [Math.max(sizes[0], sizes[sizes.length >> 1] / 1e3), sizes.at(-1)];
  const [fill, alarm] = [colour("series-0"), colour("error-fill")];
  context.font = `11px ${colour("mono")}`;
  context.textBaseline = "middle";
  rows.forEach((cells, layer) => {
    const top = MAP_MARGIN.top + layer * row;
    Object.assign(context, { globalAlpha: 1, textAlign: "right", fillStyle: colour(layer === view.layer ? "text" : "muted") });
    context.fillText(layers[layer], gutter - 8, top + row / 2);
    cells.forEach((cell, index) => {
      if (cell === null || cell === 0) return;
      context.fillStyle = isNumber(cell) ? fill : alarm;
      context.globalAlpha = isNumber(cell) ? 0.1 + 0.9 * clamp(Math.log(cell / low) / Math.log(high / low) || 0, 0, 1) : 1;
      const left = Math.round(gutter + index * column);
      context.fillRect(left, top, Math.round(gutter + (index + 1) * column) - left, row - 1);
    });
  });
  Object.assign(context, { globalAlpha: 1, textAlign: "left", fillStyle: colour("muted") });
  for (let index = 0; index * column < width - gutter - 40; index += Math.ceil(80 / column))
    context.fillText(grouped(steps[index]), gutter + index * column, bottom + 10);
  for (const mark of healthMarks()) {
    const middle = gutter + (mark.column + 0.5) * column;
    context.fillStyle = colour(`${mark.verdict.severity}-fill`);
    context.fillRect(middle - 4, 2, 8, 8);
    context.fillRect(middle - 0.5, 2, 1, bottom - 2);
  }
  byId("health-scale").textContent = sizes.length === 0 ? "All are zero." :
    `From ${numberText(low, 2)} (palest) to ${numberText(high, 2)}, on a logarithmic scale. A zero is blank, and what is not finite is red.`;
}

function startHealthMap(canvas) {
  const placeOf = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    const { gutter, row, column } = mapLayout(canvas);
    return [Math.floor((event.clientY - top - MAP_MARGIN.top) / row), Math.floor((event.clientX - left - gutter) / column)];
  };
  const marksAt = (column) => healthMarks().filter((mark) => mark.column === column);
  addTooltip(canvas, (event) => {
    const [layer, column] = placeOf(event);
    const name = training().layers[layer];
    if (!(column >= 0 && column < training().steps.length)) return name;
    const cell = name === undefined ? null : healthRow(view.measure, layer)[column];
    const value = isNumber(cell) ? numberText(cell) : cell ?? "none";
    return [name && `${name}, ${stepsText(column)}: ${value}`, ...marksAt(column).map(({ verdict }) => verdict.message)]
      .filter(Boolean).join("\n");
  });
  canvas.addEventListener("click", (event) => {
    const [layer, column] = placeOf(event);
    if (layer < 0 && marksAt(column).length > 0) chooseVerdict(marksAt(column)[0].index);
    if (layer >= 0 && layer < training().layers.length) change({ layer });
  });
  watch(["training", "layer", "measure", "theme", "width"], () => drawHealthMap(canvas));
}

function startHealth() {
  if (!data.health) return;
  const { trainings, left_out: more } = data.health;
  for (const part of document.querySelectorAll("#health, [href='#health']")) part.hidden = false;
  Object.assign(view, { training: 0, layer: 0, measure: "gradient" });
  fill(byId("health-trainings"), more > 0 && element("span.note", `${grouped(more)} more are not in this page `),
    trainings.length > 1 && tabs({ ...trainings.map(({ title }) => title) }, "0", (index) => change({ training: Number(index), layer: 0 })));
  fill(byId("health-measures"), tabs(HEALTH_MEASURES, view.measure, (measure) => change({ measure })));
  startHealthTrend(byId("loss-panel"), () => [{ label: "loss", colour: "series-0", cells: training().loss }]);
  if (trainings.some(({ loss_scale: cells }) => cells.some(isNumber)))
    startHealthTrend(byId("scale-panel"), () => [{ label: "loss scale", colour: "series-2", cells: training().loss_scale }]);
  if (trainings.some(({ layers }) => layers.length === 0)) return;
  byId("map-panel").hidden = false;
  startHealthMap(byId("health-map"));
  startHealthTrend(byId("layer-panel"), () => ["weight", "gradient", "update"].map((measure, index) =>
    ({ label: measure, colour: `series-${[5, 0, 2][index]}`, cells: healthRow(measure, view.layer) })));
  watch(["training", "layer"], () => (byId("layer-name").textContent = training().layers[view.layer]));
}
