# The omni study's six optimizers on every complete Frontier-CS problem, until no rival can be 1.5 points better
# than the leader. That is the smallest margin at which four sweeps in five conclude on the published
# v1.1 scores. It needs frontier_cs.root=DIR.
tasks: [frontier_cs/complete]
optimizers: [gepa, autoresearch, meta_harness, omni-gepa, omni-autoresearch, omni-meta_harness]
budget: {usd: 20}
model: {provider: anthropic, name: claude-sonnet-4-6, reasoning_effort: medium}
until: decided
margin: 1.5
