-- +goose Up

CREATE OR REPLACE FUNCTION projection.audited(actor text) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS 'SELECT actor NOT IN (''placement'', ''reconciler'', ''labeller'', ''clusters'', ''gitops'')';

DROP INDEX projection.events_audited;
CREATE INDEX events_audited ON projection.events (time) WHERE projection.audited(actor);

CREATE TABLE projection.cluster_requests (
    time            timestamptz NOT NULL,
    ended_at        timestamptz,
    status          integer,
    id              text PRIMARY KEY,
    cluster         text NOT NULL,
    role            text,
    token           text,
    name            text,
    tenant          text,
    kubernetes_user text,
    address         text NOT NULL,
    verb            text NOT NULL,
    api_group       text,
    resource        text,
    subresource     text,
    namespace       text,
    object          text,
    uri             text NOT NULL,
    message         text
);
CREATE INDEX cluster_requests_by_time ON projection.cluster_requests (time);

CREATE VIEW report.cluster_requests WITH (security_barrier) AS
SELECT id, time, ended_at, cluster, role, token, name, tenant, kubernetes_user, address,
       verb, api_group, resource, subresource, namespace, object, uri, status, message
FROM projection.cluster_requests
WHERE (SELECT tenant IS NULL FROM projection.viewer) OR tenant = (SELECT tenant FROM projection.viewer);
COMMENT ON VIEW report.cluster_requests IS 'The audit trail of the tunnel: every request for the Kubernetes API of an attached cluster, served or refused.';
COMMENT ON COLUMN report.cluster_requests.ended_at IS 'Null while it is under way, and if its server was killed meanwhile.';
COMMENT ON COLUMN report.cluster_requests.token IS 'The ID of the token. Null, as are role, name and tenant, if it was not one of the fleet''s.';
COMMENT ON COLUMN report.cluster_requests.kubernetes_user IS 'Who the cluster took the caller for, as its own audit log has it.';
COMMENT ON COLUMN report.cluster_requests.verb IS 'As in RBAC. An exec by WebSocket is a get, so look for it by subresource.';
COMMENT ON COLUMN report.cluster_requests.object IS 'The name in the path. A create has its name in the body, which is not kept.';
COMMENT ON COLUMN report.cluster_requests.uri IS 'The first 2,048 bytes of the path and query. That of an exec has its command.';
COMMENT ON COLUMN report.cluster_requests.status IS 'Of HTTP; 101 for exec, attach and port-forward. Null until it has ended, and if there was no answer.';
COMMENT ON COLUMN report.cluster_requests.message IS 'Why the centre refused it, or ended it.';
