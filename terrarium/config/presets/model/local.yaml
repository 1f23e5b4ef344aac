# A small open model on this machine's CPU. name: 135M, 360M, 1.7B or a .gguf file.
provider: local
name: SmolLM2-360M-Instruct
base_url: null
key_variable: null
reasoning_effort: null
max_output_tokens: null
context_tokens: null
price: {input: null, output: null, cache_read: null, cache_write: null}
concurrency: 4
timeout: 1800
