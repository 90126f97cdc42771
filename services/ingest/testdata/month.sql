-- Thirty days of 1,000 nodes in 100 sites, each with 2 lines, and of 50 tenants' 1,000 apps of 10 replicas. docs/benchmarks.md describes it.
SET work_mem = '256MB';
SET maintenance_work_mem = '1GB';
SELECT setseed(0.9);

CREATE TEMP TABLE machine AS
SELECT n, 'site-' || n / 10 AS site, 'node-' || n % 10 AS node, 'isp-' || n / 10 % 3 AS isp, 'isp-' || (n / 10 + 1) % 3 AS other_isp FROM generate_series(0, 999) n;

INSERT INTO projection.nodes
SELECT site, node, 'ready', now() - interval '1 day', 'docker', jsonb_build_object('skerry/site', site, 'kubernetes.io/hostname', node, 'kubernetes.io/arch', 'amd64'),
       32000, 128::bigint << 30, 1::bigint << 40, jsonb_build_array(jsonb_build_object('isp', isp, 'bandwidthBits', 1e9), jsonb_build_object('isp', other_isp, 'bandwidthBits', 1e9))
FROM machine;
INSERT INTO projection.offers SELECT site, node, now(), random() * 100, random() * 100, 30, 40, random() * 1e9, random() * 1e9 FROM machine;
INSERT INTO projection.apps
SELECT 'tenant-' || a % 50, 'app-' || a, 'registry.example/app:10', 10, 10, 10, 0, now() - interval '30 days', jsonb_build_object('kind', 'App', 'spec', jsonb_build_object('replicas', 10))
FROM generate_series(0, 999) a;

-- Each replica has 13 tasks in turn: 9 for updates and 3 for moves.
CREATE TEMP TABLE life AS
SELECT *, lead(born) OVER w + interval '30 s' AS died, lag(id) OVER w AS replaces, lead(cause) OVER w AS next_cause
FROM (
    SELECT 'app-' || s / 10 || '-' || left(md5(s || ' ' || g), 8) AS id, s, g, 'tenant-' || s / 10 % 50 AS tenant, 'app-' || s / 10 AS app, site, node,
           CASE WHEN s / 10 % 7 = 0 THEN other_isp ELSE isp END AS isp,
           now() - interval '30 days' + (g * 190000 + s * 10) * interval '1 s' AS born,
           CASE g WHEN 0 THEN 'scale' WHEN 4 THEN 'node-lost' WHEN 8 THEN 'drain' WHEN 12 THEN 'rebalance' ELSE 'update' END AS cause
    FROM generate_series(0, 9999) s CROSS JOIN generate_series(0, 12) g JOIN machine ON n = abs(hashint4(s * 4 + g / 4)::bigint) % 1000
) tasks WINDOW w AS (PARTITION BY s ORDER BY g);

INSERT INTO projection.tasks
SELECT id, tenant, app, g + 1, s % 10, site, node, CASE WHEN died IS NULL THEN 'running' ELSE 'stopped' END, died IS NULL, cause, 'registry.example/app:' || g,
       500, 1 << 29, md5(id) || md5(app), CASE WHEN died IS NULL THEN '{"http": "192.0.2.1:20000"}'::jsonb ELSE '{}' END, 0, NULL, NULL, born, died, isp
FROM life ORDER BY born;

INSERT INTO projection.events
SELECT row_number() OVER (ORDER BY time), 0, time, type, actor, tenant, app, site, node, task, reason, message,
       jsonb_strip_nulls(jsonb_build_object('actor', actor, 'tenant', tenant, 'app', app, 'site', site, 'node', node, 'task', task, 'reason', reason, 'message', message,
           'runtimeId', md5(task), 'placement', CASE WHEN type = 'task.placed' THEN jsonb_build_object('replaces', replaces,
               'why', '{"nodes": 1000, "feasible": 990, "finalists": 3, "score": 250, "bestScore": 255, "scores": {"cpu": 80, "memory": 85}}'::jsonb) END))
FROM (
    SELECT time, type, actor, tenant, app, site, node, id AS task, reason, message, replaces
    FROM life, LATERAL (VALUES
        (born, 'task.placed', 'placement', cause, 'placed on ' || site || '/' || node || ', the best of 990 nodes'),
        (born + interval '5 s', 'task.started', 'reconciler', NULL, NULL),
        (born + interval '9 s', 'task.ready', 'reconciler', NULL, NULL),
        (died - interval '10 s', 'task.stopping', 'placement', next_cause, 'another task takes over'),
        (died, 'task.ended', 'reconciler', next_cause, NULL),
        (CASE WHEN next_cause = 'node-lost' THEN died + interval '600 s' END, 'zombie.found', 'reconciler', NULL, 'it belongs to no task of this node'),
        (CASE WHEN next_cause = 'node-lost' THEN died + interval '605 s' END, 'zombie.removed', 'reconciler', NULL, 'it is gone'),
        (CASE WHEN (s + g) % 50 = 0 THEN born + interval '3600 s' END, 'task.missing', 'reconciler', 'vanished', 'its node does not list it'),
        (CASE WHEN (s + g) % 50 = 0 THEN born + interval '3605 s' END, 'task.ready', 'reconciler', NULL, NULL),
        (CASE WHEN s % 10 = 0 AND cause IN ('scale', 'update') THEN born - interval '1 s' END, 'app.applied', 'deployer:t' || s % 50 || ':ci', NULL, 'a new revision')
    ) e (time, type, actor, reason, message) WHERE time IS NOT NULL
    UNION ALL
    SELECT now() - d * interval '1 day' + (n * 60 + after) * interval '1 s', type, 'reconciler', NULL, NULL, site, node, NULL, NULL, NULL, NULL
    FROM machine, generate_series(1, 30) d, (VALUES (0, 'node.silent'), (20, 'node.ready')) e (after, type)
    UNION ALL
    SELECT now() - d * interval '10 days' + n * interval '1 min', 'node.renewed', 'node:' || site || '/' || node, NULL, NULL, site, node, NULL, NULL, NULL, NULL
    FROM machine, generate_series(1, 3) d
) events;
ANALYZE;
SELECT projection.follow_events(0, max(record)) FROM projection.events;

