// The verdict comes first, and does not wait for the launches to be unpacked.

async function start() {
  byId("page").hidden = false;
  startTheme();
  startCharts();
  startAbout();
  startVerdict();
  startHealth();
  view.width = innerWidth;
  addEventListener("resize", () => innerWidth !== view.width && change({ width: innerWidth }));

  await loadLaunches();
  startKeys();
  for (const part of document.querySelectorAll("#explore, #launches, .search")) part.hidden = launches.count === 0;
  if (launches.count === 0) return;
  Object.assign(view, { range: wholeRange(), selected: data.verdicts[view.verdict].row ?? 0 });
  startSearch();
  // Nothing has been drawn with the old values.
  changedParts.clear();
  startTimeline();
  startTrends();
  startTree();
  startList();
  startInspector();
}

start().then(() => requestAnimationFrame(() => (document.documentElement.dataset.ready = performance.now())));
