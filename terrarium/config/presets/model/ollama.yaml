# Your own Ollama server: free unless priced.
provider: ollama
name: null
base_url: http://127.0.0.1:11434/v1
key_variable: null
reasoning_effort: null
max_output_tokens: null
context_tokens: null
price: {input: null, output: null, cache_read: null, cache_write: null}
concurrency: 4
timeout: 1800
