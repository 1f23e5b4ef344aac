-- A scripted sweep, as format 2 wrote it. It must never be edited.
PRAGMA application_id = 1413829202;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE broken_tasks (task TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    stage INTEGER NOT NULL REFERENCES stages,
    step INTEGER NOT NULL,
    seconds REAL NOT NULL,
    key BLOB NOT NULL,          -- a hash of the request and of its occurrence
    caller TEXT NOT NULL,       -- 'engine' or 'evaluator'
    state TEXT NOT NULL,        -- 'done'; 'reserved' until answered, and for good if the answer was lost;
                                -- 'repeated' if a limit of ours cut it short
    prompt INTEGER NOT NULL REFERENCES prompts,
    parameters INTEGER NOT NULL REFERENCES documents,
    reply INTEGER REFERENCES documents,  -- a whole chat completion
    empty INTEGER NOT NULL DEFAULT 0,    -- the reply held neither a proposal nor a tool call
    usable INTEGER NOT NULL DEFAULT 1,   -- 0 if the reply was withheld, as a cap was passed or cut it short
    picousd INTEGER NOT NULL,   -- the bill: the reservation until usage is known
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL DEFAULT 0,
    cache_write_tokens INTEGER NOT NULL DEFAULT 0,
    reasoning_tokens INTEGER NOT NULL DEFAULT 0,
    charge INTEGER,             -- picodollars held against the stage's budget; NULL if it is only billed
    copy_of INTEGER,            -- the call of a shared stage whose reply it was given, at no further bill
    role TEXT DEFAULT 'model',  -- of the model that answered; NULL for spend that an evaluator reported
    asked_for TEXT              -- the model that an engine named, if the sweep has none of that name
);
INSERT INTO "calls" VALUES(1,2,2,1.33274564999737776815e-01,X'1929A20A5BDF7482161F211B79035880','engine','done',1,5,6,0,1,39000000,9,3,0,0,0,39000000,NULL,'model',NULL);
INSERT INTO "calls" VALUES(2,3,2,1.38326721999874280299e-01,X'1929A20A5BDF7482161F211B79035880','engine','done',1,5,6,0,1,39000000,9,3,0,0,0,39000000,NULL,'model',NULL);
INSERT INTO "calls" VALUES(3,5,2,1.17187830001057591289e-02,X'1929A20A5BDF7482161F211B79035880','engine','done',1,5,9,0,1,39000000,9,3,0,0,0,39000000,NULL,'model',NULL);
CREATE TABLE changes (
    launch INTEGER NOT NULL REFERENCES launches,
    optimizer TEXT NOT NULL,
    action TEXT NOT NULL,  -- 'accepted' or 'superseded'
    description TEXT NOT NULL
);
CREATE TABLE commands (
    stage INTEGER NOT NULL REFERENCES stages,
    step INTEGER NOT NULL,
    seconds REAL NOT NULL,
    key BLOB NOT NULL,
    command TEXT NOT NULL,
    result INTEGER NOT NULL REFERENCES documents,
    PRIMARY KEY (stage, key)
);
CREATE TABLE designs (
    launch INTEGER PRIMARY KEY REFERENCES launches,
    json TEXT NOT NULL,  -- the optimizers, tasks and seeds; for until=decided also their order, block and margin
    sequential INTEGER NOT NULL DEFAULT 0,  -- 1 for until=decided
    budget TEXT NOT NULL DEFAULT ''         -- the `runs.budget` that until=decided judges
);
INSERT INTO "designs" VALUES(1,'{"families": {}, "optimizers": ["pair", "steps"], "seeds": {"number": 1}}',0,'');
CREATE TABLE documents (id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, json TEXT NOT NULL);
INSERT INTO "documents" VALUES(1,X'A37BBBB0764CC5BF8D8C251CB1C95E3D','"0"');
INSERT INTO "documents" VALUES(2,X'A744728FFA7BDF02287AD5A3BD2921C3','{"hint":"higher"}');
INSERT INTO "documents" VALUES(3,X'360E80FB921F373277F41B14A6F78BBA','{"options":{},"target":null,"shows_budget":true,"limits":{"repeats":1000},"summary":"","task":{"objective":"Give a high number.","background":"","suffix":".txt","deterministic":true,"pins":[]},"has_examples":false,"models":[["model",{"provider":"openai","max_output_tokens":200,"context_tokens":128000,"name":"scripted"},{"tiers":[{"above":0,"input":1000000,"output":10000000,"cache_read":1000000,"cache_write":1000000,"reasoning":10000000,"call":0,"cache_write_1h":null}]}]]}');
INSERT INTO "documents" VALUES(4,X'29457E7E127D910C6C47F05A5D792EC9','{"role":"user","content":"Go."}');
INSERT INTO "documents" VALUES(5,X'6074FE9C6901013F3763380A067F9CFC','{"max_tokens":200}');
INSERT INTO "documents" VALUES(6,X'53FD3A66F3999F5E95B6462F5E4FF834','{"id":"chatcmpl-1230527886","created":0,"model":"scripted","object":"chat.completion","choices":[{"index":0,"message":{"content":"```\n86\n```","role":"assistant"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":3,"total_tokens":12,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}');
INSERT INTO "documents" VALUES(7,X'6E32BC5B03AB4D239B1EFF1DE30DE500','"10"');
INSERT INTO "documents" VALUES(8,X'9246E824773FC95FFE7097EBF344E3AE','"20"');
INSERT INTO "documents" VALUES(9,X'20FBFFAA3CE55F29B223F835564D7A1D','{"id":"chatcmpl-1176143485","created":0,"model":"scripted","object":"chat.completion","choices":[{"index":0,"message":{"content":"```\n85\n```","role":"assistant"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":3,"total_tokens":12,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}');
INSERT INTO "documents" VALUES(10,X'D3FC45E172F79B21F889E4D2C8D30F2D','"25"');
INSERT INTO "documents" VALUES(11,X'C97E340A8BFF18DB0056E65DD3C36F60','"30"');
CREATE TABLE evaluations (
    id INTEGER PRIMARY KEY,
    stage INTEGER NOT NULL REFERENCES stages,
    step INTEGER NOT NULL,
    seconds REAL NOT NULL,
    launch INTEGER NOT NULL REFERENCES launches,
    candidate INTEGER NOT NULL REFERENCES documents,
    example TEXT NOT NULL,      -- such as 'val/3'; '' on a single task
    occurrence INTEGER NOT NULL,
    state TEXT NOT NULL,        -- 'scored', 'failed', or 'void' if the budget could not finish it or it was retried
    score REAL NOT NULL,        -- unless 'scored', only the stand-in that the engine was given
    scores TEXT,                -- JSON: named scores
    info INTEGER NOT NULL REFERENCES documents,
    charged INTEGER NOT NULL DEFAULT 1, -- 0 for the starting candidate on a deterministic task
    counts INTEGER NOT NULL DEFAULT 1,  -- 0 if it came after a cap was passed
    duration REAL NOT NULL,
    reusable INTEGER NOT NULL,  -- another stage may be given this result
    uncounted INTEGER NOT NULL DEFAULT 0,  -- the evaluator had a connection of its own, and reported no spend
    UNIQUE (stage, candidate, example, occurrence)
);
INSERT INTO "evaluations" VALUES(1,1,1,1.42131600023276405408e-03,1,1,'',0,'scored',0.0,NULL,2,1,1,1.25902200034033739939e-03,1,0);
INSERT INTO "evaluations" VALUES(2,3,3,1.4179890499963221373e-01,1,7,'',0,'scored',10.0,NULL,2,1,1,9.10306999685417395085e-04,1,0);
INSERT INTO "evaluations" VALUES(3,2,3,1.37202953001178684644e-01,1,7,'',0,'scored',10.0,NULL,2,1,1,0.0,0,0);
INSERT INTO "evaluations" VALUES(4,3,4,1.44471829000394791364e-01,1,8,'',0,'scored',20.0,NULL,2,1,1,1.21526999919296940788e-03,1,0);
INSERT INTO "evaluations" VALUES(5,2,4,1.40051347000735404435e-01,1,8,'',0,'scored',20.0,NULL,2,1,1,0.0,0,0);
INSERT INTO "evaluations" VALUES(6,4,1,1.00949999250588007271e-04,1,8,'',0,'scored',20.0,NULL,2,1,1,0.0,0,0);
INSERT INTO "evaluations" VALUES(7,6,1,2.34670199915854027494e-03,1,8,'',0,'scored',20.0,NULL,2,1,1,2.28282199987006606534e-03,0,0);
INSERT INTO "evaluations" VALUES(8,5,3,1.39850340010525542311e-02,1,10,'',0,'scored',25.0,NULL,2,1,1,7.94370000221533700823e-04,1,0);
INSERT INTO "evaluations" VALUES(9,5,4,1.61215610005456255748e-02,1,11,'',0,'scored',30.0,NULL,2,1,1,8.92544000635098200291e-04,1,0);
INSERT INTO "evaluations" VALUES(10,7,1,1.72287999976106220856e-03,1,11,'',0,'scored',30.0,NULL,2,1,1,1.66875000013533281162e-03,0,0);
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
INSERT INTO "handoffs" VALUES(1,2,'composition','steps','steps',5,20.0,3.9e-05,12,2,1.4875772899995354237e-01,30.0,3.9e-05,12,1,1.39850340010525542311e-02);
CREATE TABLE launches (
    id INTEGER PRIMARY KEY,
    started TEXT NOT NULL,   -- ISO 8601, UTC
    config TEXT NOT NULL,    -- JSON: the resolved configuration
    versions TEXT NOT NULL,  -- JSON: package name to version
    sandbox TEXT             -- JSON: backend, image, compiler; NULL if none was needed
);
INSERT INTO "launches" VALUES(1,'2027-01-08T08:39:11+00:00','{"ablate": {}, "accept_changes": false, "block": 10, "budget": {"evals": 4, "seconds": null, "tokens": null, "usd": 100.0}, "compositions": {"pair": {"sequential": ["steps", "steps"]}}, "concurrency": null, "continuations": false, "engines": {}, "limits": {"grace_seconds": 30, "idle_calls": 100, "outage_seconds": 600, "repeats": 1000, "same_failures": 3, "silence_seconds": 600, "unaided_candidates": 1000, "worker_seconds": 30}, "margin": 0.0, "max_bill_usd": null, "model": {"base_url": "http://127.0.0.1:37079/v1", "concurrency": 256, "context_tokens": 128000, "key_variable": "OPENAI_API_KEY", "max_output_tokens": 200, "name": "scripted", "price": {"cache_read": null, "cache_write": null, "input": 1.0, "output": 10.0}, "provider": "openai", "reasoning_effort": null, "tier": "standard", "timeout": 1800.0}, "models": {}, "optimizers": ["steps", "pair"], "plugins": [], "private_network": false, "report": "none", "rerun": [], "sandbox": "auto", "seeds": 1, "share_stages": true, "stall": null, "stop_at_score": null, "stuck_share": 0.25, "suite": {"allow_unprotected": false, "range": null, "score": null}, "tasks": ["number"], "until": null, "workers": null}','{"aiohttp": "3.14.5", "anthropic": "2.25.0", "genai-prices": "0.4.2", "openai": "3.77.0", "python": "3.11.7", "terrarium-bench": "0.2.0", "xllamacpp": "2026.10.11549"}',NULL);
CREATE TABLE optimizers (
    name TEXT PRIMARY KEY,      -- NAME@1, NAME@2, ... hold the runs that a rerun replaced
    kind TEXT NOT NULL,         -- 'baseline', 'engine', 'omni' or 'composition'
    engine TEXT,                -- the engine itself, or the one that continues an omni; else NULL
    definition TEXT NOT NULL    -- JSON: the plan, with each engine's version and options
);
INSERT INTO "optimizers" VALUES('steps','engine','steps','{"engine": "steps", "options": {}, "ordinal": 0, "share": 1.0, "versions": {"steps": "febf1c70fca7"}}');
INSERT INTO "optimizers" VALUES('pair','composition',NULL,'{"kind": "sequential", "members": [{"engine": "steps", "options": {}, "ordinal": 0, "share": 1.0}, {"engine": "steps", "options": {}, "ordinal": 1, "share": 1.0}], "share": 1.0, "summary": false, "versions": {"steps": "febf1c70fca7"}}');
CREATE TABLE overflows (
    stage INTEGER NOT NULL REFERENCES stages,
    key BLOB NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (stage, key)
) WITHOUT ROWID;
CREATE TABLE packages (
    task TEXT NOT NULL,
    version TEXT NOT NULL,  -- the task's
    python TEXT NOT NULL,   -- the sandbox's, such as '3.11'
    pins TEXT NOT NULL,     -- JSON: a list such as ["numpy==2.3.1"]
    PRIMARY KEY (task, version, python)
) WITHOUT ROWID;
CREATE TABLE parents (
    stage INTEGER NOT NULL REFERENCES stages,
    candidate INTEGER NOT NULL REFERENCES documents,
    parent INTEGER NOT NULL REFERENCES documents,
    PRIMARY KEY (stage, candidate, parent)
) WITHOUT ROWID;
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
INSERT INTO "points" VALUES(1,NULL,3.9e-05,12,1,1.37202953001178684644e-01,10.0);
INSERT INTO "points" VALUES(1,NULL,3.9e-05,12,2,1.40051347000735404435e-01,20.0);
INSERT INTO "points" VALUES(1,NULL,3.9e-05,12,2,1.50637615000960067845e-01,20.0);
INSERT INTO "points" VALUES(2,NULL,0.0,0,0,0.0,0.0);
INSERT INTO "points" VALUES(2,NULL,3.9e-05,12,1,1.4179890499963221373e-01,10.0);
INSERT INTO "points" VALUES(2,NULL,3.9e-05,12,2,1.44471829000394791364e-01,20.0);
INSERT INTO "points" VALUES(2,NULL,7.8e-05,24,3,1.62742763001006096601e-01,25.0);
INSERT INTO "points" VALUES(2,NULL,7.8e-05,24,4,1.64879290000499167945e-01,30.0);
INSERT INTO "points" VALUES(2,NULL,7.8e-05,24,4,1.69084759000725171063e-01,30.0);
CREATE TABLE prompts (
    id INTEGER PRIMARY KEY,
    previous INTEGER NOT NULL,
    message INTEGER NOT NULL REFERENCES documents,
    UNIQUE (previous, message)
);
INSERT INTO "prompts" VALUES(1,0,4);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks,
    optimizer TEXT NOT NULL REFERENCES optimizers,
    seed INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'interrupted',  -- or 'done', 'failed'
    stop_reason TEXT,
    start_score REAL,           -- the seed, scored as the answer is; NULL with no valid seed
    score REAL,                 -- the answer, scored again; with none valid, the low anchor or NULL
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
    start_scored_by INTEGER,    -- the scoring that gave `start_score`
    budget TEXT NOT NULL DEFAULT '',  -- '' for the budget in `settings`; for another of a list, its caps as JSON
    UNIQUE (task, optimizer, seed, budget)
);
INSERT INTO "runs" VALUES(1,'number','steps',0,'done','finished',0.0,20.0,20.0,8,6,3.9e-05,12,2,1,1.50637615000960067845e-01,0.0,0,2,0,1,'');
INSERT INTO "runs" VALUES(2,'number','pair',0,'done','evals',0.0,30.0,30.0,11,7,7.8e-05,24,4,2,1.69084759000725171063e-01,0.0,0,4,0,1,'');
CREATE TABLE salts (subject TEXT PRIMARY KEY, salt TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "settings" VALUES('budget','{"evals": 4, "seconds": null, "tokens": null, "usd": 100.0}');
INSERT INTO "settings" VALUES('limits','{"idle_calls": 100, "repeats": 1000, "unaided_candidates": 1000}');
INSERT INTO "settings" VALUES('model','{"context_tokens": 128000, "max_output_tokens": 200, "name": "scripted", "price": {"cache_read": null, "cache_write": null, "input": 1.0, "output": 10.0}, "provider": "openai", "reasoning_effort": null}');
INSERT INTO "settings" VALUES('models','{}');
INSERT INTO "settings" VALUES('prices','{"tiers": [{"above": 0, "cache_read": 1000000, "cache_write": 1000000, "cache_write_1h": null, "call": 0, "input": 1000000, "output": 10000000, "reasoning": 10000000}]}');
INSERT INTO "settings" VALUES('role_prices','{}');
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
INSERT INTO "slices" VALUES(1,0,2,4,0.0,20.0,8,3.9e-05,12,2,1,1.50637615000960067845e-01,2);
INSERT INTO "slices" VALUES(2,0,3,4,0.0,20.0,8,3.9e-05,12,2,1,1.4875772899995354237e-01,2);
INSERT INTO "slices" VALUES(2,1,5,4,20.0,30.0,11,3.9e-05,12,2,1,2.03270300007716286927e-02,2);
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
    diverged INTEGER NOT NULL DEFAULT 0, -- resumed, and did not ask again for all that was recorded
    run_seed INTEGER,           -- the seed of the runs that a search serves
    inputs INTEGER              -- a document: the options and the task as a search's engine was given them
);
INSERT INTO "stages" VALUES(1,X'0F47384726031A0FF0C8F828F66D46E0','number','scoring',NULL,128162851,NULL,NULL,NULL,'{"usd":null,"tokens":null,"evals":null,"seconds":null}','done','finished',NULL,1.77053100014745723456e-03,0,NULL,NULL);
INSERT INTO "stages" VALUES(2,X'BB7EA10026ED9550B8A1467B7D0DF324','number','search','steps',1873905471,1,1,NULL,'{"usd":100.0,"tokens":null,"evals":4,"seconds":null}','done','finished',NULL,1.50637615000960067845e-01,0,0,3);
INSERT INTO "stages" VALUES(3,X'2983F1255E8DF0B2DA96424FBF869D65','number','search','steps',1873905471,1,1,NULL,'{"usd":50.0,"tokens":null,"evals":2,"seconds":null}','done','evals',NULL,1.4875772899995354237e-01,0,0,3);
INSERT INTO "stages" VALUES(4,X'8FAE7FAF43DB4D5F7C95E85BDF6774DA','number','scoring',NULL,1205288919,NULL,NULL,NULL,'{"usd":null,"tokens":null,"evals":null,"seconds":null}','done','finished',NULL,2.83972999568504747003e-04,0,NULL,NULL);
INSERT INTO "stages" VALUES(5,X'AC3C69FA92CF15EAE0D6B79C4C3BD794','number','search','steps',1754095187,8,4,NULL,'{"usd":99.999961,"tokens":null,"evals":2,"seconds":null}','done','evals',NULL,2.03270300007716286927e-02,0,0,3);
INSERT INTO "stages" VALUES(6,X'517D8AD340064E3EE98D1D98172C8E0E','number','scoring',NULL,683591017,NULL,NULL,NULL,'{"usd":null,"tokens":null,"evals":null,"seconds":null}','done','finished',NULL,2.59017899952596053481e-03,0,NULL,NULL);
INSERT INTO "stages" VALUES(7,X'21C8824E76EF7CF33F5B035E7B24F07E','number','scoring',NULL,283394343,NULL,NULL,NULL,'{"usd":null,"tokens":null,"evals":null,"seconds":null}','done','finished',NULL,1.95287199949234491214e-03,0,NULL,NULL);
CREATE TABLE task_traits (
    name TEXT PRIMARY KEY,
    family TEXT,                -- shared by variants of one problem, or NULL
    protected INTEGER NOT NULL  -- 0 if another tool's evaluator shared a process with candidates
) WITHOUT ROWID;
INSERT INTO "task_traits" VALUES('number',NULL,1);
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
INSERT INTO "tasks" VALUES('number','b8cc463233f327f8','Give a high number.','.txt',0.0,100.0,1,0);
CREATE TABLE versions (
    kind TEXT NOT NULL,  -- 'shared' (the toolkit and the rules), 'engines' (with their options) or 'tasks'
    name TEXT NOT NULL,
    part TEXT NOT NULL,  -- '', 'scorers', 'judge', or 'file:' and a data file that it read
    json TEXT NOT NULL,  -- for a file, its hash; null if the code also wrote it
    PRIMARY KEY (kind, name, part)
) WITHOUT ROWID;
INSERT INTO "versions" VALUES('engines','steps','','{"version": "febf1c70fca7"}');
INSERT INTO "versions" VALUES('shared','rules','','2');
INSERT INTO "versions" VALUES('shared','toolkit','','2');
INSERT INTO "versions" VALUES('tasks','number','file:evaluate.py','"265722a5e77c"');
INSERT INTO "versions" VALUES('tasks','number','judge','2');
CREATE INDEX stages_by_task ON stages (task);
CREATE INDEX stages_by_seed ON stages (task, seed);
CREATE INDEX calls_by_key ON calls (stage, key);
CREATE INDEX evaluations_to_reuse ON evaluations (candidate, example) WHERE reusable;
CREATE INDEX handoffs_by_run ON handoffs (run);
CREATE INDEX points_by_run ON points (run);
COMMIT;
