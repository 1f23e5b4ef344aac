const computeMean = (values) => values.reduce((sum, value) => sum + value / values.length, 0);

/** Return the run's candidates by document, in the order in which they appeared. */
function collectCandidates(stages) {
  const candidatesById = new Map();
  const getOrCreate = (id, stage) => {
    if (!candidatesById.has(id)) {
      candidatesById.set(id, { id, number: candidatesById.size, stage, parents: [], evaluations: [] });
    }
    return candidatesById.get(id);
  };
  for (const stage of stages) {
    if (stage.start) getOrCreate(stage.start, null);
    for (const evaluation of stage.evaluations) {
      getOrCreate(evaluation.candidate, stage).evaluations.push({ ...evaluation, stage });
    }
    for (const [id, parent] of stage.parents) {
      const child = candidatesById.get(id);
      // A candidate that was proposed again keeps its first parents, so the graph has no cycle.
      if (child.stage === stage && candidatesById.get(parent)?.number < child.number) {
        child.parents.push(candidatesById.get(parent));
      }
    }
  }

  const getSearchEvaluations = (candidate) => candidate.evaluations.filter(
    (evaluation) => evaluation.stage.role !== "final",
  );
  const searchEvaluations = [...candidatesById.values()].flatMap(getSearchEvaluations);
  const examples = [...new Set(searchEvaluations.map((evaluation) => evaluation.example))];
  const validationExamples = examples.filter((example) => example.startsWith("val/"));
  const selection = new Set(validationExamples.length ? validationExamples : examples);
  for (const candidate of candidatesById.values()) {
    const evaluations = getSearchEvaluations(candidate);
    const valid = evaluations.filter((evaluation) => evaluation.state === "scored" && evaluation.counts);
    const selectionEvaluations = valid.filter((evaluation) => selection.has(evaluation.example));
    const byExample = new Map();
    for (const evaluation of selectionEvaluations.length ? selectionEvaluations : valid) {
      byExample.set(evaluation.example, [...(byExample.get(evaluation.example) ?? []), evaluation.score]);
    }
    candidate.score = byExample.size ? computeMean([...byExample.values()].map(computeMean)) : null;
    candidate.partial = !selectionEvaluations.length || byExample.size < selection.size;
    const startingStage = !evaluations.length && stages.find((stage) => stage.start === candidate.id);
    if (startingStage) Object.assign(candidate, { score: startingStage.start_score ?? null, partial: false });
  }
  return candidatesById;
}

function describeCandidate(candidate) {
  const result = candidate.score === null ? "no valid score" : formatScore(candidate.score);
  const partialSuffix = candidate.partial && candidate.score !== null ? " on some examples" : "";
  const origin = candidate.stage ? formatStageName(candidate.stage) : "seed";
  return `#${candidate.number} · ${origin} · ${result}${partialSuffix}`;
}

/** Plot `candidates` by number and score, with an edge from each parent. Returns the SVG and a highlighter. */
function renderLineageGraph(candidates, answer, availableWidth, selectCandidate) {
  const [left, top, plotHeight, failedRowOffset] = [70, 18, 200, 34];
  const scores = candidates.map((candidate) => candidate.score).filter((value) => value !== null);
  const [low, high] = [Math.min, Math.max].map((extremum) => scores.reduce((a, b) => extremum(a, b), scores[0]));
  const spacing = Math.min(90, Math.max(9, (availableWidth - left - 20) / candidates.length));
  const width = left + 18 + spacing * candidates.length;
  const x = (candidate) => left + spacing * (candidate.number + 0.5);
  const scaleScore = (value) => top + (high > low ? (plotHeight * (high - value)) / (high - low) : plotHeight / 2);
  const y = (value) => (value === null ? top + plotHeight + failedRowOffset : scaleScore(value));

  const ticks = high > low ? [0, 1, 2, 3, 4].map((step) => low + ((high - low) * step) / 4) : scores.slice(0, 1);
  if (scores.length < candidates.length) ticks.push(null);
  const digits = high > low ? Math.min(9, Math.max(0, 2 - Math.floor(Math.log10(high - low)))) : 4;
  const gridLines = ticks.map((value) => [
    createSvg("line", { class: "rule", x1: left, x2: width, y1: y(value), y2: y(value) }),
    createSvg(
      "text",
      { x: left - 6, y: y(value) + 4, "text-anchor": "end" },
      value === null ? "failed" : formatScore(+value.toFixed(digits)),
    ),
  ]);
  const edges = candidates.flatMap((child) =>
    child.parents.map((parent) => {
      const [from, to, middle] = [y(parent.score), y(child.score), (x(parent) + x(child)) / 2];
      const d = `M${x(parent)},${from} C${middle},${from} ${middle},${to} ${x(child)},${to}`;
      return [child, createSvg("path", { class: "edge", d })];
    }),
  );
  const radius = Math.min(6.5, spacing / 2);
  const nodes = candidates.map((candidate) => {
    const colour = getColour(candidate.stage?.engine);
    const style = { class: "node", stroke: colour, fill: candidate.partial ? "#fff" : colour };
    const geometry = { cx: x(candidate), cy: y(candidate.score), r: radius };
    return createSvg(
      "circle",
      { ...style, ...geometry, onclick: () => selectCandidate(candidate) },
      createSvg("title", {}, describeCandidate(candidate)),
    );
  });
  const ring = answer && createSvg("circle", { class: "ring", cx: x(answer), cy: y(answer.score), r: radius + 5 });
  const frame = { class: "lineage", width, height: y(ticks.includes(null) ? null : low) + 18, role: "img" };
  const graph = createSvg(
    "svg",
    { ...frame, "aria-label": "Candidate lineage" },
    gridLines,
    edges.map(([, path]) => path),
    ring,
    nodes,
  );

  const highlight = (selected) => {
    const ancestry = new Set([selected]);
    for (const candidate of ancestry) candidate.parents.forEach((parent) => ancestry.add(parent));
    edges.forEach(([child, path]) => path.classList.toggle("ancestry", ancestry.has(child)));
    nodes.forEach((node, index) => node.classList.toggle("chosen", candidates[index] === selected));
  };
  return [graph, highlight];
}

