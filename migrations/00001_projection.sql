-- +goose Up

-- How far each stream has been read. It commits together with the rows.
CREATE TABLE projection.checkpoints (
    stream   text PRIMARY KEY,
    life     text NOT NULL, -- tells a stream from an earlier one of its name
    position bigint NOT NULL
);

-- The role that skerry sql signs in as; null if the owner may not create one.
CREATE TABLE projection.reader (
    only_row  boolean PRIMARY KEY DEFAULT true CONSTRAINT reader_has_one_row CHECK (only_row),
    role_name text,
    password  text
);

CREATE TABLE projection.events (
    record  bigint NOT NULL,
    index   integer NOT NULL,
    time    timestamptz NOT NULL,
    type    text NOT NULL,
    actor   text NOT NULL,
    tenant  text,
    app     text,
    site    text,
    node    text,
    task    text,
    reason  text,
    message text,
    data    jsonb NOT NULL,
    PRIMARY KEY (record, index)
);
CREATE INDEX events_by_time ON projection.events (time);
CREATE INDEX events_by_app ON projection.events (tenant, app, record);

CREATE TABLE projection.apps (
    tenant     text NOT NULL,
    app        text NOT NULL,
    image      text NOT NULL,
    revision   integer NOT NULL,
    desired    integer NOT NULL,
    ready      integer NOT NULL,
    pending    integer NOT NULL,
    created_at timestamptz NOT NULL,
    manifest   jsonb NOT NULL,
    PRIMARY KEY (tenant, app)
);

CREATE TABLE projection.nodes (
    site         text NOT NULL,
    node         text NOT NULL,
    state        text NOT NULL,
    since        timestamptz NOT NULL,
    runtime      text,
    labels       jsonb NOT NULL,
    cpu_millis   bigint,
    memory_bytes bigint,
    disk_bytes   bigint,
    lines        jsonb,
    PRIMARY KEY (site, node)
);

CREATE TABLE projection.tasks (
    id           text PRIMARY KEY,
    tenant       text NOT NULL,
    app          text NOT NULL,
    revision     integer NOT NULL,
    slot         integer NOT NULL,
    site         text NOT NULL,
    node         text NOT NULL,
    state        text NOT NULL,
    ready        boolean NOT NULL,
    cause        text NOT NULL,
    image        text NOT NULL,
    cpu_millis   bigint NOT NULL,
    memory_bytes bigint NOT NULL,
    runtime_id   text,
    endpoints    jsonb NOT NULL,
    restarts     integer NOT NULL,
    exit_code    integer,
    reason       text,
    created_at   timestamptz NOT NULL,
    ended_at     timestamptz
);
CREATE INDEX tasks_by_app ON projection.tasks (tenant, app);

CREATE TABLE projection.offers (
    site           text NOT NULL,
    node           text NOT NULL,
    received_at    timestamptz NOT NULL,
    cpu_percent    integer NOT NULL,
    memory_percent integer NOT NULL,
    disk_percent   integer NOT NULL,
    load_percent   integer NOT NULL,
    in_bits        bigint NOT NULL,
    out_bits       bigint NOT NULL,
    PRIMARY KEY (site, node)
);

-- A report that a node sends again has the same stamp, and so the same key.
CREATE TABLE projection.updates (
    site        text NOT NULL,
    node        text NOT NULL,
    stamp_join  bigint NOT NULL,
    stamp_boot  bigint NOT NULL,
    stamp_seq   bigint NOT NULL,
    index       integer NOT NULL,
    task        text NOT NULL,
    time        timestamptz NOT NULL,
    received_at timestamptz NOT NULL,
    state       text NOT NULL,
    ready       boolean NOT NULL,
    restarts    integer NOT NULL,
    exit_code   integer,
    reason      text,
    message     text,
    PRIMARY KEY (site, node, stamp_join, stamp_boot, stamp_seq, index)
);
CREATE INDEX updates_by_task ON projection.updates (task);

-- Each node's latest list of containers, and of images, as it was reported.
CREATE TABLE projection.lists (
    site        text NOT NULL,
    node        text NOT NULL,
    kind        text NOT NULL,
    received_at timestamptz NOT NULL,
    items       jsonb NOT NULL,
    PRIMARY KEY (site, node, kind)
);

CREATE SCHEMA report;

CREATE VIEW report.events AS
SELECT record || '-' || index AS id, record, index, time, type, actor, tenant, app, site, node, task, reason, message, data
FROM projection.events;
COMMENT ON VIEW report.events IS 'Every event. Order by record, index; data is that of its CloudEvent.';

CREATE VIEW report.apps AS
SELECT tenant, app, image, revision, desired, ready, pending, created_at, manifest FROM projection.apps;
COMMENT ON VIEW report.apps IS 'Apps that exist now, with their counts of tasks.';

CREATE VIEW report.nodes AS
SELECT site, node, state, since, runtime, labels, cpu_millis, memory_bytes, disk_bytes, lines FROM projection.nodes;
COMMENT ON VIEW report.nodes IS 'Nodes that are in the fleet now, with their capacity.';

CREATE VIEW report.tasks AS
SELECT id, tenant, app, revision, slot, site, node, state, ready, cause, image, cpu_millis, memory_bytes,
       runtime_id, endpoints, restarts, exit_code, reason, created_at, ended_at
FROM projection.tasks;
COMMENT ON VIEW report.tasks IS 'Every task ever placed. Current ones have no ended_at.';

CREATE VIEW report.offers AS
SELECT site, node, received_at, cpu_percent, memory_percent, disk_percent, load_percent, in_bits, out_bits
FROM projection.offers JOIN projection.nodes USING (site, node);
COMMENT ON VIEW report.offers IS 'The latest offer of each node. Traffic is in bits a second, over all lines.';

CREATE VIEW report.updates AS
SELECT t.tenant, t.app, u.site, u.node, u.task, u.time, u.received_at, u.state, u.ready, u.restarts, u.exit_code, u.reason, u.message
FROM projection.updates u LEFT JOIN projection.tasks t ON (t.id, t.site, t.node) = (u.task, u.site, u.node);
COMMENT ON VIEW report.updates IS 'Each change of a task as its node told it. time is by the clock of the node.';

CREATE VIEW report.containers AS
SELECT site, node, c.task, c."runtimeId" AS runtime_id, c.state, coalesce(c.stray, false) AS stray,
       coalesce(c.restarts, 0) AS restarts, received_at
FROM projection.lists JOIN projection.nodes USING (site, node),
     jsonb_to_recordset(items) AS c (task text, "runtimeId" text, state text, stray boolean, restarts integer)
WHERE kind = 'containers';
COMMENT ON VIEW report.containers IS 'What each node last said that it runs. A stray belongs to none of its tasks.';

CREATE VIEW report.images AS
SELECT site, node, i.image, i.state, i.id, i."sizeBytes" AS size_bytes, i.error, received_at
FROM projection.lists JOIN projection.nodes USING (site, node),
     jsonb_to_recordset(items) AS i (image text, state text, id text, "sizeBytes" bigint, error text)
WHERE kind = 'images';
COMMENT ON VIEW report.images IS 'What each node last said that it holds or is pulling.';
