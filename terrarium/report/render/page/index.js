const RELOAD_SECONDS = 30;
const runs = data.runs.data.map((row) => zipToObject(data.runs.columns, row));
const filter = document.getElementById("filter");
const getRunHash = (run) => `#run/${[run.task, run.optimizer, run.seed].map(encodeURIComponent).join("/")}`;

function openRun(run) {
  if (run) location.hash = getRunHash(run);
}

function handleHashChange() {
  const run = location.hash.startsWith("#run/") && runs.find(
    (candidateRun) => getRunHash(candidateRun) === location.hash,
  );
  if (run) showRun(run);
  else dialog.close();
}

function renderRunList() {
  const terms = filter.value.toLowerCase().split(/\s+/);
  const getSearchText = (run) => `${run.task} ${run.optimizer} ${run.status} ${run.flags}`.toLowerCase();
  const hasLedger = data.objectives.length > 0;
  const makeNumberColumn = (heading, key, format) =>
    runs.some((run) => run[key]) && [heading, (run) => format(run.status === "interrupted" ? null : run[key])];
  const columns = [
    ["Task", (run) => run.task, true],
    [
      "Optimizer",
      (run) => [
        createSwatch(run.optimizer),
        hasLedger ? createHtml("a", { href: getRunHash(run) }, run.optimizer) : run.optimizer,
      ],
      true,
    ],
    ["Seed", (run) => run.seed],
    makeNumberColumn("Start", "start_score", formatScore),
    ["Score", (run) => formatScore(run.score)],
    makeNumberColumn("Dollars", "usd", formatDollars),
    makeNumberColumn("Tokens", "tokens", formatInteger),
    makeNumberColumn("Evaluator's tokens", "evaluator_tokens", formatInteger),
    makeNumberColumn("Evaluations", "evals", formatInteger),
    hasLedger && ["Stopped by", (run) => run.stop_reason, true],
    ["", (run) => (run.status === "interrupted" ? "unfinished" : run.flags), true],
  ];
  const matchingRuns = runs.filter(
    (run) => !hidden.has(run.optimizer) && terms.every((term) => getSearchText(run).includes(term)),
  );
  setChildren(document.getElementById("run-list"), renderTable(columns.filter(Boolean), matchingRuns));
}

document.querySelector(".heat").addEventListener("click", ({ target }) => {
  if (!target.dataset.optimizer) return;
  const [task, optimizer] = [target.closest("tr").dataset.task, target.dataset.optimizer].map(decodeURIComponent);
  openRun(runs.find((run) => run.task === task && run.optimizer === optimizer));
});
dialog.addEventListener("close", () => {
  if (!dialog.open && location.hash.startsWith("#run/")) history.pushState(null, "", "#");
});
addEventListener("hashchange", handleHashChange);
filter.addEventListener("input", renderRunList);
initializePicker(renderRunList);
handleHashChange();

if (data.live) {
  const isInUse = () => dialog.open || filter.value || hidden.size || highlighted.size || String(getSelection());
  setInterval(() => isInUse() || location.reload(), RELOAD_SECONDS * 1000);
}
