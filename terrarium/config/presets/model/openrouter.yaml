# OpenRouter, held to hosts that charge no more than the sweep's prices.
provider: openrouter
name: null
base_url: https://openrouter.ai/api/v1
key_variable: OPENROUTER_API_KEY
reasoning_effort: null
max_output_tokens: null
context_tokens: null
price: {input: null, output: null, cache_read: null, cache_write: null}
concurrency: 256
timeout: 1800
