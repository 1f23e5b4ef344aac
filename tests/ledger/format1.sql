-- A scripted sweep, as format 1 wrote it. It must never be edited.
PRAGMA application_id = 1413829202;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    stage INTEGER NOT NULL REFERENCES stages,
    step INTEGER NOT NULL,
    seconds REAL NOT NULL,
    key BLOB NOT NULL,          -- a hash of the request and of its occurrence
    caller TEXT NOT NULL,       -- 'engine' or 'evaluator'
    state TEXT NOT NULL,        -- 'done'; 'reserved' until answered, and for good if the answer was lost
    prompt INTEGER NOT NULL REFERENCES prompts,
    parameters INTEGER NOT NULL REFERENCES documents,
    reply INTEGER REFERENCES documents,  -- a whole chat completion
    empty INTEGER NOT NULL DEFAULT 0,    -- the reply held neither a proposal nor a tool call
    usable INTEGER NOT NULL DEFAULT 1,   -- 0 if the reply was withheld, as a cap was passed or cut it short
    picousd INTEGER NOT NULL,   -- the charge: the reservation until usage is known
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL DEFAULT 0,
    cache_write_tokens INTEGER NOT NULL DEFAULT 0,
    reasoning_tokens INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "calls" VALUES(1,2,2,3.75205099999220692552e-02,X'1929A20A5BDF7482161F211B79035880','engine','done',1,4,5,0,1,39000000,9,3,0,0,0);
