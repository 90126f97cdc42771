-- +goose Up

-- A period that a node sends again has the same id, and so the same key.
CREATE TABLE projection.task_usage (
    period       bigint NOT NULL,
    period_start timestamptz NOT NULL,
    period_end   timestamptz NOT NULL,
    received_at  timestamptz NOT NULL,
    bytes_in     bigint,
    bytes_out    bigint,
    cpu_millis   bigint NOT NULL,
    memory_bytes bigint NOT NULL,
    site         text NOT NULL,
    node         text NOT NULL,
    task         text NOT NULL,
    tenant       text NOT NULL,
    app          text NOT NULL,
    PRIMARY KEY (period, site, node, task)
);
CREATE INDEX task_usage_by_time ON projection.task_usage (period_end);

CREATE TABLE projection.line_usage (
    period       bigint NOT NULL,
    period_start timestamptz NOT NULL,
    period_end   timestamptz NOT NULL,
    received_at  timestamptz NOT NULL,
    bytes_in     bigint NOT NULL,
    bytes_out    bigint NOT NULL,
    site         text NOT NULL,
    node         text NOT NULL,
    isp          text NOT NULL,
    PRIMARY KEY (period, site, node, isp)
);
CREATE INDEX line_usage_by_time ON projection.line_usage (period_end);

CREATE VIEW report.task_usage WITH (security_barrier) AS
SELECT tenant, app, task, site, node, period_start, period_end, bytes_in, bytes_out,
       cpu_millis * 0.001 AS cpu_seconds, memory_bytes, received_at
FROM projection.task_usage
WHERE (SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer);
COMMENT ON VIEW report.task_usage IS 'What each task used in each period, as its node measured it. Rows of a node that was cut off come later.';
COMMENT ON COLUMN report.task_usage.bytes_in IS 'Received by the task, from anywhere. Null if it has no network of its own.';
COMMENT ON COLUMN report.task_usage.bytes_out IS 'Sent by the task, to anywhere. Null if it has no network of its own.';
COMMENT ON COLUMN report.task_usage.cpu_seconds IS 'Of all its containers.';
COMMENT ON COLUMN report.task_usage.memory_bytes IS 'The mean over the whole period. Multiply by its length for byte-seconds.';

CREATE VIEW report.line_usage WITH (security_barrier) AS
SELECT site, node, isp, period_start, period_end, bytes_in, bytes_out, received_at
FROM projection.line_usage
WHERE (SELECT tenant IS NULL FROM projection.viewer);
COMMENT ON VIEW report.line_usage IS 'All that crossed the interface of each line in each period, whether of a task or not.';
