// Lets the reader hide and highlight optimizers. The selection affects visibility only; no statistic is recomputed.

const hidden = new Set();
const highlighted = new Set();
const ranking = data.ranking.map(([name]) => name);
const namesByLabel = new Map(data.ranking.map(([name, label]) => [label, name]));

/** Return CSS for a figure of curves. `Canvas.make_element_id` generates the ids that it selects. */
function buildCurveRules() {
  const visible = ranking.filter((name) => !hidden.has(name));
  const selected = visible.filter((name) => highlighted.has(name));
  const defaultBanded = visible.length <= data.maxBands ? visible : [];
  const banded = selected.length ? selected : defaultBanded;
  return data.colours.map(([name, colour], index) => {
    const getSelector = (kind = "") => `[id^="optimizer${index}-${kind}"]`;
    if (hidden.has(name)) {
      return `${getSelector()} { display: none } ${getSelector("key")} { display: inline; opacity: 0.15 }`;
    }
    const band = banded.includes(name) ? `fill: ${colour} !important; fill-opacity: 0.18 !important` : "display: none";
    const dimmed = selected.length > 0 && !selected.includes(name);
    const dimRule = dimmed ? `${getSelector()} { opacity: 0.2 }` : "";
    return `${getSelector("band")} path, ${getSelector("band")} use { ${band} } ${dimRule}`;
  }).join("\n");
}

// Figures remain <img> elements, so they cannot run scripts. Restyling appends a style sheet to the SVG source.
const figureStylers = [...document.querySelectorAll("img.curves")].map((image) => {
  const [header, content] = image.src.split(",");
  const source = atob(content);
  return (rules) => (image.src = `${header},${btoa(source.replace(/<\/svg>\s*$/, `<style>${rules}</style></svg>`))}`);
});

function updateVisibility(node, names) {
  node.hidden = names.some((name) => hidden.has(name));
  node.classList.toggle("highlighted", names.some((name) => highlighted.has(name)));
}

function applySelection() {
  for (const row of document.querySelectorAll("tr[data-optimizers]")) {
    updateVisibility(row, row.dataset.optimizers.split(" ").map((text) => namesByLabel.get(decodeURIComponent(text))));
  }
  for (const row of document.querySelectorAll(".heat tr")) {
    [...row.cells].slice(1).forEach((cell, index) => updateVisibility(cell, [ranking[index]]));
  }
  const rules = buildCurveRules();
  for (const restyle of figureStylers) restyle(rules);
}

function initializePicker(onChange) {
  const picker = document.getElementById("picker");
  const summary = createHtml("summary");
  const makeHandler = (edit) => () => {
    edit();
    update();
  };
  const toggle = (set, name) => set.delete(name) || set.add(name);
  const controls = data.ranking.map(([name, label]) => {
    const onchange = makeHandler(() => toggle(hidden, name) && highlighted.delete(name));
    const onclick = makeHandler(() => toggle(highlighted, name) && hidden.delete(name));
    const checkbox = createHtml("input", { type: "checkbox", "aria-label": `Show ${label}`, onchange });
    const button = createHtml(
      "button",
      { class: "choice", title: `Highlight ${label}`, onclick },
      createSwatch(name),
      label,
    );
    return { name, checkbox, button };
  });
  const reset = (names) => makeHandler(() => {
    highlighted.clear();
    hidden.clear();
    for (const name of names) hidden.add(name);
  });
  function update() {
    for (const { name, checkbox, button } of controls) {
      checkbox.checked = !hidden.has(name);
      button.setAttribute("aria-pressed", highlighted.has(name));
    }
    const state = `Optimizers: ${ranking.length - hidden.size} of ${ranking.length} shown. `;
    setChildren(
      summary,
      state,
      createHtml("span", { class: "muted" }, "Tick to show one; press its name to highlight it."),
    );
    applySelection();
    onChange();
  }
  const chips = controls.map(({ checkbox, button }) => createHtml("span", { class: "chip" }, checkbox, button));
  setChildren(
    picker,
    summary,
    createHtml("div", { class: "row" }, chips, createLink("All", reset([])), createLink("None", reset(ranking))),
  );
  picker.hidden = ranking.length < 2;
  picker.open = innerWidth > 900 && innerHeight > 600;
  update();

  const toolbar = document.getElementById("toolbar");
  const measure = () => document.documentElement.style.setProperty("--toolbar", `${toolbar.offsetHeight + 8}px`);
  new ResizeObserver(measure).observe(toolbar);
}