INSERT INTO "calls" VALUES(2,3,2,5.11049470001125882845e-02,X'1929A20A5BDF7482161F211B79035880','engine','done',1,4,5,0,1,39000000,9,3,0,0,0);
INSERT INTO "calls" VALUES(3,6,2,1.28645599997980752959e-02,X'1929A20A5BDF7482161F211B79035880','engine','done',1,4,9,0,1,39000000,9,3,0,0,0);
CREATE TABLE commands (
    stage INTEGER NOT NULL REFERENCES stages,
    step INTEGER NOT NULL,
    seconds REAL NOT NULL,
    key BLOB NOT NULL,
    command TEXT NOT NULL,
    result INTEGER NOT NULL REFERENCES documents,
    PRIMARY KEY (stage, key)
);
INSERT INTO "commands" VALUES(2,3,4.32369794700025522615e+00,X'C873FD9619705EC09185B2CE10EB029E','echo hi',6);
INSERT INTO "commands" VALUES(3,3,4.67432180099967808928e+00,X'C873FD9619705EC09185B2CE10EB029E','echo hi',6);
INSERT INTO "commands" VALUES(6,3,2.06851479997567366808e-02,X'C873FD9619705EC09185B2CE10EB029E','echo hi',6);
CREATE TABLE documents (id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, json TEXT NOT NULL);
INSERT INTO "documents" VALUES(1,X'A37BBBB0764CC5BF8D8C251CB1C95E3D','"0"');
INSERT INTO "documents" VALUES(2,X'E10808D43975DC400731053386849F86','{}');
INSERT INTO "documents" VALUES(3,X'29457E7E127D910C6C47F05A5D792EC9','{"role":"user","content":"Go."}');
INSERT INTO "documents" VALUES(4,X'6074FE9C6901013F3763380A067F9CFC','{"max_tokens":200}');
INSERT INTO "documents" VALUES(5,X'53FD3A66F3999F5E95B6462F5E4FF834','{"id":"chatcmpl-1230527886","created":0,"model":"scripted","object":"chat.completion","choices":[{"index":0,"message":{"content":"```\n86\n```","role":"assistant"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":3,"total_tokens":12,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}');
INSERT INTO "documents" VALUES(6,X'15172E1B895B49318E0D98C4EF3E9CD6','{"output":"hi\n","exit_code":0,"changed":{}}');
INSERT INTO "documents" VALUES(7,X'6E32BC5B03AB4D239B1EFF1DE30DE500','"10"');
INSERT INTO "documents" VALUES(8,X'9246E824773FC95FFE7097EBF344E3AE','"20"');
INSERT INTO "documents" VALUES(9,X'20FBFFAA3CE55F29B223F835564D7A1D','{"id":"chatcmpl-1176143485","created":0,"model":"scripted","object":"chat.completion","choices":[{"index":0,"message":{"content":"```\n85\n```","role":"assistant"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":3,"total_tokens":12,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}');
INSERT INTO "documents" VALUES(10,X'CD65EA2C2AD99E94A85B1B6DF72EFEF9','"x"');
INSERT INTO "documents" VALUES(11,X'4FADF40347D1C51CD860BE9CDA35AFE5','{"error":"the evaluator returned None, which is not a finite number","failed":true}');
INSERT INTO "documents" VALUES(12,X'C97E340A8BFF18DB0056E65DD3C36F60','"30"');
CREATE TABLE evaluations (
    id INTEGER PRIMARY KEY,
    stage INTEGER NOT NULL REFERENCES stages,
    step INTEGER NOT NULL,
    seconds REAL NOT NULL,
    launch INTEGER NOT NULL REFERENCES launches,
    candidate INTEGER NOT NULL REFERENCES documents,
    example TEXT NOT NULL,      -- such as 'val/3'; '' on a single task
    occurrence INTEGER NOT NULL,
    state TEXT NOT NULL,        -- 'scored', 'failed', or 'void' if the budget could not finish it
    score REAL NOT NULL,        -- unless 'scored', only the stand-in that the engine was given
    scores TEXT,                -- JSON: named scores
    info INTEGER NOT NULL REFERENCES documents,
    charged INTEGER NOT NULL DEFAULT 1, -- 0 for the starting candidate on a deterministic task
    counts INTEGER NOT NULL DEFAULT 1,  -- 0 if it came after a cap was passed
    duration REAL NOT NULL,
    reusable INTEGER NOT NULL,  -- another stage may be given this result
    UNIQUE (stage, candidate, example, occurrence)
);
INSERT INTO "evaluations" VALUES(1,1,1,1.97438500026692054234e-03,1,1,'',0,'scored',0.0,NULL,2,1,1,1.81545799978266586549e-03,1);
INSERT INTO "evaluations" VALUES(2,2,4,4.32775049100018804892e+00,1,7,'',0,'scored',10.0,NULL,2,1,1,1.5767410000080417376e-03,1);
INSERT INTO "evaluations" VALUES(3,2,5,4.33108802900051159667e+00,1,8,'',0,'scored',20.0,NULL,2,1,1,1.39870900011374033056e-03,1);
INSERT INTO "evaluations" VALUES(4,4,1,2.79532099966672831214e-03,1,8,'',0,'scored',20.0,NULL,2,1,1,2.69616700006736209616e-03,0);
INSERT INTO "evaluations" VALUES(5,3,4,4.67613134799921681405e+00,1,7,'',0,'scored',10.0,NULL,2,1,1,0.0,0);
INSERT INTO "evaluations" VALUES(6,3,5,4.67709133499920426402e+00,1,8,'',0,'scored',20.0,NULL,2,1,1,0.0,0);
INSERT INTO "evaluations" VALUES(7,5,1,8.39369999994232784956e-05,1,8,'',0,'scored',20.0,NULL,2,1,1,0.0,0);
INSERT INTO "evaluations" VALUES(8,6,4,2.31216289989788492675e-02,1,10,'',0,'failed',0.0,NULL,11,1,1,1.57564000028287409804e-03,0);
INSERT INTO "evaluations" VALUES(9,6,5,2.47302709990435687359e-02,1,12,'',0,'scored',30.0,NULL,2,1,1,4.21017999997275182977e-04,1);
INSERT INTO "evaluations" VALUES(10,7,1,2.1213700001680990681e-03,1,12,'',0,'scored',30.0,NULL,2,1,1,2.05534699989584623835e-03,0);
CREATE TABLE handoffs (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    kind TEXT NOT NULL,         -- inside the run: 'omni', 'composition';
                                -- forks of a stuck run: 'continuation', and the controls 'stay', 'restart'
    from_engine TEXT,           -- NULL if nothing had improved on the seed
    to_engine TEXT NOT NULL,
    stage INTEGER NOT NULL REFERENCES stages,
    plateau_score REAL,
    plateau_usd REAL NOT NULL,  -- the run's spend at the handoff
    plateau_tokens INTEGER NOT NULL,
    plateau_evals INTEGER NOT NULL,
    plateau_seconds REAL NOT NULL,
    final_score REAL,
    first_gain_usd REAL,        -- spend from the handoff to the first gain; NULL with no gain
    first_gain_tokens INTEGER,
    first_gain_evals INTEGER,
    first_gain_seconds REAL
);
INSERT INTO "handoffs" VALUES(1,2,'composition','steps','steps',6,20.0,3.9e-05,12,2,4.67804562099945542286e+00,30.0,3.9e-05,12,2,2.47302709990435687359e-02);
CREATE TABLE launches (
    id INTEGER PRIMARY KEY,
    started TEXT NOT NULL,   -- ISO 8601, UTC
    config TEXT NOT NULL,    -- JSON: the resolved configuration
    versions TEXT NOT NULL,  -- JSON: package name to version
    sandbox TEXT             -- JSON: backend, image, compiler; NULL if none was needed
);
INSERT INTO "launches" VALUES(1,'2027-01-04T13:44:13+00:00','{"budget": {"evals": 4, "seconds": null, "tokens": null, "usd": 100.0}, "compositions": {"pair": {"sequential": ["steps", "steps"]}}, "concurrency": 32, "continuations": false, "engines": {}, "limits": {"grace_seconds": 30, "idle_calls": 100, "outage_seconds": 600, "repeats": 1000, "silence_seconds": 600, "unaided_candidates": 1000}, "max_bill_usd": null, "model": {"base_url": "http://127.0.0.1:35129/v1", "concurrency": 256, "context_tokens": 128000, "key_variable": "OPENAI_API_KEY", "max_output_tokens": 200, "name": "scripted", "price": {"cache_read": null, "cache_write": null, "input": 1.0, "output": 10.0}, "provider": "openai", "reasoning_effort": null, "timeout": 1800.0}, "optimizers": ["steps", "pair"], "plugins": [], "report": "none", "sandbox": "auto", "seeds": 1, "share_stages": true, "stall": null, "stop_at_score": null, "stuck_share": 0.25, "tasks": ["number"], "workers": null}','{"aiohttp": "3.14.5", "anthropic": "2.25.0", "genai-prices": "0.4.2", "openai": "3.77.0", "python": "3.11.7", "terrarium-bench": "0.1.0", "xllamacpp": "2026.10.11549"}',NULL);
CREATE TABLE optimizers (
    name TEXT PRIMARY KEY,
    kind TEXT NOT NULL,         -- 'baseline', 'engine', 'omni' or 'composition'
    engine TEXT,                -- the engine itself, or the one that continues an omni; else NULL
    definition TEXT NOT NULL    -- JSON: the plan, with each engine's version and options
);
INSERT INTO "optimizers" VALUES('steps','engine','steps','{"engine": "steps", "options": {}, "ordinal": 0, "share": 1.0, "versions": {"steps": "81e2687686d7"}}');
INSERT INTO "optimizers" VALUES('pair','composition',NULL,'{"kind": "sequential", "members": [{"engine": "steps", "options": {}, "ordinal": 0, "share": 1.0}, {"engine": "steps", "options": {}, "ordinal": 1, "share": 1.0}], "share": 1.0, "summary": false, "versions": {"steps": "81e2687686d7"}}');
CREATE TABLE parents (
    stage INTEGER NOT NULL REFERENCES stages,
    candidate INTEGER NOT NULL REFERENCES documents,
    parent INTEGER NOT NULL REFERENCES documents,
    PRIMARY KEY (stage, candidate, parent)
) WITHOUT ROWID;
INSERT INTO "parents" VALUES(2,7,1);
INSERT INTO "parents" VALUES(2,8,1);
INSERT INTO "parents" VALUES(3,7,1);
INSERT INTO "parents" VALUES(3,8,1);
INSERT INTO "parents" VALUES(6,10,8);
INSERT INTO "parents" VALUES(6,12,8);
CREATE TABLE points (
    run INTEGER NOT NULL REFERENCES runs,
    fork INTEGER REFERENCES handoffs,
    usd REAL NOT NULL,
    tokens INTEGER NOT NULL,
    evals INTEGER NOT NULL,
    seconds REAL NOT NULL,
    score REAL NOT NULL
);
INSERT INTO "points" VALUES(1,NULL,0.0,0,0,0.0,0.0);
INSERT INTO "points" VALUES(1,NULL,3.9e-05,12,1,4.32775049100018804892e+00,10.0);
INSERT INTO "points" VALUES(1,NULL,3.9e-05,12,2,4.33108802900051159667e+00,20.0);
INSERT INTO "points" VALUES(1,NULL,3.9e-05,12,2,4.334301995000714669e+00,20.0);
INSERT INTO "points" VALUES(2,NULL,0.0,0,0,0.0,0.0);
INSERT INTO "points" VALUES(2,NULL,3.9e-05,12,1,4.67613134799921681405e+00,10.0);
INSERT INTO "points" VALUES(2,NULL,3.9e-05,12,2,4.67709133499920426402e+00,20.0);
INSERT INTO "points" VALUES(2,NULL,7.8e-05,24,4,4.70277589199849899159e+00,30.0);
INSERT INTO "points" VALUES(2,NULL,7.8e-05,24,4,4.70387487899824918713e+00,30.0);
CREATE TABLE prompts (
    id INTEGER PRIMARY KEY,
    previous INTEGER NOT NULL,
    message INTEGER NOT NULL REFERENCES documents,
    UNIQUE (previous, message)
);
INSERT INTO "prompts" VALUES(1,0,3);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks,
    optimizer TEXT NOT NULL REFERENCES optimizers,
    seed INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'interrupted',  -- or 'done', 'failed'
    stop_reason TEXT,
    start_score REAL,           -- the seed, scored as the answer is; NULL with no valid seed
    score REAL,                 -- the answer, scored afresh; with none valid, the low anchor or NULL
    selection_score REAL,
    answer INTEGER REFERENCES documents,
    scored_by INTEGER REFERENCES stages,
    usd REAL NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    evals INTEGER NOT NULL DEFAULT 0,
    calls INTEGER NOT NULL DEFAULT 0,
    seconds REAL NOT NULL DEFAULT 0,
    evaluator_usd REAL NOT NULL DEFAULT 0,  -- the part of `usd` that evaluators spent
    evaluator_tokens INTEGER NOT NULL DEFAULT 0,
    proposals INTEGER NOT NULL DEFAULT 0,   -- new candidates that its stages had evaluated
    diverged INTEGER NOT NULL DEFAULT 0,
    UNIQUE (task, optimizer, seed)
);
INSERT INTO "runs" VALUES(1,'number','steps',0,'done','finished',0.0,20.0,20.0,8,4,3.9e-05,12,2,1,4.334301995000714669e+00,0.0,0,2,0);
INSERT INTO "runs" VALUES(2,'number','pair',0,'done','evals',0.0,30.0,30.0,12,7,7.8e-05,24,4,2,4.70387487899824918713e+00,0.0,0,4,0);
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "settings" VALUES('budget','{"evals": 4, "seconds": null, "tokens": null, "usd": 100.0}');
INSERT INTO "settings" VALUES('engines.steps','{"version": "81e2687686d7"}');
INSERT INTO "settings" VALUES('limits','{"idle_calls": 100, "repeats": 1000, "unaided_candidates": 1000}');
INSERT INTO "settings" VALUES('model','{"context_tokens": 128000, "max_output_tokens": 200, "name": "scripted", "price": {"cache_read": null, "cache_write": null, "input": 1.0, "output": 10.0}, "provider": "openai", "reasoning_effort": null}');
INSERT INTO "settings" VALUES('prices','{"tiers": [{"above": 0, "cache_read": 1000000, "cache_write": 1000000, "call": 0, "input": 1000000, "output": 10000000, "reasoning": 10000000}]}');
INSERT INTO "settings" VALUES('share_stages','true');
INSERT INTO "settings" VALUES('stall','null');
INSERT INTO "settings" VALUES('stop_at_score','null');
CREATE TABLE slices (
    run INTEGER NOT NULL REFERENCES runs,
    position INTEGER NOT NULL,
    stage INTEGER NOT NULL REFERENCES stages,
    last_step INTEGER NOT NULL,
    start_score REAL,
    score REAL,                 -- on the selection set
    answer INTEGER REFERENCES documents,
    usd REAL NOT NULL,
    tokens INTEGER NOT NULL,
    evals INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    seconds REAL NOT NULL,
    proposals INTEGER NOT NULL,
    PRIMARY KEY (run, position)
) WITHOUT ROWID;
INSERT INTO "slices" VALUES(1,0,2,5,0.0,20.0,8,3.9e-05,12,2,1,4.334301995000714669e+00,2);
INSERT INTO "slices" VALUES(2,0,3,5,0.0,20.0,8,3.9e-05,12,2,1,4.67804562099945542286e+00,2);
INSERT INTO "slices" VALUES(2,1,6,5,20.0,30.0,12,3.9e-05,12,2,1,2.58292579987937642727e-02,2);
CREATE TABLE stages (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,   -- a hash of all that defines it
    task TEXT NOT NULL REFERENCES tasks,
    kind TEXT NOT NULL,         -- 'search' by an engine; 'vote', in a budget; 'scoring', outside any
    engine TEXT,
    seed INTEGER NOT NULL,
    start INTEGER REFERENCES documents,   -- its starting candidate
    scored_by INTEGER REFERENCES stages,  -- the scoring of that candidate
    extends INTEGER REFERENCES stages,    -- the stage whose search it carries on, with more budget
    budget TEXT NOT NULL,       -- JSON
    status TEXT NOT NULL DEFAULT 'interrupted',  -- or 'done', 'failed'
    stop_reason TEXT,
    error TEXT,                 -- the traceback of an engine that crashed
    seconds REAL NOT NULL DEFAULT 0,
    diverged INTEGER NOT NULL DEFAULT 0  -- resumed, and did not ask again for all that was recorded
);
INSERT INTO "stages" VALUES(1,X'0F47384726031A0FF0C8F828F66D46E0','number','scoring',NULL,128162851,NULL,NULL,NULL,'{"usd":null,"tokens":null,"evals":null,"seconds":null}','done','finished',NULL,2.26674200030174688436e-03,0);
INSERT INTO "stages" VALUES(2,X'893FAB48EB94EAC38C5EA3E3E55722DB','number','search','steps',1873905471,1,1,NULL,'{"usd":100.0,"tokens":null,"evals":4,"seconds":null}','done','finished',NULL,4.334301995000714669e+00,0);
INSERT INTO "stages" VALUES(3,X'771CA56F9643E02DDD85C6288CF3E7F5','number','search','steps',1873905471,1,1,NULL,'{"usd":50.0,"tokens":null,"evals":2,"seconds":null}','done','evals',NULL,4.67804562099945542286e+00,0);
INSERT INTO "stages" VALUES(4,X'517D8AD340064E3EE98D1D98172C8E0E','number','scoring',NULL,683591017,NULL,NULL,NULL,'{"usd":null,"tokens":null,"evals":null,"seconds":null}','done','finished',NULL,3.10544199965079315006e-03,0);
INSERT INTO "stages" VALUES(5,X'8FAE7FAF43DB4D5F7C95E85BDF6774DA','number','scoring',NULL,1205288919,NULL,NULL,NULL,'{"usd":null,"tokens":null,"evals":null,"seconds":null}','done','finished',NULL,2.6618899983077426441e-04,0);
INSERT INTO "stages" VALUES(6,X'B636FADAB232DC7525312484DA1D2988','number','search','steps',1754095187,8,5,NULL,'{"usd":99.999961,"tokens":null,"evals":2,"seconds":null}','done','evals',NULL,2.58292579987937642727e-02,0);
INSERT INTO "stages" VALUES(7,X'21C8824E76EF7CF33F5B035E7B24F07E','number','scoring',NULL,283394343,NULL,NULL,NULL,'{"usd":null,"tokens":null,"evals":null,"seconds":null}','done','finished',NULL,2.55334800021955743432e-03,0);
CREATE TABLE tasks (
    name TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    objective TEXT NOT NULL,
    suffix TEXT NOT NULL,
    low REAL,   -- the anchors of the 0-100 scale, or NULL
    high REAL,
    deterministic INTEGER NOT NULL,
    held_out INTEGER NOT NULL  -- whether final scores come from a sealed test split
);
INSERT INTO "tasks" VALUES('number','b1fceb671dfe0981','Give a high number.','.txt',0.0,100.0,1,0);
CREATE INDEX calls_by_key ON calls (stage, key);
CREATE INDEX evaluations_to_reuse ON evaluations (candidate, example) WHERE reusable;
CREATE INDEX handoffs_by_run ON handoffs (run);
CREATE INDEX points_by_run ON points (run);
COMMIT;
