// Lays out the text that the terminal gets, so that every kind of finding is shown in full.
// There, a fact is indented by two and has a label of nine columns; what is indented further belongs to it.

const LABELLED = /^ {2}(\S.{8}) (\S.*)$/;

function parseFacts(text) {
  const facts = [];
  for (const line of text.split("\n").filter(Boolean)) {
    const isQuote = /^ +\d+ \| /.test(line);
    if (facts.length > 0 && (isQuote || line.startsWith("   "))) facts.at(-1).rest.push(line);
    else facts.push({ head: line, rest: [] });
  }
  return facts.map(({ head, rest }) => {
    const [, label, value] = head.match(LABELLED) ?? [];
    const hasTable = rest.some((line) => /^ {4}\S/.test(line));
    // A heading may happen to have a space in the tenth column.
    const isHeading = !label || (hasTable && label.trim().includes(" "));
    return isHeading ? { label: head.trim(), rest } : { label: label.trim(), value, rest };
  });
}

// The text before a finding's first stack, and the rest. The numbers go between the two.
function splitAtStack(text) {
  const start = text.search(/^ {2}(\w+ from|crashed in|stack)$/m);
  return start < 0 ? [text] : [text.slice(0, start), text.slice(start)];
}

function unindented(lines) {
  const indent = Math.min(...lines.map((line) => line.search(/\S/)));
  return lines.map((line) => line.slice(indent));
}

// `shown` has what the page already shows in a better form: sources, commands and tensors.
function factList(text, shown) {
  const quotes = new Set((shown.sources ?? []).map(({ lines, first, marked }) => `${marked} | ${lines[marked - first]?.trim()}`));
  const purposes = (shown.next ?? []).map(({ purpose }) => `to ${purpose}:`);
  const items = [];
  for (const { label, value, rest } of parseFacts(text)) {
    const head = value ? `${label.padEnd(9)} ${value}` : label;
    if (purposes.some((purpose) => head.startsWith(purpose))) continue;
    if (head === "numbers" && shown.tensors?.length > 0) continue;
    const lines = unindented(rest.filter((line) => !quotes.has(line.trim())));
    const isBlock = !value || rest.some((line) => /^ {4}\S/.test(line));
    items.push(element(value ? "dt" : "dt.wide", label));
    if (value) items.push(element("dd", element("pre", [value, ...(isBlock ? [] : lines)].join("\n"))));
    if (isBlock && lines.length > 0) items.push(element("dd.wide", element("pre", lines.map((line) => element("span.row", line)))));
  }
  return items.length > 0 ? element("dl.facts", items) : null;
}
