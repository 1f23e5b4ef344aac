# Google's Gemini API.
provider: gemini
name: null
base_url: https://generativelanguage.googleapis.com/v1beta/openai
key_variable: GEMINI_API_KEY
reasoning_effort: null
max_output_tokens: null
context_tokens: null
price: {input: null, output: null, cache_read: null, cache_write: null}
concurrency: 256
timeout: 1800