INSERT INTO projection.updates
SELECT site, node, 1, 1, record, 0, task, time, time, CASE type WHEN 'task.ended' THEN 'stopped' ELSE 'running' END, type = 'task.ready', 0, NULL, NULL, NULL
FROM projection.events WHERE type IN ('task.started', 'task.ready', 'task.ended');

INSERT INTO projection.lists
SELECT site, node, kind, now(), jsonb_agg(CASE kind WHEN 'images' THEN jsonb_build_object('image', image, 'state', 'present', 'id', runtime_id, 'sizeBytes', 50000000)
                                          ELSE jsonb_build_object('task', id, 'runtimeId', runtime_id, 'state', state) END)
FROM projection.tasks, unnest(ARRAY['containers', 'images']) kind WHERE ended_at IS NULL GROUP BY site, node, kind;

-- An app is a replica short while one of its tasks starts, unless that is for an update or a drain, which start the successor first.
-- One app in ten is updated by stopping first.
INSERT INTO projection.app_levels
SELECT row_number() OVER (ORDER BY born + after), born + after, 10, ready, tenant, app
FROM life, (VALUES (interval '0 s', 9), (interval '9 s', 10)) e (after, ready)
WHERE cause IN ('scale', 'node-lost') OR (s + g) % 50 = 0 OR s / 10 % 10 = 0;

CREATE TEMP TABLE used AS
SELECT day::date, tenant, app, site, isp, (random() * 4e7)::bigint AS cpu, (random() * 4e16)::bigint AS memory, (random() * 1e10)::bigint AS bytes_in, (random() * 1e11)::bigint AS bytes_out
FROM life, generate_series(born::date, coalesce(died, now())::date, '1 day') day
UNION ALL
SELECT current_date - d, '', NULL, site, line, NULL, NULL, random() * 1e11, random() * 1e12 FROM machine, unnest(ARRAY[isp, other_isp]) line, generate_series(0, 30) d;

INSERT INTO projection.usage_totals
SELECT span, date_trunc(span, day)::date, tenant, site, isp, sum(cpu), sum(memory), sum(bytes_in), sum(bytes_out), 288 * count(DISTINCT day), random() * 1e7, random() * 1e8, random() * 1e9
FROM used, unnest(ARRAY['day', 'month']) span GROUP BY 1, 2, 3, 4, 5;
INSERT INTO projection.app_totals SELECT day, tenant, app, sum(cpu), sum(memory), sum(bytes_in), sum(bytes_out) FROM used WHERE tenant <> '' GROUP BY 1, 2, 3;

-- The samples of the last bench.sample_days. Their indexes are made afterwards, which is quicker.
ALTER TABLE projection.task_usage DROP CONSTRAINT task_usage_pkey;
ALTER TABLE projection.line_usage DROP CONSTRAINT line_usage_pkey;
DROP INDEX projection.task_usage_by_time, projection.line_usage_by_time;
CREATE TEMP TABLE running AS SELECT id, site, node, tenant, app FROM life WHERE died IS NULL ORDER BY site, node, id;
CREATE TEMP TABLE period AS
SELECT p * 300000 AS id, to_timestamp(p * 300 - 300) AS opened, to_timestamp(p * 300) AS closed
FROM (SELECT extract(epoch FROM now())::bigint / 300 AS last) l, generate_series(last - current_setting('bench.sample_days')::integer * 288 + 1, last) p;
INSERT INTO projection.task_usage
SELECT period.id, opened, closed, closed, random() * 3e7, random() * 3e8, random() * 1e5, random() * 5e8, site, node, l.id, tenant, app
FROM period, LATERAL (SELECT * FROM running WHERE period.id > 0 OFFSET 0) l;
INSERT INTO projection.line_usage
SELECT id, opened, closed, closed, random() * 3e8, random() * 3e9, site, node, line
FROM period, LATERAL (SELECT site, node, unnest(ARRAY[isp, other_isp]) AS line FROM machine WHERE id > 0 OFFSET 0) l;
ALTER TABLE projection.task_usage ADD PRIMARY KEY (period, site, node, task);
ALTER TABLE projection.line_usage ADD PRIMARY KEY (period, site, node, isp);
CREATE INDEX task_usage_by_time ON projection.task_usage (period_end);
CREATE INDEX line_usage_by_time ON projection.line_usage (period_end);

-- A month's intervals, for one site's circuits: no view reads them.
INSERT INTO projection.traffic_days
SELECT tenant, site, isp, date_trunc('month', now())::date + d, ARRAY (SELECT (random() * 3e7)::bigint + d FROM generate_series(1, 288) WHERE isp <> ''),
       ARRAY (SELECT (random() * 3e8)::bigint + d FROM generate_series(1, 288) WHERE isp <> '')
FROM projection.usage_totals, generate_series(0, 29) d WHERE span = 'day' AND day = current_date AND site = 'site-0';
