-- Every statement may run twice, and in two processes at once.

-- Every version of every call. The view `calls` shows the one that counts.
CREATE TABLE IF NOT EXISTS call_versions
(
    id String CODEC(ZSTD(1)),
    key_time DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    time DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    -- Plain strings compress as well as LowCardinality here, and take half the CPU to insert.
    route String CODEC(ZSTD(1)),
    model String CODEC(ZSTD(1)),
    gateway String CODEC(ZSTD(1)),
    tenant String CODEC(ZSTD(1)),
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
    currency String CODEC(ZSTD(1)),
    cost_source String CODEC(ZSTD(1)),
    unpriced_reason String CODEC(ZSTD(1)),
    flags Array(String) CODEC(ZSTD(1)),
    upstream_cost Nullable(Decimal(38, 18)) CODEC(ZSTD(1)),
    service_tier String CODEC(ZSTD(1)),
    response_id String CODEC(ZSTD(1)),
    parser String CODEC(ZSTD(1)),
    price String CODEC(ZSTD(1)),
    rates String CODEC(ZSTD(1)),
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
    INDEX by_id id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
-- Calls with no time of their own share the epoch as key_time, so their id alone decides.
PARTITION BY toYYYYMM(key_time)
ORDER BY (key_time, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_bytes_for_wide_part = 100000000, deduplicate_merge_projection_mode = 'rebuild';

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

-- Each run of replay and undo, written again as it goes.
CREATE TABLE IF NOT EXISTS replay_states
(
    run UInt64,
    state String,
    undoes UInt64,
    source String,
    config String,
    filters String,
    reason String,
    read UInt64,
    changed UInt64,
    restored UInt64,
    step UInt64,
    updated DateTime64(3, 'UTC') DEFAULT now64(3)
)
ENGINE = ReplacingMergeTree(step)
ORDER BY run
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE VIEW IF NOT EXISTS replays AS
SELECT
    run,
    toDateTime64(snowflakeIDToDateTime64(run, 0, 'UTC'), 3, 'UTC') AS started,
    if(undoes = 0, 'replay', 'undo') AS kind,
    multiIf(
        run IN (SELECT undoes FROM replay_states WHERE state = 'finished'), 'undone',
        s.state = 'running' AND updated < now64(3) - INTERVAL 6 SECOND, 'unfinished',
        s.state
    ) AS state,
    undoes, source, config, filters, reason, read, changed, restored, updated
FROM replay_states AS s FINAL
WHERE s.state != 'withdrawn';

-- What each run found and what it wrote, saved before the ledger is touched. Merges drop old versions, these stay.
-- `before` and `after` are rows of call_versions as JSON arrays, without the event, which never changes.
CREATE TABLE IF NOT EXISTS call_changes
(
    run UInt64,
    key_time DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    id String CODEC(ZSTD(1)),
    before String CODEC(ZSTD(1)),
    after String CODEC(ZSTD(1)),
    INDEX by_id id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree
ORDER BY (run, key_time, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
