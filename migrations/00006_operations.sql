-- +goose Up

-- Each change in how many replicas an app wants, and how many of those are ready.
CREATE TABLE projection.app_levels (
    record  bigint NOT NULL,
    time    timestamptz NOT NULL,
    desired integer NOT NULL,
    ready   integer NOT NULL,
    tenant  text COLLATE "C" NOT NULL,
    app     text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant, app, record)
);

-- Events do not say what an app wants, so ingest reads the levels up to here from the log, and then deletes this row.
INSERT INTO projection.checkpoints SELECT 'LEVELS', life, position FROM projection.checkpoints WHERE stream = 'EVENTS';

-- Tasks that took the place of one on another node, by their task.placed.
CREATE TABLE projection.moves (
    record     bigint NOT NULL,
    started_at timestamptz NOT NULL,
    placed_at  timestamptz NOT NULL,
    ready_at   timestamptz,
    ended_at   timestamptz, -- only if it never was ready
    task       text PRIMARY KEY,
    tenant     text NOT NULL,
    app        text NOT NULL,
    cause      text NOT NULL,
    site       text NOT NULL,
    node       text NOT NULL,
    from_task  text NOT NULL,
    from_site  text,
    from_node  text
);
CREATE INDEX moves_under_way ON projection.moves (task) WHERE ready_at IS NULL AND ended_at IS NULL;

-- Zombies and missing tasks, by the event that found each.
CREATE TABLE projection.incidents (
    record      bigint NOT NULL,
    index       integer NOT NULL,
    found_at    timestamptz NOT NULL,
    resolved_at timestamptz,
    type        text NOT NULL,
    site        text NOT NULL,
    node        text NOT NULL,
    task        text,
    tenant      text,
    app         text,
    runtime_id  text,
    message     text,
    PRIMARY KEY (record, index)
);
CREATE INDEX incidents_open ON projection.incidents (site, node) WHERE resolved_at IS NULL;

CREATE INDEX events_of_links ON projection.events (site, node, record) WHERE type IN ('node.ready', 'node.silent', 'node.lost', 'node.removed', 'node.revoked');
CREATE INDEX events_of_evictions ON projection.events (task) WHERE type = 'task.stopping' AND reason IN ('tainted', 'preempted', 'emptied', 'make-room');

-- follow_events opens and closes moves and incidents by the events of some records, whose tasks have their rows.
-- Where one call's records end makes no difference.
-- +goose StatementBegin
CREATE FUNCTION projection.follow_events(first bigint, last bigint) RETURNS void LANGUAGE plpgsql SET jit = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    moved boolean;
    lapsed boolean;