function renderFeedback(payload, evaluations) {
  if (!evaluations.length) return createMutedText("This run did not evaluate it.");
  const list = createHtml("div");
  const renderItem = (evaluation) =>
    createCollapsible(
      `${formatStageName(evaluation.stage)} · ${describeOutcome(evaluation)}`,
      () => renderValue(payload.documents.get(evaluation.info)),
      evaluations.length <= 3,
    );
  return [list, paginateItems(list, evaluations, renderItem)];
}

function describeOutcome(evaluation) {
  const states = { scored: formatScore(evaluation.score), failed: "failed", void: "cut short by the budget" };
  const uncountedSuffix = evaluation.counts ? "" : " (past the cap, so not counted)";
  return `${evaluation.example && `${evaluation.example}: `}${states[evaluation.state]}${uncountedSuffix}`;
}

function renderCandidate(payload, candidate, openCall) {
  const text = payload.documents.get(candidate.id);
  const [seed, start] = [payload.stages[0].start, candidate.stage?.start].map((id) => payload.candidates.get(id));
  const bases = new Set([...(candidate.parents.length ? candidate.parents : [start]), seed]);
  const body = createHtml("div", { id: "candidate-text" });
  const diffs = [...bases]
    .filter((base) => base && base !== candidate)
    .map((base) => [
      `Diff from ${base === seed ? "the seed" : `#${base.number}`}`,
      () => setChildren(body, renderCandidateDiff(payload.documents.get(base.id), text)),
    ]);
  const step = candidate.evaluations.find((evaluation) => evaluation.stage === candidate.stage)?.step;
  return [
    renderTabs([...diffs, ["Text", () => setChildren(body, renderValue(text))]]),
    body,
    step && createLink("Find it in the transcript", () => openCall(candidate.stage, step)),
    createHtml("h3", {}, "Feedback"),
    createHtml("div", { id: "feedback" }, renderFeedback(payload, candidate.evaluations)),
  ];
}

function renderLineage(payload, availableWidth, initialCandidate, openCall) {
  const candidates = [...payload.candidates.values()];
  if (!candidates.length) return createMutedText("This run has no candidate.");
  const answer = payload.candidates.get(payload.answer);
  const panel = createHtml("div");
  const picker = createHtml(
    "select",
    { "aria-label": "Candidate", onchange: () => selectCandidate(candidates[picker.selectedIndex]) },
    candidates.map(
      (candidate) => createHtml("option", {}, describeCandidate(candidate), candidate === answer && " · the answer"),
    ),
  );
  const [graph, highlight] = renderLineageGraph(candidates, answer, availableWidth, selectCandidate);
  function selectCandidate(candidate) {
    picker.selectedIndex = candidate.number;
    highlight(candidate);
    setChildren(panel, renderCandidate(payload, candidate, openCall));
  }
  selectCandidate(initialCandidate ?? answer ?? candidates[0]);
  return [
    createMutedText("Candidates in order, by selection score, with a line from each parent. The ring is the answer. ",
      "A hollow one has no score on the whole selection set."),
    createHtml("div", { class: "scroll" }, graph),
    createHtml("div", { class: "row" }, picker),
    panel,
  ];
}
