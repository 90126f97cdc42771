-- +goose Up

-- The role that skerry sql signs in as for each tenant.
CREATE TABLE projection.tenant_readers (
    tenant    text PRIMARY KEY,
    role_name text NOT NULL UNIQUE,
    password  text NOT NULL
);

-- One row, with the tenant that the session is limited to, or null. No SET can change session_user without a superuser.
CREATE VIEW projection.viewer AS
SELECT (SELECT tenant FROM projection.tenant_readers WHERE role_name = session_user) AS tenant;

CREATE FUNCTION projection.audited(actor text) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS 'SELECT actor NOT IN (''placement'', ''reconciler'', ''labeller'')';

CREATE INDEX events_audited ON projection.events (time) WHERE projection.audited(actor);

-- A security barrier keeps a query's own conditions, and so their errors, from rows that are not its to see.
CREATE OR REPLACE VIEW report.events WITH (security_barrier) AS
SELECT record || '-' || index AS id, record, index, time, type, actor, tenant, app, site, node, task, reason, message, data
FROM projection.events
WHERE (SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer);

CREATE VIEW report.audit WITH (security_barrier) AS
SELECT id, time, split_part(actor, ':', 1) AS role,
       CASE WHEN type <> 'node.renewed' THEN nullif(split_part(actor, ':', 2), '') END AS token,
       substring(actor FROM '^[^:]*:[^:]*:(.*)$') AS name,
       type AS action, tenant, coalesce(app, data ->> 'name', site || '/' || node, site) AS object, message
FROM report.events
WHERE projection.audited(actor);
COMMENT ON VIEW report.audit IS 'Every change that a person, a token or a server made: who, when and to what.';

CREATE OR REPLACE VIEW report.apps WITH (security_barrier) AS
SELECT tenant, app, image, revision, desired, ready, pending, created_at, manifest FROM projection.apps
WHERE (SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer);

CREATE OR REPLACE VIEW report.nodes WITH (security_barrier) AS
SELECT site, node, state, since, runtime, labels, cpu_millis, memory_bytes, disk_bytes, lines FROM projection.nodes
WHERE (SELECT tenant IS NULL FROM projection.viewer);

CREATE OR REPLACE VIEW report.tasks WITH (security_barrier) AS
SELECT id, tenant, app, revision, slot, site, node, state, ready, cause, image, cpu_millis, memory_bytes,
       runtime_id, endpoints, restarts, exit_code, reason, created_at, ended_at
FROM projection.tasks
WHERE (SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer);
COMMENT ON VIEW report.tasks IS 'Tasks, present and past. Current ones have no ended_at.';

CREATE OR REPLACE VIEW report.offers WITH (security_barrier) AS
SELECT site, node, received_at, cpu_percent, memory_percent, disk_percent, load_percent, in_bits, out_bits
FROM projection.offers JOIN projection.nodes USING (site, node)
WHERE (SELECT tenant IS NULL FROM projection.viewer);

CREATE OR REPLACE VIEW report.updates WITH (security_barrier) AS
SELECT t.tenant, t.app, u.site, u.node, u.task, u.time, u.received_at, u.state, u.ready, u.restarts, u.exit_code, u.reason, u.message
FROM projection.updates u LEFT JOIN projection.tasks t ON (t.id, t.site, t.node) = (u.task, u.site, u.node)
WHERE (SELECT tenant IS NULL FROM projection.viewer) OR t.tenant = (SELECT tenant FROM projection.viewer);

CREATE OR REPLACE VIEW report.containers WITH (security_barrier) AS
SELECT site, node, c.task, c."runtimeId" AS runtime_id, c.state, coalesce(c.stray, false) AS stray,
       coalesce(c.restarts, 0) AS restarts, received_at
FROM projection.lists JOIN projection.nodes USING (site, node),
     jsonb_to_recordset(items) AS c (task text, "runtimeId" text, state text, stray boolean, restarts integer)
WHERE kind = 'containers' AND ((SELECT tenant IS NULL FROM projection.viewer)
   OR (c.task, site, node) IN (SELECT id, site, node FROM projection.tasks WHERE tenant = (SELECT tenant FROM projection.viewer)));

CREATE OR REPLACE VIEW report.images WITH (security_barrier) AS
SELECT site, node, i.image, i.state, i.id, i."sizeBytes" AS size_bytes, i.error, received_at
FROM projection.lists JOIN projection.nodes USING (site, node),
     jsonb_to_recordset(items) AS i (image text, state text, id text, "sizeBytes" bigint, error text)
WHERE kind = 'images' AND (SELECT tenant IS NULL FROM projection.viewer);
