const dialog = document.getElementById("run");
const pendingPayloads = new Map();

/** Called by details/NAME.js (JSONP): a file:// page may load adjacent scripts, but may not fetch them. */
function deliver(name, text) {
  pendingPayloads.get(name)?.(text);
}

function loadPayloadText(name) {
  const inline = document.getElementById(`payload-${name}`);
  if (inline) return inline.textContent;
  return new Promise((resolve, reject) => {
    pendingPayloads.set(name, resolve);
    const src = `details/${name}.js`;
    const advice = "Keep the details directory beside the page, or write it with `terrarium report`.";
    document.head.append(
      createHtml("script", { src, onerror: () => reject(new Error(`${src} is missing. ${advice}`)) }),
    );
  });
}

async function loadPayload(name) {
  const binary = atob(await loadPayloadText(name));
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  const payload = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  const columns = {
    evaluations: ["step", "candidate", "info", "example", "state", "score", "counts"],
    calls: ["step", "prompt", "reply", "caller", "usable", "picousd", "input", "output", "role"],
    commands: ["step", "command", "result"],
  };
  payload.stages.forEach((stage, index) => {
    if (!["start", "final"].includes(stage.role)) stage.number = index + 1;
    for (const [kind, names] of Object.entries(columns)) {
      stage[kind] = stage[kind].map((row) => zipToObject(names, row)).sort((a, b) => a.step - b.step);
    }
  });
  payload.documents = new Map(payload.documents);
  payload.prompts = new Map(payload.prompts.map(([id, previous, message]) => [id, { previous, message }]));
  payload.candidates = collectCandidates(payload.stages);
  return payload;
}

function formatStageName(stage) {
  if (!stage.number) return stage.role === "final" ? "final scoring" : "scoring of the start";
  const fork = ["continuation", "restart"].includes(stage.role) ? ` (fork: ${stage.role})` : "";
  return `stage ${stage.number}, ${stage.engine ?? stage.role}${fork}`;
}

function renderStages(run, stages) {
  const describeFlags = (stage) =>
    [
      stage.status === "failed" && "failed",
      stage.role === "search" && !stage.proposals && "no proposal",
      stage.diverged && "could not retrace its steps",
    ].filter(Boolean).join(", ");
  const columns = [
    ["Stage", (stage) => [createSwatch(stage.engine), formatStageName(stage)], true],
    ["From", (stage) => formatScore(stage.start_score)],
    ["To", (stage) => formatScore(stage.score)],
    ["Proposals", (stage) => formatInteger(stage.proposals)],
    ["Evaluations", (stage) => formatInteger(stage.evals)],
    ["Tokens", (stage) => formatInteger(stage.tokens)],
    run.usd !== null && ["Dollars", (stage) => formatDollars(stage.usd)],
    ["", describeFlags, true],
  ];
  return [
    createHtml("div", { class: "scroll" }, renderTable(columns.filter(Boolean), stages)),
    stages.map(
      (stage) => stage.error && createCollapsible(
        `The error of ${formatStageName(stage)}`,
        () => renderValue(stage.error),
      ),
    ),
  ];
}

function renderRunDetails(run, payload) {
  const body = createHtml("div");
  const tabs = createHtml("div");
  const open = (tab, candidate, stage, step) => {
    const availableWidth = dialog.clientWidth - 50;
    const options = [
      [
        "Candidates",
        () => setChildren(
          body,
          renderLineage(payload, availableWidth, candidate, (...position) => open(1, candidate, ...position)),
        ),
      ],
      [
        "Transcript",
        () => setChildren(body, renderTranscript(payload, stage, step, (selected) => open(0, selected, stage))),
      ],
    ];
    setChildren(tabs, renderTabs(options, tab));
  };
  open(0);
  return [renderStages(run, payload.stages.filter((stage) => stage.number)), createHtml("h3", {}, tabs), body];
}

function renderRunSummary(run) {
  const spent = [
    run.usd !== null && formatDollars(run.usd),
    formatCount(run.tokens, "token"),
    formatCount(run.evals, "evaluation"),
  ];
  const evaluatorSpend = run.evaluator_usd
    ? formatDollars(run.evaluator_usd)
    : formatCount(run.evaluator_tokens, "token");
  return [
    createHtml("b", {}, `${formatScore(run.start_score)} → ${formatScore(run.score)}`),
    ` · charged ${spent.filter(Boolean).join(", ")}`,
    run.evaluator_tokens > 0 && `, of which the evaluator spent ${evaluatorSpend}`,
    run.stop_reason && ` · stopped by: ${run.stop_reason}`,
  ];
}

async function showRun(run) {
  const seeds = runs.filter((other) => other.task === run.task && other.optimizer === run.optimizer);
  const createSeedButton = (other) =>
    createHtml(
      "button",
      { class: "choice", "aria-pressed": other === run, onclick: () => openRun(other) },
      `seed ${other.seed}`,
    );
  const close = createHtml("button", { class: "choice", autofocus: "", onclick: () => dialog.close() }, "Close");
  const title = createHtml("h2", {}, `${run.optimizer} on ${run.task}`);
  const body = createHtml(
    "div",
    {},
    createMutedText(run.payload ? "Loading…" : "This run is unfinished. Its details appear when it ends."),
  );
  setChildren(
    dialog,
    createHtml("header", {}, createHtml("div", { class: "row" }, title, seeds.map(createSeedButton), close)),
    run.payload && createHtml("p", {}, renderRunSummary(run)),
    run.flags && createHtml("p", { class: "warning" }, `Marked: ${run.flags}.`),
    createCollapsible("The task's objective", () => renderValue(new Map(data.objectives).get(run.task))),
    body,
  );
  if (!dialog.open) dialog.showModal();
  try {
    if (run.payload) setChildren(body, renderRunDetails(run, await loadPayload(run.payload)));
  } catch (error) {
    setChildren(body, createHtml("p", { class: "warning" }, error.message));
  }
}
