# Claude, through the Messages API with prompt caching.
provider: anthropic
name: claude-sonnet-4-6
base_url: https://api.anthropic.com
key_variable: ANTHROPIC_API_KEY
reasoning_effort: null
max_output_tokens: null
context_tokens: null
price: {input: null, output: null, cache_read: null, cache_write: null}
concurrency: 256
timeout: 1800