BEGIN
    SELECT bool_or(type = 'task.placed' AND reason NOT IN ('scale', 'update')), bool_or(type IN ('zombie.found', 'task.missing'))
    INTO moved, lapsed FROM projection.events WHERE record BETWEEN first AND last;

    IF moved THEN
        INSERT INTO projection.moves
        SELECT e.record, least(e.time, old.ended_at,
                   (SELECT min(time) FROM projection.events s
                    WHERE s.type = 'task.stopping' AND s.reason IN ('tainted', 'preempted', 'emptied', 'make-room') AND s.task = old.id),
                   (SELECT min(time) FROM projection.events away
                    WHERE e.reason = 'node-lost' AND away.type IN ('node.silent', 'node.lost', 'node.removed', 'node.revoked')
                      AND (away.site, away.node) = (old.site, old.node) AND away.record < e.record AND away.record > (
                          SELECT coalesce(max(record), 0) FROM projection.events back
                          WHERE back.type = 'node.ready' AND (back.site, back.node) = (old.site, old.node) AND back.record < e.record))),
               e.time, NULL, NULL, e.task, e.tenant, e.app, e.reason, e.site, e.node, e.data #>> '{placement,replaces}', old.site, old.node
        FROM projection.events e LEFT JOIN projection.tasks old ON old.id = e.data #>> '{placement,replaces}'
        WHERE e.record BETWEEN first AND last AND e.type = 'task.placed' AND e.reason NOT IN ('scale', 'update')
          AND e.data #>> '{placement,replaces}' IS NOT NULL AND (old.site, old.node) IS DISTINCT FROM (e.site, e.node)
        ON CONFLICT DO NOTHING;
    END IF;
    IF EXISTS (SELECT FROM projection.moves WHERE ready_at IS NULL AND ended_at IS NULL) THEN
        UPDATE projection.moves m SET ready_at = e.ready_at, ended_at = CASE WHEN e.ready_at IS NULL THEN e.time END
        FROM (SELECT task, min(time) AS time, min(time) FILTER (WHERE type = 'task.ready') AS ready_at FROM projection.events
              WHERE record BETWEEN first AND last AND type IN ('task.ready', 'task.ended') GROUP BY task) e
        WHERE m.task = e.task AND m.ready_at IS NULL AND m.ended_at IS NULL;
    END IF;

    -- A zombie is a tenant's only if the task that it claims to be was placed on its node.
    IF lapsed THEN
        INSERT INTO projection.incidents
        SELECT e.record, e.index, e.time, NULL, e.type, e.site, e.node, e.task, coalesce(e.tenant, t.tenant), coalesce(e.app, t.app), e.data ->> 'runtimeId', e.message
        FROM projection.events e LEFT JOIN projection.tasks t ON (t.id, t.site, t.node) = (e.task, e.site, e.node)
        WHERE e.record BETWEEN first AND last AND e.type IN ('zombie.found', 'task.missing')
        ON CONFLICT DO NOTHING;
    END IF;
    IF EXISTS (SELECT FROM projection.incidents WHERE resolved_at IS NULL) THEN
        UPDATE projection.incidents i SET resolved_at = r.time
        FROM (SELECT o.record, o.index, min(e.time) AS time
              FROM projection.incidents o JOIN projection.events e ON (e.site, e.node) = (o.site, o.node) AND (e.record, e.index) > (o.record, o.index)
              WHERE o.resolved_at IS NULL AND e.record BETWEEN first AND last AND CASE o.type
                  WHEN 'task.missing' THEN e.task = o.task AND e.type IN ('task.started', 'task.ready', 'task.unready', 'task.ended')
                  ELSE e.type IN ('node.removed', 'node.revoked') OR e.type = 'zombie.removed' AND e.data ->> 'runtimeId' = o.runtime_id END
              GROUP BY 1, 2) r
        WHERE (i.record, i.index) = (r.record, r.index);
    END IF;
END $$;
-- +goose StatementEnd

SELECT projection.follow_events(0, max(record)) FROM projection.events;

-- Times are whole microseconds since 1970 until the end, so that sums are exact.
CREATE VIEW report.availability WITH (security_barrier) AS
SELECT date '1970-01-01' + n::integer AS day, tenant COLLATE "default", app COLLATE "default",
       round(up / wanted * 1e6) / 1e6 AS availability, round(served / asked * 1e6) / 1e6 AS replica_availability,
       wanted / 1e6 AS wanted_seconds, (wanted - up) / 1e6 AS down_seconds, (up - whole) / 1e6 AS degraded_seconds, outages
FROM (
    SELECT n, tenant, app, sum(length) AS wanted, sum(length * (ready > 0)::integer) AS up, sum(length * (ready = desired)::integer) AS whole,
           sum(length * desired) AS asked, sum(length * ready) AS served, count(*) FILTER (WHERE fell AND opened >= n * 86400000000) AS outages
    FROM (
        SELECT *, (least(closed, (n + 1) * 86400000000) - greatest(opened, n * 86400000000))::float8 AS length
        FROM (
            SELECT *, generate_series(opened / 86400000000, (closed - 1) / 86400000000) AS n
            FROM (
                SELECT tenant, app, desired, ready, ready = 0 AND lag(ready) OVER w > 0 AS fell, (date_part('epoch', time) * 1e6)::bigint AS opened,
                       (date_part('epoch', coalesce(lead(time) OVER w,
                           (SELECT now() FROM projection.apps a WHERE (a.tenant, a.app) = (l.tenant COLLATE "default", l.app COLLATE "default")))) * 1e6)::bigint AS closed
                FROM projection.app_levels l
                WHERE (SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer)
                WINDOW w AS (PARTITION BY tenant, app ORDER BY record ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)
            ) spans WHERE desired > 0 AND closed > opened
        ) days OFFSET 0
    ) parts GROUP BY tenant, app, n
) sums;

