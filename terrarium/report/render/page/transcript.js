function renderToolCall(call) {
  const { name, arguments: rawArguments } = call.function ?? { name: call.type, arguments: call };
  let value = rawArguments;
  try {
    value = JSON.parse(rawArguments);
  } catch {
    // A model's arguments need not be JSON; they are then shown as written.
  }
  return [
    createHtml("div", { class: "label" }, `calls ${name}`),
    createHtml("div", { class: "event" }, renderValue(value ?? "")),
  ];
}

function renderMessage(message) {
  const parts = Array.isArray(message.content) ? message.content : [{ text: message.content }];
  const text = parts.map((part) => part?.text ?? (part?.type ? `[${part.type}]` : "")).join("\n");
  const reasoning = message.reasoning_content ?? message.reasoning;
  const calls = Array.isArray(message.tool_calls) ? message.tool_calls : [];
  return [
    reasoning && createCollapsible("reasoning", () => renderValue(reasoning)),
    createHtml("div", { class: "label" }, String(message.role ?? "assistant")),
    (text || !calls.length) && createHtml("pre", {}, text || message.refusal || "(empty)"),
    calls.map(renderToolCall),
  ];
}

/** Render one model call. Earlier turns are collapsed, because earlier calls already display them. */
function renderCall(payload, call) {
  const messages = [];
  for (let node = payload.prompts.get(call.prompt); node; node = payload.prompts.get(node.previous)) {
    messages.push(payload.documents.get(node.message));
  }
  messages.reverse();
  const earlierCount = messages.findLastIndex((message) => message.role === "assistant") + 1;
  const replies = payload.documents.get(call.reply)?.choices ?? [];
  return [
    earlierCount > 0 && createCollapsible(
      formatCount(earlierCount, "earlier message"),
      () => messages.slice(0, earlierCount).map(renderMessage),
    ),
    messages.slice(earlierCount).map(renderMessage),
    replies.map((choice) => [
      renderMessage(choice.message ?? {}),
      choice.finish_reason === "length" && createMutedText("The reply was cut off at the output limit."),
    ]),
  ];
}

function describeCall(call, number) {
  if (call.role === null) return `Reported by the evaluator · ${formatDollars(call.picousd / 1e12)}`;
  const parts = [`${call.caller === "evaluator" ? "Evaluator's call" : "Call"} ${number}`];
  if (call.role !== "model") parts.push(call.role);
  parts.push(`${formatInteger(call.input)} tokens in, ${formatInteger(call.output)} out`);
  if (call.picousd) parts.push(formatDollars(call.picousd / 1e12));
  if (!call.reply) parts.push("no reply was recorded, so the reservation is charged");
  else if (!call.usable) parts.push("withheld at the cap");
  return parts.join(" · ");
}

/** Group evaluations of the same candidate that have consecutive step numbers. */
function groupEvaluations(evaluations) {
  const groups = [];
  evaluations.forEach((evaluation, index) => {
    const last = evaluations[index - 1];
    if (last?.candidate === evaluation.candidate && last.step + 1 === evaluation.step) groups.at(-1).push(evaluation);
    else groups.push([evaluation]);
  });
  return groups;
}

function renderEvaluationGroup(payload, group, openCandidate) {
  const candidate = payload.candidates.get(group[0].candidate);
  const valid = group.filter((evaluation) => evaluation.state === "scored").map((evaluation) => evaluation.score);
  const parts = [
    formatCount(group.length, "evaluation"),
    valid.length && `mean ${formatScore(computeMean(valid))}`,
    valid.length < group.length && `${group.length - valid.length} with no score`,
  ];
  const result = group.length === 1 ? describeOutcome(group[0]) : parts.filter(Boolean).join(", ");
  const candidateLink = createLink(`candidate #${candidate.number}`, () => openCandidate(candidate));
  return createHtml("div", { class: "event muted" }, "Evaluated ", candidateLink, ` · ${result}`);
}

/** One stage's calls, commands and evaluations in order. The last call before `step` starts open. */
function renderEvents(payload, stage, step, openCandidate) {
  const expandedCall = stage.calls.findLast((call) => call.step < step && call.caller === "engine") ?? stage.calls[0];
  const calls = stage.calls.map((call, index) => [
    call.step,
    () => createCollapsible(describeCall(call, index + 1), () => renderCall(payload, call), call === expandedCall),
    call === expandedCall,
  ]);
  const commands = stage.commands.map(({ step, command, result }) => [
    step,
    () => createCollapsible(`Command · ${command.slice(0, 90)}`, () => renderValue({ command, ...JSON.parse(result) })),
  ]);
  const evaluations = groupEvaluations(stage.evaluations).map(
    (group) => [group[0].step, () => renderEvaluationGroup(payload, group, openCandidate)],
  );
  const events = [...calls, ...commands, ...evaluations].sort((a, b) => a[0] - b[0]);
  if (!events.length) return createMutedText("This stage asked for nothing.");
  const list = createHtml("div", { id: "events" });
  const moreButton = paginateItems(list, events, ([, renderItem]) => renderItem());
  const expandedIndex = events.findIndex((event) => event[2]);
  while (list.children.length <= expandedIndex) moreButton.click();
  if (step) requestAnimationFrame(() => list.children[expandedIndex]?.scrollIntoView({ block: "center" }));
  return [list, moreButton];
}

function renderTranscript(payload, initialStage, step, openCandidate) {
  const stages = payload.stages.filter((stage) => stage.number || stage.calls.length || stage === initialStage);
  if (!stages.length) return createMutedText("This run has no stage.");
  const body = createHtml("div");
  const options = stages.map((stage) => [
    formatStageName(stage),
    () => setChildren(body, renderEvents(payload, stage, stage === initialStage ? step : 0, openCandidate)),
  ]);
  return [renderTabs(options, Math.max(0, stages.indexOf(initialStage))), body];
}
