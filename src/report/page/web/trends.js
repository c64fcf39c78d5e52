// The plots of numbers along the launches and along the steps.

const BUCKETS = 400;

// Of the matching rows in the range, the one with the greatest value in each stretch, so that no peak is lost.
function peaks(positionOfRow, [from, to], valueOf) {
  const best = new Int32Array(BUCKETS).fill(-1);
  const values = new Float64Array(BUCKETS).fill(-1);
  const scale = BUCKETS / (to - from);
  for (let index = 0; index < view.rows.length; ++index) {
    const row = view.rows[index];
    const value = valueOf(row);
    const bucket = Math.floor((positionOfRow(row) - from) * scale);
    if (!(bucket >= 0 && bucket < BUCKETS && value > values[bucket])) continue;
    values[bucket] = value;
    best[bucket] = row;
  }
  return Array.from(best, (row, bucket) => ({ row, x: row >= 0 && positionOfRow(row), y: values[bucket] }))
    .filter(({ row }) => row >= 0);
}

const selectionLine = {
  id: "selection",
  beforeDatasetsDraw({ ctx: context, chartArea: area, scales }) {
    const x = scales.x?.getPixelForValue(positionOf(view.selected));
    context.fillStyle = colour("muted");
    if (x >= area.left && x <= area.right) context.fillRect(x - 0.5, area.top, 1, area.height);
  },
};

// An infinite error, or one too small to measure, lies on the edge of the plot.
const isErrorOnScale = (error) => error === 0 || (error > 1e-20 && error < 1e20);

// Each of `series` has a label, a colour and points. The points of one that `isAtTop` have no value.
function drawTrend(panel, chart, series, xAxis, yAxis) {
  series = series.filter(({ points }) => points.length > 0);
  const values = series.flatMap(({ points, isAtTop, isOnScale = () => true }) => (isAtTop ? [] : points.map((point) => point.y).filter(isOnScale)));
  const y = { ...(yAxis ?? logarithmicAxis(values)), afterFit: (scale) => (scale.width = GUTTER) };
  const x = axis({ type: "linear", grid: { display: false }, afterFit: (scale) => (scale.paddingRight = 0), ...xAxis });
  chart.options.scales = { x, y };
  chart.data.datasets = series.map(({ points, isAtTop, isMark, isDashed, colour: name }, index) => ({
    data: points.map((point) => ({ ...point, y: isAtTop ? y.max : clamp(point.y, y.min, y.max) })),
    order: isAtTop || isMark ? -1 : index,
    showLine: !isAtTop && !isMark,
    borderColor: colour(name),
    backgroundColor: colour(name),
    borderWidth: 1.25,
    borderDash: isDashed ? [4, 3] : [],
    pointRadius: isAtTop || isMark ? 3 : points.length > 120 || isDashed ? 0 : 1.5,
    clip: 6,
  }));
  chart.update();
  fill(panel.querySelector(".legend"), legend(series));
}

function trendChart(panel, plugins = []) {
  panel.hidden = false;
  return makeChart(panel.querySelector("canvas"), { type: "line", options: { parsing: false, layout: { autoPadding: false, padding: { top: 8 } } }, plugins });
}

// Each of `series` has a `valueOf` for a row, which is NaN where there is none.
function startLaunchTrend(panel, series) {
  const chart = trendChart(panel, [selectionLine]);
  addNavigation(chart.canvas, (event) => pointNear(chart, event)?.row ?? -1);
  watch(["rows", "range", "theme", "width"], () => {
    const [min, max] = view.range;
    const ticks = axisTicks(chart.width - GUTTER).filter(({ value }) => value < max - (max - min) / 40);
    drawTrend(panel, chart, series.map((one) => ({ ...one, points: peaks(positionOf, view.range, one.valueOf) })), {
      min,
      max,
      afterBuildTicks: (scale) => (scale.ticks = ticks.map(({ value }) => ({ value }))),
      ticks: { autoSkip: false, callback: (_, index) => ticks[index].label },
    });
  });
  watch(["selected"], () => chart.draw());
}

const NONFINITE_SERIES = {
  label: "NaN or +Inf",
  colour: "warning-fill",
  isAtTop: true,
  valueOf: (row) => (launches.nonfinite[row] & ALARMING ? 1 : NaN),
};

function startStepTrend(panel) {
  let [min, max] = [Infinity, -Infinity];
  for (let row = 0; row < launches.count; ++row) {
    if (launches.step[row] === 0) continue;
    min = Math.min(min, stepOf(row));
    max = Math.max(max, stepOf(row));
  }
  if (!(min < max)) return;
  const chart = trendChart(panel);
  const series = PHASES.map((label, phase) => ({
    label: label || "all",
    colour: `series-${(phase + 5) % SERIES_COUNT}`,
    valueOf: (row) => (launches.phase[row] === phase ? launches.largest[row] : NaN),
  }));
  addTooltip(chart.canvas, (event) => pointNear(chart, event) && describeLaunch(pointNear(chart, event).row));
  chart.canvas.addEventListener("click", (event) => pointNear(chart, event) && select(pointNear(chart, event).row));
  const margin = (max - min) / 100;
  const pointsOf = ({ valueOf }) => peaks((row) => stepOf(row) ?? NaN, [min, max + 1], valueOf);
  watch(["rows", "theme"], () => drawTrend(panel, chart,
    [...series, NONFINITE_SERIES].map((one) => ({ ...one, points: pointsOf(one) })),
    { min: min - margin, max: max + margin, ticks: { precision: 0, includeBounds: false } }));
}

function startTrends() {
  if (launches.has.error) {
    startLaunchTrend(byId("error-panel"), [
      { label: "relative error", colour: "series-0", valueOf: (row) => launches.error[row] },
      { label: "what its types and inputs explain", colour: "series-5", isDashed: true, valueOf: (row) => launches.tolerance[row] },
      { label: "diverged", colour: "error-fill", isMark: true, valueOf: (row) => (stateOf(row).tone === "error" ? launches.error[row] : NaN) },
    ].map((series) => ({ ...series, isOnScale: isErrorOnScale })));
  }
  if (!launches.has.largest) return;
  startLaunchTrend(byId("magnitude-panel"), [
    { label: "largest magnitude in the results", colour: "series-0", valueOf: (row) => launches.largest[row] },
    { label: "root mean square", colour: "series-2", valueOf: (row) => launches.rms[row] },
    NONFINITE_SERIES,
  ]);
  startStepTrend(byId("step-panel"));
}
