# The set-up of the GEPA team's omni study. It needs frontier_cs.root=DIR.
# Unlike the published study, it runs the two agents in our own loop and not in Claude Code, with prompts in our
# own words, and does not tell AutoResearch its budget. docs/compositions.md says how to come closer.
tasks: [frontier_cs/omni10]
optimizers: [gepa, autoresearch, meta_harness, omni-gepa, omni-autoresearch, omni-meta_harness]
budget: {usd: 20}
model: {provider: anthropic, name: claude-sonnet-4-6, reasoning_effort: medium}
