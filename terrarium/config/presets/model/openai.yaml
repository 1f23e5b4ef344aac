# OpenAI, or any paid endpoint that speaks Chat Completions.
provider: openai
name: ${oc.env:OPENAI_MODEL,null}
base_url: ${oc.env:OPENAI_BASE_URL,'https://api.openai.com/v1'}
key_variable: OPENAI_API_KEY
reasoning_effort: null
max_output_tokens: null
context_tokens: null
price: {input: null, output: null, cache_read: null, cache_write: null}
concurrency: 256
timeout: 1800