CREATE VIEW report.migrations WITH (security_barrier) AS
SELECT started_at, tenant, app, cause, from_site, from_node, site AS to_site, node AS to_node,
       CASE WHEN ready_at IS NOT NULL THEN 'ready' WHEN ended_at IS NOT NULL THEN 'abandoned' ELSE 'moving' END AS state,
       date_part('epoch', ready_at - started_at) AS duration_seconds, placed_at, ready_at, from_task, task AS to_task
FROM projection.moves
WHERE (SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer);

CREATE VIEW report.zombies WITH (security_barrier) AS
SELECT found_at, site, node, tenant, app, task, runtime_id, resolved_at, date_part('epoch', resolved_at - found_at) AS duration_seconds
FROM projection.incidents
WHERE type = 'zombie.found' AND ((SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer));

CREATE VIEW report.missing_tasks WITH (security_barrier) AS
SELECT found_at, site, node, tenant, app, task, resolved_at, date_part('epoch', resolved_at - found_at) AS duration_seconds, message
FROM projection.incidents
WHERE type = 'task.missing' AND ((SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer));

CREATE VIEW report.capacity WITH (security_barrier) AS
SELECT site, nodes, ready_nodes, tasks,
       cpu_millis, reserved_cpu_millis, cpu_millis - reserved_cpu_millis AS free_cpu_millis,
       memory_bytes, reserved_memory_bytes, memory_bytes - reserved_memory_bytes AS free_memory_bytes, cpu_percent, memory_percent
FROM (
    SELECT site, count(*) AS nodes, count(*) FILTER (WHERE ready) AS ready_nodes, coalesce(sum(t.tasks) FILTER (WHERE ready), 0) AS tasks,
           coalesce(sum(n.cpu_millis) FILTER (WHERE ready), 0) AS cpu_millis, coalesce(sum(t.cpu_millis) FILTER (WHERE ready), 0) AS reserved_cpu_millis,
           coalesce(sum(n.memory_bytes) FILTER (WHERE ready), 0) AS memory_bytes, coalesce(sum(t.memory_bytes) FILTER (WHERE ready), 0) AS reserved_memory_bytes,
           round(avg(o.cpu_percent) FILTER (WHERE ready), 1) AS cpu_percent, round(avg(o.memory_percent) FILTER (WHERE ready), 1) AS memory_percent
    FROM (SELECT *, state = 'ready' AS ready FROM projection.nodes) n
    LEFT JOIN (SELECT site, node, count(*) AS tasks, sum(cpu_millis) AS cpu_millis, sum(memory_bytes) AS memory_bytes
               FROM projection.tasks WHERE ended_at IS NULL GROUP BY site, node) t USING (site, node)
    LEFT JOIN projection.offers o USING (site, node)
    WHERE (SELECT tenant IS NULL FROM projection.viewer)
    GROUP BY site
) sites;

CREATE OR REPLACE FUNCTION projection.audited(actor text) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS 'SELECT actor NOT IN (''placement'', ''reconciler'', ''labeller'', ''clusters'', ''gitops'', ''webhooks'')';

DROP INDEX projection.events_audited;
CREATE INDEX events_audited ON projection.events (time) WHERE projection.audited(actor);

-- That of the role for BI tools, once it has been asked for.
ALTER TABLE projection.reader ADD COLUMN bi_password text;
