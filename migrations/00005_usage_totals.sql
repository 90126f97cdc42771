-- +goose Up

-- The line that a task's traffic is given to. Of tasks that exist already, only the app's present manifest is known.
ALTER TABLE projection.tasks ADD COLUMN isp text;
UPDATE projection.tasks t SET isp = coalesce(
    (SELECT manifest #>> '{spec,isps,0}' FROM projection.apps a WHERE (a.tenant, a.app) = (t.tenant, t.app)),
    (SELECT lines #>> '{0,isp}' FROM projection.nodes n WHERE (n.site, n.node) = (t.site, t.node)));

-- The periods that have been counted. They outlast their samples, so that one which comes again adds nothing.
CREATE TABLE projection.usage_periods (
    period      bigint NOT NULL,
    received_at timestamptz NOT NULL, -- of the copy that counts
    seen_at     timestamptz NOT NULL, -- of the latest copy
    site        text NOT NULL,
    node        text NOT NULL,
    PRIMARY KEY (period, site, node)
);
CREATE INDEX usage_periods_by_time ON projection.usage_periods (seen_at);

-- A circuit is a tenant's traffic in one site with one ISP or, with the tenant '', all that crossed those lines.
-- Sums are numeric, as no claim of a node's may overflow them.
CREATE TABLE projection.usage_totals (
    span               text NOT NULL CONSTRAINT span_is_known CHECK (span IN ('day', 'month')),
    day                date NOT NULL, -- the first of the span
    tenant             text NOT NULL,
    site               text NOT NULL,
    isp                text NOT NULL,
    cpu_millis         numeric,
    memory_byte_millis numeric,
    bytes_in           numeric,
    bytes_out          numeric,
    intervals          integer,
    p95_in_bits        bigint,
    p95_out_bits       bigint,
    peak_bits          bigint,
    PRIMARY KEY (span, day, tenant, site, isp)
);

CREATE TABLE projection.app_totals (
    day                date NOT NULL,
    tenant             text NOT NULL,
    app                text NOT NULL,
    cpu_millis         numeric NOT NULL,
    memory_byte_millis numeric NOT NULL,
    bytes_in           numeric,
    bytes_out          numeric,
    PRIMARY KEY (day, tenant, app)
);

-- Traffic that is in the totals, and not yet in traffic_days. Its times are milliseconds of the day.
CREATE TABLE projection.traffic_queue (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    day       date NOT NULL,
    since     integer NOT NULL,
    until     integer NOT NULL,
    tenant    text NOT NULL,
    site      text NOT NULL,
    isp       text NOT NULL,
    bytes_in  numeric NOT NULL,
    bytes_out numeric NOT NULL
);
CREATE INDEX traffic_queue_by_circuit ON projection.traffic_queue (tenant, site, isp, day);

-- A circuit's bytes in each of a day's 288 intervals; null where nothing was measured.
CREATE TABLE projection.traffic_days (
    tenant    text NOT NULL,
    site      text NOT NULL,
    isp       text NOT NULL,
    day       date NOT NULL,
    bytes_in  bigint[] NOT NULL,
    bytes_out bigint[] NOT NULL,
    PRIMARY KEY (tenant, site, isp, day)
);

-- A line's sample has the tenant '', and no app, CPU or memory.
CREATE TYPE projection.sample AS (
    tenant text, app text, site text, isp text, period_start timestamptz, period_end timestamptz,
    cpu_millis bigint, memory_bytes bigint, bytes_in bigint, bytes_out bigint
);

-- What falls between since and until of an amount that is spread evenly from opened to closed. Adjacent parts add up to the whole.
CREATE FUNCTION projection.part(amount numeric, opened bigint, closed bigint, since bigint, until bigint) RETURNS numeric LANGUAGE sql IMMUTABLE
AS 'SELECT div(amount * (least(until, closed) - opened), closed - opened) - div(amount * (greatest(since, opened) - opened), closed - opened)';

CREATE FUNCTION projection.plus(a numeric, b numeric) RETURNS numeric LANGUAGE sql IMMUTABLE AS 'SELECT coalesce(a + b, a, b)';

-- roll_up adds samples to the totals. The caller gives it each only once.
-- +goose StatementBegin
CREATE FUNCTION projection.roll_up(samples projection.sample[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH parts AS (
        SELECT date '1970-01-01' + n::integer AS day, tenant, app, site, isp,
               greatest(opened, midnight) - midnight AS since, least(closed, next) - midnight AS until,
               projection.part(cpu_millis, opened, closed, midnight, next) AS cpu_millis,
               memory_bytes::numeric * (least(closed, next) - greatest(opened, midnight)) AS memory_byte_millis,
               projection.part(bytes_in, opened, closed, midnight, next) AS bytes_in,
               projection.part(bytes_out, opened, closed, midnight, next) AS bytes_out
        FROM (SELECT *, (extract(epoch FROM period_start) * 1000)::bigint AS opened, (extract(epoch FROM period_end) * 1000)::bigint AS closed
              FROM unnest(samples) OFFSET 0) s,
             generate_series(opened / 86400000, (closed - 1) / 86400000) n,
             LATERAL (SELECT n * 86400000 AS midnight, (n + 1) * 86400000 AS next) bounds
    ), queued AS (
        INSERT INTO projection.traffic_queue (day, since, until, tenant, site, isp, bytes_in, bytes_out)
        SELECT day, since, until, tenant, site, isp, bytes_in, bytes_out FROM parts WHERE bytes_in IS NOT NULL
    ), apps AS (
        INSERT INTO projection.app_totals AS old
        SELECT day, tenant, app, sum(cpu_millis), sum(memory_byte_millis), sum(bytes_in), sum(bytes_out) FROM parts WHERE tenant <> '' GROUP BY 1, 2, 3
        ON CONFLICT (day, tenant, app) DO UPDATE SET
            cpu_millis = old.cpu_millis + excluded.cpu_millis, memory_byte_millis = old.memory_byte_millis + excluded.memory_byte_millis,
            bytes_in = projection.plus(old.bytes_in, excluded.bytes_in), bytes_out = projection.plus(old.bytes_out, excluded.bytes_out)
    )
    INSERT INTO projection.usage_totals AS old
    SELECT span, date_trunc(span, day::timestamp)::date, tenant, site, isp, sum(cpu_millis), sum(memory_byte_millis), sum(bytes_in), sum(bytes_out)
    FROM parts, unnest(ARRAY['day', 'month']) span GROUP BY 1, 2, 3, 4, 5
    ON CONFLICT (span, day, tenant, site, isp) DO UPDATE SET
        cpu_millis = old.cpu_millis + excluded.cpu_millis, memory_byte_millis = old.memory_byte_millis + excluded.memory_byte_millis,
        bytes_in = projection.plus(old.bytes_in, excluded.bytes_in), bytes_out = projection.plus(old.bytes_out, excluded.bytes_out);
END $$;
-- +goose StatementEnd

-- rank_traffic takes the circuits that have waited longest off the queue, and works out their percentiles again.
-- Its work is bounded. It returns how many it took.
-- +goose StatementBegin
CREATE FUNCTION projection.rank_traffic() RETURNS integer LANGUAGE plpgsql SET jit = off SET enable_seqscan = off AS $$
DECLARE
    c      record;
    s      record;
    ranked integer := 0;
BEGIN
    FOR c IN SELECT DISTINCT tenant, site, isp, day FROM (SELECT * FROM projection.traffic_queue ORDER BY id LIMIT 10) oldest LOOP
        WITH taken AS (
            DELETE FROM projection.traffic_queue WHERE id = ANY (ARRAY (
                SELECT id FROM projection.traffic_queue WHERE (tenant, site, isp, day) = (c.tenant, c.site, c.isp, c.day) LIMIT 500))
            RETURNING *
        ), parts (n, bytes_in, bytes_out) AS (
            SELECT n, projection.part(bytes_in, since, until, n * 300000, (n + 1) * 300000), projection.part(bytes_out, since, until, n * 300000, (n + 1) * 300000)
            FROM taken, generate_series(since / 300000, (until - 1) / 300000) n
            UNION ALL
            SELECT n - 1, i, o FROM projection.traffic_days, unnest(bytes_in, bytes_out) WITH ORDINALITY u (i, o, n)
            WHERE (tenant, site, isp, day) = (c.tenant, c.site, c.isp, c.day)
            UNION ALL
            SELECT generate_series(0, 287), NULL, NULL
        )
        INSERT INTO projection.traffic_days
        SELECT c.tenant, c.site, c.isp, c.day, array_agg(CASE WHEN i > 1e18 THEN 1e18 ELSE i END ORDER BY n), array_agg(CASE WHEN o > 1e18 THEN 1e18 ELSE o END ORDER BY n)
        FROM (SELECT n, sum(bytes_in) AS i, sum(bytes_out) AS o FROM parts GROUP BY n) sums
        ON CONFLICT (tenant, site, isp, day) DO UPDATE SET bytes_in = excluded.bytes_in, bytes_out = excluded.bytes_out;

        FOR s IN SELECT span, first::date, (first + ('1 ' || span)::interval)::date AS next
                 FROM unnest(ARRAY['day', 'month']) span, date_trunc(span, c.day::timestamp) first LOOP
            UPDATE projection.usage_totals SET (intervals, p95_in_bits, p95_out_bits, peak_bits) = (
                SELECT count(i), round(percentile_disc(0.95) WITHIN GROUP (ORDER BY i) * 8 / 300.0),
                       round(percentile_disc(0.95) WITHIN GROUP (ORDER BY o) * 8 / 300.0), round(max(greatest(i, o)) * 8 / 300.0)
                FROM (SELECT unnest(d.bytes_in) AS i, unnest(d.bytes_out) AS o FROM projection.traffic_days d
                      WHERE (d.tenant, d.site, d.isp) = (c.tenant, c.site, c.isp) AND d.day >= s.first AND d.day < s.next) measured)
            WHERE (span, day, tenant, site, isp) = (s.span, s.first, c.tenant, c.site, c.isp);
        END LOOP;
        ranked := ranked + 1;
    END LOOP;
    RETURN ranked;
END $$;
-- +goose StatementEnd

-- The samples that are there already, an hour at a time. Ingest then works through the queue.
-- +goose StatementBegin
DO $$
DECLARE
    hour timestamptz;
BEGIN
    FOR hour IN SELECT date_trunc('hour', period_end, 'UTC') FROM projection.task_usage UNION SELECT date_trunc('hour', period_end, 'UTC') FROM projection.line_usage LOOP
        PERFORM projection.roll_up(ARRAY (
            SELECT (u.tenant, u.app, u.site, coalesce(t.isp, n.lines #>> '{0,isp}', 'unknown'), period_start, period_end,
                    u.cpu_millis, u.memory_bytes, bytes_in, bytes_out)::projection.sample
            FROM projection.task_usage u LEFT JOIN projection.tasks t ON t.id = u.task LEFT JOIN projection.nodes n ON (n.site, n.node) = (u.site, u.node)
            WHERE period_end >= hour AND period_end < hour + interval '1 hour'
            UNION ALL
            SELECT ('', NULL, site, isp, period_start, period_end, NULL, NULL, bytes_in, bytes_out)::projection.sample
            FROM projection.line_usage WHERE period_end >= hour AND period_end < hour + interval '1 hour'));
    END LOOP;
END $$;
-- +goose StatementEnd

-- A later copy of any of them may still be in the stream, so all count as just seen.
INSERT INTO projection.usage_periods
SELECT period, min(received_at), now(), site, node
FROM (SELECT period, received_at, site, node FROM projection.task_usage UNION ALL SELECT period, received_at, site, node FROM projection.line_usage) samples
GROUP BY period, site, node;

CREATE VIEW projection.tenant_totals AS
SELECT span, day, tenant, site, isp, cpu_millis * 0.001 AS cpu_seconds, memory_byte_millis * 0.001 AS memory_byte_seconds, bytes_in, bytes_out,
       greatest(p95_in_bits, p95_out_bits) AS p95_bits, p95_in_bits, p95_out_bits, peak_bits, intervals
FROM projection.usage_totals
WHERE tenant <> '' AND ((SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer));

CREATE VIEW report.usage WITH (security_barrier) AS
SELECT day, tenant, site, isp, cpu_seconds, memory_byte_seconds, bytes_in, bytes_out, p95_bits, p95_in_bits, p95_out_bits, peak_bits, intervals
FROM projection.tenant_totals WHERE span = 'day';

CREATE VIEW report.billing WITH (security_barrier) AS
SELECT day AS month, tenant, site, isp, cpu_seconds, memory_byte_seconds, bytes_in, bytes_out, p95_bits, p95_in_bits, p95_out_bits, peak_bits, intervals
FROM projection.tenant_totals WHERE span = 'month';

CREATE VIEW report.bandwidth WITH (security_barrier) AS
SELECT day, site, isp, bytes_in, bytes_out, greatest(p95_in_bits, p95_out_bits) AS p95_bits, p95_in_bits, p95_out_bits, peak_bits, intervals
FROM projection.usage_totals WHERE span = 'day' AND tenant = '' AND (SELECT tenant IS NULL FROM projection.viewer);

CREATE VIEW report.monthly_bandwidth WITH (security_barrier) AS
SELECT day AS month, site, isp, bytes_in, bytes_out, greatest(p95_in_bits, p95_out_bits) AS p95_bits, p95_in_bits, p95_out_bits, peak_bits, intervals
FROM projection.usage_totals WHERE span = 'month' AND tenant = '' AND (SELECT tenant IS NULL FROM projection.viewer);

CREATE VIEW report.app_usage WITH (security_barrier) AS
SELECT day, tenant, app, cpu_millis * 0.001 AS cpu_seconds, memory_byte_millis * 0.001 AS memory_byte_seconds, bytes_in, bytes_out
FROM projection.app_totals
WHERE (SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer);

CREATE VIEW report.tenant_usage WITH (security_barrier) AS
SELECT day, tenant, sum(cpu_seconds) AS cpu_seconds, sum(memory_byte_seconds) AS memory_byte_seconds, sum(bytes_in) AS bytes_in, sum(bytes_out) AS bytes_out
FROM report.app_usage GROUP BY day, tenant;
