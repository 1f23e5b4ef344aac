const MAX_DIFF_CELLS = 9e6;
const CONTEXT_LINES = 3;

/** Return [sign, item] pairs by longest common subsequence. Above MAX_DIFF_CELLS, all
 * items between the common prefix and suffix count as replaced. */
function computeDiff(before, after) {
  const minLength = Math.min(before.length, after.length);
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < minLength && before[prefixLength] === after[prefixLength]) prefixLength++;
  while (suffixLength < minLength - prefixLength && before.at(-1 - suffixLength) === after.at(-1 - suffixLength)) {
    suffixLength++;
  }
  const [oldItems, newItems] = [before, after].map((items) => items.slice(prefixLength, items.length - suffixLength));

  const edits = before.slice(0, prefixLength).map((item) => [" ", item]);
  let i = 0;
  let j = 0;
  if (oldItems.length * newItems.length <= MAX_DIFF_CELLS) {
    const width = newItems.length + 1;
    const commonLengths = new Uint16Array((oldItems.length + 1) * width);
    for (let y = oldItems.length - 1; y >= 0; y--) {
      for (let x = newItems.length - 1; x >= 0; x--) {
        const position = y * width + x;
        if (oldItems[y] === newItems[x]) commonLengths[position] = commonLengths[position + width + 1] + 1;
        else commonLengths[position] = Math.max(commonLengths[position + width], commonLengths[position + 1]);
      }
    }
    while (i < oldItems.length && j < newItems.length) {
      if (oldItems[i] === newItems[j]) edits.push([" ", oldItems[i++]]), j++;
      else if (commonLengths[(i + 1) * width + j] >= commonLengths[i * width + j + 1]) edits.push(["-", oldItems[i++]]);
      else edits.push(["+", newItems[j++]]);
    }
  }
  return edits.concat(
    oldItems.slice(i).map((item) => ["-", item]),
    newItems.slice(j).map((item) => ["+", item]),
    before.slice(before.length - suffixLength).map((item) => [" ", item]),
  );
}

/** Where one line replaced one line, mark the words that changed: a prompt is often one long line. */
function renderDiffLine(edits, index) {
  const [sign, line] = edits[index];
  const first = sign === "-" ? index : index - 1;
  const signs = [-1, 0, 1, 2].map((offset) => edits[first + offset]?.[0] ?? " ").join("");
  if (sign === " " || signs !== " -+ ") return line;
  const [before, after] = [first, first + 1].map((position) => edits[position][1].split(/(\s+)/));
  return computeDiff(before, after)
    .filter(([kind]) => kind === " " || kind === sign)
    .map(([kind, word]) => (kind === " " ? word : createHtml("mark", {}, word)));
}

function renderTextDiff(before, after) {
  if (before === after) return createMutedText("No change.");
  const edits = computeDiff(...[before, after].map((text) => (text ? text.split("\n") : [])));
  const isNearChange = (index) =>
    edits.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some(([sign]) => sign !== " ");
  const view = createHtml("pre", { class: "diff" });
  const kinds = { "+": "added", "-": "removed", " ": "same" };
  let skipped = 0;
  edits.forEach(([sign], index) => {
    if (isNearChange(index)) {
      return view.append(createHtml("div", { class: kinds[sign] }, `${sign} `, renderDiffLine(edits, index)));
    }
    skipped++;
    if (index + 1 === edits.length || isNearChange(index + 1)) {
      view.append(createHtml("div", { class: "skipped" }, `  ${formatCount(skipped, "unchanged line")}`));
      skipped = 0;
    }
  });
  return view;
}

/** A candidate is a text, or an object of named texts. */
function renderCandidateDiff(before, after) {
  const [oldItems, newItems] = [before, after].map(
    (candidate) => new Map(typeof candidate === "string" ? [["", candidate]] : Object.entries(candidate)),
  );
  return [...new Set([...newItems.keys(), ...oldItems.keys()])].map((part) => [
    part && createHtml("div", { class: "label" }, part),
    renderTextDiff(oldItems.get(part) ?? "", newItems.get(part) ?? ""),
  ]);
}
