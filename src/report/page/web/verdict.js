// The finding that the page opens on, and the list of the others.

const toneOf = ({ severity }) => (["error", "warning", "good"].includes(severity) ? severity : "neutral");
const badgeOf = ({ severity, kind }) =>
  element("span.badge", severity === "warning" || severity === "note" ? `${severity}: ${kind}` : kind);

function commandBox(command) {
  const code = element("code", command);
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code);
    // The clipboard may be closed to this page. The text is selected then.
    copy.textContent = await navigator.clipboard?.writeText(command).then(() => "Copied", () => null) ?? "Selected";
  });
  return element("div.command", code, copy);
}

function nextSteps(steps) {
  return steps.length > 0 && element("div.steps", element("h3", "Next"),
    steps.map(({ purpose, command }) => [element("p.note", `To ${purpose}:`), commandBox(command)]));
}

function locateLaunch(row) {
  clearFilter();
  select(row);
  if (view.axis === "launch") showRange(positionOf(row) - 8, positionOf(row) + 8);
  byId("explore").scrollIntoView();
}

function drawVerdict() {
  const verdict = data.verdicts[view.verdict];
  const chips = verdict.chips.map(([label, value]) => element("span", `${label} `, element("b", value)));
  const [first, second, ...others] = mergedSources(verdict.sources).map(sourceFigure);
  const [facts, stacks] = (verdict.tensors.length > 0 ? splitAtStack(verdict.text) : [verdict.text])
    .map((text) => factList(text, verdict));
  const columns = [[first, second, nextSteps(verdict.next)], [facts]];
  const tensors = verdict.tensors.length > 0 && tensorSection(verdict.tensors, verdict.tensors_left_out);
  const evidence = (bodies) => {
    const filled = bodies.map((parts) => parts.filter(Boolean)).filter((parts) => parts.length > 0);
    return filled.length > 0 && element("div.evidence", filled.map((parts) => element("div.body", parts)));
  };
  const card = byId("finding");
  card.className = `panel ${toneOf(verdict)}`;
  dropChartsIn(card);
  fill(card,
    element("div.headline",
      element("div.chips", badgeOf(verdict), chips,
        verdict.row !== null && button("Show in the timeline", () => locateLaunch(verdict.row))),
      element("h1", verdict.message)),
    evidence(columns),
    tensors && element("div.body", tensors.elements),
    evidence([[stacks]]),
    evidence(others.map((figure) => [figure])));
  if (tensors) tensors.draw();
  byId("findings").querySelectorAll(".finding-row")
    .forEach((row, index) => row.setAttribute("aria-current", index === view.verdict));
}

function chooseVerdict(index) {
  const verdict = (index + data.verdicts.length) % data.verdicts.length;
  change({ verdict });
  if (data.verdicts[verdict].row !== null) select(data.verdicts[verdict].row);
  scrollTo(0, 0);
}

function startVerdict() {
  const { unchecked, unchecked_left_out: more } = data;
  fill(byId("summary"), data.summary, unchecked.length > 0 &&
    element("a.badge.warning", { href: "#about" }, `${counted(unchecked.length + more, "thing")} not checked`));
  byId("findings").hidden = data.verdicts.length < 2;
  fill(byId("findings"),
    element("div.bar", element("h2", "Findings"), element("span.legend",
      data.verdicts_left_out > 0 && `${grouped(data.verdicts_left_out)} more are not in this page`)),
    data.verdicts.map((verdict, index) =>
      element(`button.finding-row.${toneOf(verdict)}`, { type: "button", onclick: () => chooseVerdict(index) },
        badgeOf(verdict), element("span", verdict.message))));
  view.verdict = data.first_verdict;
  watch(["verdict", "theme", "width"], drawVerdict);
}
