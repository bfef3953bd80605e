-- Every statement may run twice, and in two processes at once.

-- Every version of every call. The view `calls` shows the one that counts.
CREATE TABLE IF NOT EXISTS call_versions
(
    id String CODEC(ZSTD(1)),
    key_time DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    time DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    -- For text that repeats, plain strings in LZ4 take the least CPU to insert and to merge.
    route String CODEC(LZ4),
    model String CODEC(LZ4),
    gateway String CODEC(LZ4),
    tenant String CODEC(LZ4),
    user String CODEC(ZSTD(1)),
    labels Map(String, String) CODEC(ZSTD(1)),
    run_id String CODEC(ZSTD(1)),
    parent_run_id String CODEC(ZSTD(1)),
    uncached_input_tokens UInt64 CODEC(T64, LZ4),
    cache_read_tokens UInt64 CODEC(T64, LZ4),
    cache_write_tokens UInt64 CODEC(T64, LZ4),
    output_tokens UInt64 CODEC(T64, LZ4),
    reasoning_tokens UInt64 CODEC(T64, LZ4),
    finer_lanes Map(String, UInt64) CODEC(ZSTD(1)),
    cost Nullable(Decimal(38, 18)) CODEC(ZSTD(1)),
    currency String CODEC(LZ4),
    cost_source String CODEC(LZ4),
    unpriced_reason String CODEC(LZ4),
    flags Array(String) CODEC(ZSTD(1)),
    upstream_cost Nullable(Decimal(38, 18)) CODEC(ZSTD(1)),
    service_tier String CODEC(LZ4),
    response_id String CODEC(ZSTD(1)),
    parser String CODEC(LZ4),
    price String CODEC(LZ4),
    rates String CODEC(LZ4),
    unknown_fields Map(String, String) CODEC(ZSTD(1)),
    parts Array(Tuple(
        model String, uncached_input_tokens UInt64, cache_read_tokens UInt64, cache_write_tokens UInt64,
        output_tokens UInt64, reasoning_tokens UInt64, finer_lanes Map(String, UInt64),
        cost Nullable(Decimal(38, 18)), price String, rates String
    )) CODEC(ZSTD(1)),
    excluded Bool,
    event String CODEC(ZSTD(1)),
    -- The highest version counts. Live rows get a lower one each, so the first copy stored wins.
    -- A replay writes 2^63 plus its number, which no live row can reach.
    version UInt64 DEFAULT 9223372036854775807 - generateSnowflakeID() CODEC(Delta, ZSTD(1)),
    INDEX by_id id TYPE bloom_filter(0.001) GRANULARITY 1,
    -- Tells, without reading the calls, whether the rollups of half an hour still hold.
    PROJECTION fingerprints (
        SELECT intDiv(toUnixTimestamp(key_time), 1800) * 1800 AS slot, count(), sum(cityHash64(id, version))
        GROUP BY slot
    )
)
ENGINE = ReplacingMergeTree(version)
-- Calls with no time of their own share the epoch as key_time, so their id alone decides.
PARTITION BY toYYYYMM(key_time)
ORDER BY (key_time, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_bytes_for_wide_part = 100000000, deduplicate_merge_projection_mode = 'rebuild',
    -- A merge holds a block of each part, and compresses every event again: keep blocks small and merges few.
    index_granularity_bytes = 2097152, merge_max_block_size_bytes = 2097152, merge_selector_base = 12,
    -- One column at a time takes a fifth of the memory.
    vertical_merge_algorithm_min_rows_to_activate = 1;

-- The version of each call that counts, excluded calls too.
-- In the first half `time` is the sort key, so that a condition on it skips the other months.
CREATE VIEW IF NOT EXISTS stored_calls AS
SELECT * REPLACE (key_time AS time) FROM call_versions FINAL WHERE key_time > toDateTime64(0, 6, 'UTC')
UNION ALL
SELECT * FROM call_versions FINAL WHERE key_time = toDateTime64(0, 6, 'UTC');

CREATE VIEW IF NOT EXISTS calls AS
SELECT
    id, time, route, model, gateway, tenant, user, labels, run_id, parent_run_id,
    uncached_input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens,
    uncached_input_tokens + cache_read_tokens + cache_write_tokens + output_tokens AS total_tokens,
    finer_lanes, cost, currency, cost_source, unpriced_reason, flags,
    cost - upstream_cost AS route_cost, upstream_cost,
    service_tier, response_id, parser, price, rates, unknown_fields, parts
FROM stored_calls
WHERE NOT excluded;

-- `calls` with counts that can be summed.
CREATE VIEW IF NOT EXISTS counted_calls AS
SELECT
    * EXCEPT (excluded, event, version),
    1 AS calls,
    unpriced_reason NOT IN ('', 'failed') AS unpriced,
    unpriced_reason = '' AND hasAny(flags, ['incomplete', 'unpriced_lane']) AS partial,
    unpriced_reason = 'failed' AS failed
FROM stored_calls
WHERE NOT excluded;

-- One row for each part of a call, or for the call if it has none. Only one of them counts the call.
CREATE VIEW IF NOT EXISTS call_parts AS
SELECT
    id, key_time, time, greatest(number, 1) AS part,
    route, if(number = 0, c.model, its_model) AS model, gateway, tenant, user, labels, run_id, parent_run_id,
    if(number = 0, c.uncached_input_tokens, its_input) AS uncached_input_tokens,
    if(number = 0, c.cache_read_tokens, its_read) AS cache_read_tokens,
    if(number = 0, c.cache_write_tokens, its_write) AS cache_write_tokens,
    if(number = 0, c.output_tokens, its_output) AS output_tokens,
    if(number = 0, c.reasoning_tokens, its_reasoning) AS reasoning_tokens,
    if(number = 0, c.finer_lanes, its_finer) AS finer_lanes,
    if(number = 0, c.cost, its_cost) AS cost,
    currency, cost_source, unpriced_reason, flags, service_tier, response_id, parser,
    if(number = 0, c.price, its_price) AS price,
    if(number = 0, c.rates, its_rates) AS rates,
    unknown_fields,
    part = 1 AS calls,
    c.unpriced AND calls AS unpriced,
    -- It goes to the first part that has no cost, so that this model's total shows what it lacks.
    c.partial AND part = greatest(indexOf(c.parts.cost, NULL), 1) AS partial,
    c.failed AND calls AS failed
FROM counted_calls AS c
LEFT ARRAY JOIN
    arrayEnumerate(c.parts.cost) AS number, c.parts.model AS its_model,
    c.parts.uncached_input_tokens AS its_input, c.parts.cache_read_tokens AS its_read,
    c.parts.cache_write_tokens AS its_write, c.parts.output_tokens AS its_output,
    c.parts.reasoning_tokens AS its_reasoning, c.parts.finer_lanes AS its_finer, c.parts.cost AS its_cost,
    c.parts.price AS its_price, c.parts.rates AS its_rates;

-- One row for each used lane of each part. A reported charge is never split, and has the row `reported`.
-- The price of one unit is cut to 18 places, so that summing before or after multiplying gives the same.
-- The row `rounding` holds what that leaves of the cost.
CREATE VIEW IF NOT EXISTS call_lanes AS
WITH
    p.finer_lanes AS finer,
    mapFilter((name, used) -> used > 0, mapConcat(map(
        'input', toUInt64(
            uncached_input_tokens - finer['input_audio'] - finer['input_image'] - finer['input_video']),
        'cache_read', toUInt64(cache_read_tokens - finer['cache_read_audio'] - finer['cache_read_image']),
        'cache_write', toUInt64(cache_write_tokens - finer['cache_write_1h']),
        'output', toUInt64(output_tokens - reasoning_tokens - finer['output_audio'] - finer['output_image']
            - finer['output_video'] - finer['output_citation']),
        'reasoning', reasoning_tokens
    ), finer)) AS quantities,
    JSONExtract(toLowCardinality(rates), 'Map(String, String)') AS rate_texts,
    arrayMap(name -> toDecimal128OrNull(rate_texts[name], 18), mapKeys(quantities)) AS lane_rates,
    arrayMap(name -> toUInt32(multiIf(
        name = 'audio_time', 3600000,
        name IN ('page', 'image', 'search_unit', 'web_search', 'file_search', 'code_execution', 'request'), 1,
        1000000
    )), mapKeys(quantities)) AS pers,
    arrayMap((r, size, used) -> r / size * used, lane_rates, pers, mapValues(quantities)) AS lane_costs,
    p.cost - arraySum(amount -> ifNull(amount, 0), lane_costs) AS rest
SELECT
    id, key_time, time, part, route, model, gateway, tenant, user, labels, run_id, parent_run_id,
    line.1 AS lane, line.2 AS quantity, line.3 AS rate, line.4 AS per, line.5 AS cost,
    currency, cost_source, unpriced_reason, flags, service_tier, price
FROM call_parts AS p
ARRAY JOIN arrayConcat(
    arrayZip(mapKeys(quantities), mapValues(quantities), lane_rates, pers, lane_costs),
    if(
        ifNull(rest != 0 OR cost_source = 'reported' AND rest = 0, false),
        [(if(cost_source = 'reported', 'reported', 'rounding'), 0, NULL, 1, rest)],
        []
    )
) AS line;

-- One row holds all the sums of one cell of time: half an hour, three hours or a day, from `start` in Unix seconds.
-- So a cell is never half written, and merges drop its earlier builds. Nothing here names a user or a label.
CREATE TABLE IF NOT EXISTS rollups
(
    grain UInt32,
    start UInt32,
    fingerprint UInt64,
    checked DateTime64(6, 'UTC'),
    sums Array(Tuple(
        time DateTime('UTC'), route LowCardinality(String), model LowCardinality(String),
        gateway LowCardinality(String), tenant LowCardinality(String), currency LowCardinality(String),
        cost_source LowCardinality(String), unpriced_reason LowCardinality(String),
        service_tier LowCardinality(String), parser LowCardinality(String), price LowCardinality(String),
        rates LowCardinality(String), flags Array(String), unknown_paths Array(String),
        cost Nullable(Decimal(38, 18)), calls UInt64, unpriced UInt64, partial UInt64, failed UInt64,
        uncached_input_tokens UInt64, cache_read_tokens UInt64, cache_write_tokens UInt64, output_tokens UInt64,
        reasoning_tokens UInt64, finer_lanes Map(String, UInt64)
    )) CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(checked)
ORDER BY (grain, start)
SETTINGS index_granularity = 8, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Every cell that holds calls. Its rollup counts only while no version was added to it or dropped from it.
CREATE VIEW IF NOT EXISTS rollup_cells AS
SELECT
    grain, toUInt32(intDiv(slot, grain) * grain) AS start, sum(slot_versions) AS versions,
    sum(slot_fingerprint) AS fingerprint,
    (grain, start, fingerprint) IN (SELECT r.grain, r.start, r.fingerprint FROM rollups AS r FINAL) AS fresh
FROM (
    SELECT intDiv(toUnixTimestamp(key_time), 1800) * 1800 AS slot, count() AS slot_versions,
        sum(cityHash64(id, version)) AS slot_fingerprint
    FROM call_versions GROUP BY slot
)
ARRAY JOIN CAST([86400, 10800, 1800], 'Array(UInt32)') AS grain
GROUP BY grain, start;

-- What the daily views sum: a day's rollup where it is fresh, and its calls where it is not.
CREATE VIEW IF NOT EXISTS daily_terms AS
WITH (SELECT groupArray(start) FROM rollup_cells WHERE grain = 86400 AND fresh) AS rolled_up
SELECT
    toDate(s_time, 'UTC') AS day, CAST(s_route, 'String') AS route, CAST(s_model, 'String') AS model,
    CAST(s_tenant, 'String') AS tenant, CAST(s_currency, 'String') AS currency, cost_source, rates,
    cost, calls, unpriced, partial, failed,
    uncached_input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, finer_lanes
FROM rollups FINAL
ARRAY JOIN
    sums.time AS s_time, sums.route AS s_route, sums.model AS s_model, sums.tenant AS s_tenant,
    sums.currency AS s_currency, sums.cost_source AS cost_source, sums.rates AS rates, sums.cost AS cost,
    sums.calls AS calls, sums.unpriced AS unpriced, sums.partial AS partial, sums.failed AS failed,
    sums.uncached_input_tokens AS uncached_input_tokens, sums.cache_read_tokens AS cache_read_tokens,
    sums.cache_write_tokens AS cache_write_tokens, sums.output_tokens AS output_tokens,
    sums.reasoning_tokens AS reasoning_tokens, sums.finer_lanes AS finer_lanes
WHERE grain = 86400 AND has(rolled_up, start)
UNION ALL
SELECT
    toDate(time, 'UTC') AS day, route, model, tenant, currency, cost_source, rates,
    cost, calls, unpriced, partial, failed,
    uncached_input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, finer_lanes
FROM call_parts
WHERE toStartOfDay(key_time) IN (
    SELECT toDateTime(start, 'UTC') FROM rollup_cells WHERE grain = 86400 AND NOT has(rolled_up, start)
);

CREATE VIEW IF NOT EXISTS daily_spend AS
SELECT
    day, route, model, tenant, currency,
    sum(t.cost) AS cost, ifNull(sumIf(t.cost, cost_source = 'list'), 0) AS list_cost,
    sum(t.calls) AS calls, sum(t.unpriced) AS unpriced, sum(t.partial) AS partial, sum(t.failed) AS failed,
    sum(t.uncached_input_tokens) AS uncached_input_tokens, sum(t.cache_read_tokens) AS cache_read_tokens,
    sum(t.cache_write_tokens) AS cache_write_tokens, sum(t.output_tokens) AS output_tokens,
    sum(t.reasoning_tokens) AS reasoning_tokens
FROM daily_terms AS t
GROUP BY day, route, model, tenant, currency;

-- `saved` is what cached text would have cost as plain input, less what reading and writing it did cost.
CREATE VIEW IF NOT EXISTS daily_cache AS
WITH
    JSONExtract(CAST(rates, 'String'), 'Map(String, String)') AS rate_texts,
    (name -> toDecimal128OrNull(rate_texts[name], 18) / 1000000) AS unit,
    ((name, used) -> ifNull((unit('input') - unit(name)) * used, 0)) AS saving,
    if(
        unit('input') IS NULL, NULL,
        saving('cache_read', reads - finer['cache_read_audio'] - finer['cache_read_image'])
            + saving('cache_write', writes - finer['cache_write_1h'])
            + saving('cache_write_1h', finer['cache_write_1h'])
    ) AS tariff_saved
SELECT
    day, route, model, tenant, currency, sum(prompt) AS prompt_tokens, sum(reads) AS cache_read_tokens,
    sum(writes) AS cache_write_tokens, cache_read_tokens / nullIf(prompt_tokens, 0) AS hit_rate,
    sum(tariff_saved) AS saved, sumIf(reads + writes, tariff_saved IS NULL) AS cached_without_rates
FROM (
    SELECT
        day, route, model, tenant, currency, rates, sum(t.cache_read_tokens) AS reads,
        sum(t.cache_write_tokens) AS writes, sum(t.uncached_input_tokens) + reads + writes AS prompt,
        sumMap(t.finer_lanes) AS finer
    FROM daily_terms AS t
    GROUP BY day, route, model, tenant, currency, rates
)
GROUP BY day, route, model, tenant, currency;

-- Each run with all the runs below it. `path` ends a chain of parents that comes round to itself.
CREATE VIEW IF NOT EXISTS runs AS
WITH RECURSIVE
    own AS (
        SELECT
            run_id AS run, max(parent_run_id) AS parent, max(c.tenant) AS its_tenant, currency AS unit,
            min(time) AS first_time, max(time) AS last_time, sum(c.cost) AS amount,
            sumIf(c.cost, cost_source = 'list') AS listed, count() AS its_calls,
            sum(c.unpriced) AS its_unpriced, sum(c.partial) AS its_partial, sum(c.failed) AS its_failed
        FROM counted_calls AS c WHERE run_id != '' OR parent_run_id != ''
        GROUP BY run, unit, if(run_id = '', parent_run_id, '')
    ),
    links AS (
        SELECT run_id AS child, max(parent_run_id) AS above FROM counted_calls
        WHERE run_id != '' AND parent_run_id NOT IN ('', run_id) GROUP BY child
    ),
    chains AS (
        SELECT child AS below, above AS ancestor, [child, above] AS path FROM links
        UNION ALL
        SELECT below, l.above, arrayPushBack(path, l.above)
        FROM chains JOIN links AS l ON l.child = chains.ancestor
        WHERE NOT has(path, l.above)
    )
SELECT
    owner AS run_id, any(up.above) AS parent_run_id, argMax(its_tenant, (run = owner, its_tenant)) AS tenant,
    unit AS currency, sum(amount) AS cost, sumIf(amount, run = owner) AS own_cost, ifNull(sum(listed), 0) AS list_cost,
    sum(its_calls) AS calls, sum(its_unpriced) AS unpriced, sum(its_partial) AS partial, sum(its_failed) AS failed,
    uniqExactIf(run, run NOT IN ('', owner)) AS sub_runs, min(first_time) AS first_call, max(last_time) AS last_call
FROM (
    SELECT own.*, arrayJoin(arrayPushFront(ancestors, if(run = '', parent, run))) AS owner
    FROM own
    LEFT JOIN (SELECT below, groupArray(ancestor) AS ancestors FROM chains GROUP BY below) AS a
        ON a.below = if(run = '', parent, run)
) AS shares
LEFT JOIN links AS up ON up.child = owner
GROUP BY owner, unit;

CREATE TABLE IF NOT EXISTS reject_versions
(
    place String,
    size UInt64,
    reason String,
    time DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (place, size, reason)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE VIEW IF NOT EXISTS rejects AS SELECT time, place, size, reason FROM reject_versions FINAL;

-- The hashes of erased identities. Writers blank what matches, so that it cannot come back.
CREATE TABLE IF NOT EXISTS erasures
(
    hash String,
    erased DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY hash
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Whoever changes stored calls says so here every second, so that only one does at a time.
CREATE TABLE IF NOT EXISTS leases
(
    holder UInt64,
    state String,
    step UInt64,
    renewed DateTime64(3, 'UTC') DEFAULT now64(3)
)
ENGINE = ReplacingMergeTree(step)
ORDER BY holder;

CREATE VIEW IF NOT EXISTS live_leases AS
SELECT holder FROM leases FINAL WHERE state IN ('wanted', 'held') AND renewed > now64(3) - INTERVAL 5 SECOND;

-- Each run of replay and undo, written again as it goes.
CREATE TABLE IF NOT EXISTS replay_states
(
    run UInt64,
    holder UInt64,
    started DateTime('UTC'),
    undoes UInt64,
    source String,
    config String,
    filters String,
    reason String,
    read UInt64,
    changed UInt64,
    restored UInt64,
    finished Bool,
    step UInt64
)
ENGINE = ReplacingMergeTree(step)
ORDER BY run
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE VIEW IF NOT EXISTS replays AS
SELECT
    run, started, if(undoes = 0, 'replay', 'undo') AS kind,
    multiIf(
        run IN (SELECT undoes FROM replay_states WHERE finished), 'undone',
        finished, 'finished',
        holder IN (SELECT holder FROM live_leases), 'running',
        'unfinished'
    ) AS state,
    undoes, source, config, filters, reason, read, changed, restored
FROM replay_states FINAL;

-- What each run found and what it wrote, saved before the call is touched. Merges drop a call's old versions,
-- and these stay. `before` and `after` are JSON objects of the columns that a replay may change.
CREATE TABLE IF NOT EXISTS call_changes
(
    run UInt64,
    key_time DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    id String CODEC(ZSTD(1)),
    time DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    route String CODEC(ZSTD(1)),
    before String CODEC(ZSTD(1)),
    after String CODEC(ZSTD(1)),
    saved DateTime64(6, 'UTC') DEFAULT now64(6),
    INDEX by_id id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree
ORDER BY (run, key_time, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_bytes_for_wide_part = 100000000,
    index_granularity_bytes = 1048576, merge_max_block_size_bytes = 1048576, merge_selector_base = 12;

CREATE VIEW IF NOT EXISTS corrections AS
SELECT
    c.run AS run, r.kind AS kind, r.started AS corrected, r.reason AS reason, c.id AS id, c.time AS time,
    c.route AS route,
    JSONExtract(c.before, 'model', 'String') AS model_before,
    JSONExtract(c.after, 'model', 'String') AS model_after,
    JSONExtract(c.before, 'tenant', 'String') AS tenant_before,
    JSONExtract(c.after, 'tenant', 'String') AS tenant_after,
    JSONExtract(c.before, 'uncached_input_tokens', 'UInt64') AS uncached_input_tokens_before,
    JSONExtract(c.after, 'uncached_input_tokens', 'UInt64') AS uncached_input_tokens_after,
    JSONExtract(c.before, 'cache_read_tokens', 'UInt64') AS cache_read_tokens_before,
    JSONExtract(c.after, 'cache_read_tokens', 'UInt64') AS cache_read_tokens_after,
    JSONExtract(c.before, 'cache_write_tokens', 'UInt64') AS cache_write_tokens_before,
    JSONExtract(c.after, 'cache_write_tokens', 'UInt64') AS cache_write_tokens_after,
    JSONExtract(c.before, 'output_tokens', 'UInt64') AS output_tokens_before,
    JSONExtract(c.after, 'output_tokens', 'UInt64') AS output_tokens_after,
    JSONExtract(c.before, 'reasoning_tokens', 'UInt64') AS reasoning_tokens_before,
    JSONExtract(c.after, 'reasoning_tokens', 'UInt64') AS reasoning_tokens_after,
    toDecimal128OrNull(JSONExtractString(c.before, 'cost'), 18) AS cost_before,
    toDecimal128OrNull(JSONExtractString(c.after, 'cost'), 18) AS cost_after,
    JSONExtract(c.before, 'currency', 'String') AS currency_before,
    JSONExtract(c.after, 'currency', 'String') AS currency_after,
    JSONExtract(c.before, 'cost_source', 'String') AS cost_source_before,
    JSONExtract(c.after, 'cost_source', 'String') AS cost_source_after,
    JSONExtract(c.before, 'price', 'String') AS price_before,
    JSONExtract(c.after, 'price', 'String') AS price_after,
    JSONExtract(c.before, 'excluded', 'Bool') AS excluded_before,
    JSONExtract(c.after, 'excluded', 'Bool') AS excluded_after,
    c.before AS before, c.after AS after
FROM call_changes AS c FINAL
LEFT JOIN replays AS r ON r.run = c.run;

-- Each issue of a chargeback statement: number 1 is the statement, and later numbers are corrections.
-- `terms` is JSON in the grammar of [chargeback], and `exchange` the rates that were used.
CREATE TABLE IF NOT EXISTS statement_issues
(
    id UInt64,
    month String,
    sorted_by String,
    number UInt32,
    grouped_by Array(String),
    zone String,
    since DateTime('UTC'),
    until DateTime('UTC'),
    terms String,
    exchange String,
    issued DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = MergeTree
ORDER BY (month, sorted_by, number)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Of two issues that were made at once, the first counts.
CREATE VIEW IF NOT EXISTS statements AS
SELECT * FROM statement_issues ORDER BY issued, id LIMIT 1 BY month, sorted_by, number;

-- A correction's line holds differences. `team` has what the statement is grouped by, but for the user.
CREATE TABLE IF NOT EXISTS statement_lines
(
    statement UInt64,
    line UInt64,
    team Map(String, String),
    user String,
    currency String,
    calls Int64,
    unpriced Int64,
    partial Int64,
    uncharged Int64,
    cost Nullable(Decimal(38, 18)),
    list_cost Nullable(Decimal(38, 18)),
    charge Nullable(Decimal(38, 18)),
    adjustment Nullable(Decimal(38, 18)),
    exact_cost Nullable(Decimal(38, 18)),
    exact_list_cost Nullable(Decimal(38, 18)),
    exact_charge Nullable(Decimal(38, 18)),
    exact_adjustment Nullable(Decimal(38, 18)),
    gaps String
)
ENGINE = ReplacingMergeTree
ORDER BY (statement, line)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- A provider's bill by call, only for as long as `reconcile` joins it with the ledger.
CREATE TABLE IF NOT EXISTS billed_calls
(
    run UInt64,
    id String CODEC(ZSTD(1)),
    time DateTime64(6, 'UTC'),
    model String CODEC(ZSTD(1)),
    cost Decimal(38, 18) CODEC(ZSTD(1)),
    prompt Nullable(Int64),
    output Nullable(Int64),
    saved DateTime('UTC') DEFAULT now()
)
ENGINE = MergeTree
PARTITION BY run
ORDER BY time
TTL saved + INTERVAL 1 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
