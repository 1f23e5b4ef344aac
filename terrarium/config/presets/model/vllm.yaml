# Your own vLLM or other compatible server: free unless priced, and the key is optional.
provider: vllm
name: null
base_url: http://127.0.0.1:8000/v1
key_variable: VLLM_API_KEY
reasoning_effort: null
max_output_tokens: null
context_tokens: null
price: {input: null, output: null, cache_read: null, cache_write: null}
concurrency: 256
timeout: 1800
