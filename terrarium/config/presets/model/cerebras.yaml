# Cerebras Inference.
provider: cerebras
name: null
base_url: https://api.cerebras.ai/v1
key_variable: CEREBRAS_API_KEY
reasoning_effort: null
max_output_tokens: null
context_tokens: null
price: {input: null, output: null, cache_read: null, cache_write: null}
concurrency: 256
timeout: 1800
