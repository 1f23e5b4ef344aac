# Moonshot's Kimi models.
provider: moonshot
name: null
base_url: https://api.moonshot.ai/v1
key_variable: MOONSHOT_API_KEY
reasoning_effort: null
max_output_tokens: null
context_tokens: null
price: {input: null, output: null, cache_read: null, cache_write: null}
concurrency: 256
timeout: 1800
