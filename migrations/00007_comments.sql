-- +goose Up

-- describe takes columns and their comments in turn. A column that it is not given has the comment that is usual for its name.
-- +goose StatementBegin
CREATE PROCEDURE projection.describe(view_name text, about text, VARIADIC own text[] DEFAULT '{}') LANGUAGE plpgsql AS $$
DECLARE
    usual CONSTANT jsonb := jsonb_object(ARRAY[
        'tenant', 'The owner of the app.',
        'app', 'The name of the app, within its tenant.',
        'task', 'The ID of the task.',
        'site', 'The name of the site.',
        'node', 'The host name of the node, within its site.',
        'isp', 'The ISP of the line.',
        'day', 'The day, in UTC.',
        'month', 'The first day of the month, in UTC.',
        'received_at', 'When the centre got the report.',
        'period_start', 'When the period began, by the clock of the centre.',
        'period_end', 'When it ended.',
        'runtime_id', 'The ID of the container, or of the process.',
        'restarts', 'How often the task has been started again on its node.',
        'exit_code', 'That of the latest exit, if there was one.',
        'reason', 'A stable word for programs.',
        'message', 'A sentence for people.',
        'cpu_seconds', 'CPU time, of all containers.',
        'memory_byte_seconds', 'Memory in use, times how long. Divide by 2^30 * 3600 for GiB-hours.',
        'bytes_in', 'Received, from anywhere. Null if no task had a network of its own.',
        'bytes_out', 'Sent, to anywhere. Null if no task had a network of its own.',
        'p95_bits', 'What a carrier bills: the greater of p95_in_bits and p95_out_bits.',
        'p95_in_bits', 'Bits a second received in the busiest five-minute interval that is left once the top 5% of them, rounded down, are dropped.',
        'p95_out_bits', 'Bits a second sent in the busiest five-minute interval that is left once the top 5% of them, rounded down, are dropped.',
        'peak_bits', 'Bits a second in the busiest five-minute interval, in either direction.',
        'intervals', 'The five-minute intervals in which traffic was measured, idle ones too. It and the rates follow the totals with a delay.']);
    name text;
    note text;
BEGIN
    IF about IS NOT NULL THEN
        EXECUTE format('COMMENT ON VIEW report.%I IS %L', view_name, about);
    END IF;
    FOR name, note IN SELECT attname, coalesce(jsonb_object(own) ->> attname::text, col_description(attrelid, attnum), usual ->> attname::text)
                      FROM pg_attribute WHERE attrelid = format('report.%I', view_name)::regclass AND attnum > 0 LOOP
        EXECUTE format('COMMENT ON COLUMN report.%I.%I IS %L', view_name, name, note);
    END LOOP;
END $$;
-- +goose StatementEnd

CALL projection.describe('usage', 'What each tenant used in each day, by site and ISP.',
    'isp', 'The first of the app''s isps or, if it names none, the first line of the task''s node.');
CALL projection.describe('billing', 'What each tenant used in each month, by site and ISP. Its percentiles are over the whole month.',
    'isp', 'The first of the app''s isps or, if it names none, the first line of the task''s node.');
CALL projection.describe('tenant_usage', 'What each tenant used in each day, in all.');
CALL projection.describe('app_usage', 'What each app used in each day.');
CALL projection.describe('bandwidth', 'All that crossed a site''s lines to each ISP in each day, whether of a task or not.',
    'bytes_in', 'Received on those lines.', 'bytes_out', 'Sent on those lines.');
CALL projection.describe('monthly_bandwidth', 'All that crossed a site''s lines to each ISP in each month. Its percentiles are over the whole month.',
    'bytes_in', 'Received on those lines.', 'bytes_out', 'Sent on those lines.');

CALL projection.describe('availability', 'How much of each day each app was ready, as far as the centre could tell. Jobs have no rows.',
    'availability', 'The share of wanted_seconds in which at least one replica was ready, from 0 to 1.',
    'replica_availability', 'The share of the wanted replicas that were ready, over time, from 0 to 1. Extra ones add nothing.',
    'wanted_seconds', 'How long the app wanted any replica. Today counts until now.',
    'down_seconds', 'How much of that none was ready, as also before its first start.',
    'degraded_seconds', 'How much of it some were ready, but fewer than wanted.',
    'outages', 'How often in this day it lost its last ready replica.');

CALL projection.describe('migrations', 'Each task that took the place of one on another node, other than for an update.',
    'started_at', 'When the lost node fell silent, the old task was evicted or ended, or the new one was placed, whichever came first.',
    'cause', 'node-lost, drain, emptied, rebalance, unfit, failed, tainted or preempted.',
    'from_site', 'The site of the old task. Null, as is from_node, if that is no longer known.',
    'from_node', 'The node of the old task.',
    'to_site', 'The site of the new task.',
    'to_node', 'The node of the new task.',
    'state', 'moving, ready, or abandoned if the new task ended without having been ready.',
    'duration_seconds', 'From started_at to ready_at.',
    'placed_at', 'When the new task was placed.',
    'ready_at', 'When it first was ready. Null until then.',
    'from_task', 'The ID of the old task.',
    'to_task', 'The ID of the new task.');

CALL projection.describe('zombies', 'Each container that was found on a node and belonged to none of its tasks.',
    'found_at', 'When the centre concluded that.',
    'tenant', 'The owner of the task. Null, as is app, unless that task was once placed on this node.',
    'task', 'The task that the container''s label names.',
    'resolved_at', 'When the container was gone, or its node removed. Null until then.',
    'duration_seconds', 'From found_at to resolved_at.');
CALL projection.describe('missing_tasks', 'Each time that the container of a task vanished.',
    'found_at', 'When the centre concluded that.',
    'resolved_at', 'When the task ran again, or ended. Null until then.',
    'duration_seconds', 'From found_at to resolved_at.');

CALL projection.describe('capacity', 'What each site has, and has left, now. All but the column nodes count only its ready nodes.',
    'nodes', 'Its nodes, in any state.',
    'ready_nodes', 'Those that are ready, cordoned or not.',
    'tasks', 'The current tasks on them.',
    'cpu_millis', 'Their capacity, in thousandths of a core.',
    'reserved_cpu_millis', 'What their tasks have asked for.',
    'free_cpu_millis', 'Capacity less what is reserved.',
    'memory_bytes', 'Their capacity.',
    'reserved_memory_bytes', 'What their tasks have asked for.',
    'free_memory_bytes', 'Capacity less what is reserved.',
    'cpu_percent', 'CPU in use: the mean of their latest offers.',
    'memory_percent', 'Memory in use: the mean of their latest offers.');

CALL projection.describe('audit', NULL,
    'id', 'The ID of the event.',
    'time', 'When the change was recorded.',
    'role', 'The role of whoever made it.',
    'token', 'The ID of their token.',
    'name', 'The name of the token, or of the person who signed in.',
    'action', 'The type of the event, such as app.applied.',
    'tenant', 'The owner of the object. Null for what is the whole fleet''s.',
    'object', 'The name of what was changed; a node is SITE/HOST.');

CALL projection.describe('events', NULL,
    'id', 'RECORD-INDEX, as in its CloudEvent.',
    'record', 'The number of its record in the log.',
    'index', 'Its place in that record, from 0.',
    'time', 'When it was recorded.',
    'type', 'What happened, such as task.placed.',
    'actor', 'The service that wrote it, or ROLE:TOKEN:NAME.',
    'tenant', 'The tenant that it is about. Null for what is the whole fleet''s.',
    'data', 'The data of its CloudEvent.');

CALL projection.describe('apps', NULL,
    'image', 'The image, as its manifest names it.',
    'revision', 'The number of its present revision.',
    'desired', 'The replicas that it wants.',
    'ready', 'Those that are ready, of any revision.',
    'pending', 'Those that fit nowhere.',
    'created_at', 'When it was first applied.',
    'manifest', 'Its manifest, without any env.');

CALL projection.describe('nodes', NULL,
    'state', 'ready, silent or lost.',
    'since', 'When it came into that state.',
    'runtime', 'docker, process or sim. Null, as are its capacity and lines, until it has described itself.',
    'labels', 'Its labels, from every source.',
    'cpu_millis', 'Its capacity, in thousandths of a core.',
    'memory_bytes', 'Its capacity of memory.',
    'disk_bytes', 'Its capacity of disk.',
    'lines', 'Its lines to ISPs, each with isp, address, bandwidthBits and ports.');

CALL projection.describe('tasks', NULL,
    'id', 'The ID of the task.',
    'revision', 'The revision of its app that it runs.',
    'slot', 'Which of the app''s replicas it is. A successor takes the same slot.',
    'state', 'As skerry get tasks shows it, such as running, crashing, stopped or lost.',
    'ready', 'Whether it is ready, as far as the centre can tell.',
    'cause', 'Why it was placed, such as scale, update, drain or node-lost.',
    'image', 'The image of its main container.',
    'cpu_millis', 'What it reserves, in thousandths of a core.',
    'memory_bytes', 'The memory that it reserves.',
    'endpoints', 'HOST:PORT by the name of each port. Empty once it has ended.',
    'restarts', 'How often it has been started again. This stands still during a crash loop.',
    'reason', 'A stable word for its latest exit or failure.',
    'created_at', 'When it was placed.',
    'ended_at', 'When it ended. Null while it is current.');

CALL projection.describe('offers', NULL,
    'cpu_percent', 'CPU in use on the machine.',
    'memory_percent', 'Memory in use on the machine.',
    'disk_percent', 'Disk in use on the machine.',
    'load_percent', 'The load average, as a share of its cores.',
    'in_bits', 'Bits a second received, over all lines.',
    'out_bits', 'Bits a second sent, over all lines.');

CALL projection.describe('updates', NULL,
    'tenant', 'The owner of the task. Null, as is app, if no such task is known on this node.',
    'time', 'When the task changed, by the clock of the node.',
    'state', 'The state that it came into.',
    'ready', 'Whether it was then ready.');

CALL projection.describe('containers', NULL,
    'task', 'The task that the container''s label names.',
    'state', 'Its state, in the words of a task''s.',
    'stray', 'Whether it belongs to none of the node''s tasks.');

CALL projection.describe('images', NULL,
    'image', 'The name of the image.',
    'state', 'Whether the node holds it, is pulling it, or has failed to.',
    'id', 'The runtime''s ID of it.',
    'size_bytes', 'Its size on the node.',
    'error', 'Why the latest pull failed.');

CALL projection.describe('task_usage', 'The samples of what each task used, as its node measured it. They soon expire; usage and app_usage keep their totals.');
CALL projection.describe('line_usage', 'The samples of all that crossed the interface of each line. They soon expire; bandwidth keeps their totals.',
    'bytes_in', 'Received on the line.', 'bytes_out', 'Sent on the line.');

CALL projection.describe('cluster_requests', NULL,
    'id', 'The ID of the request.',
    'time', 'When it began.',
    'cluster', 'The name of the cluster.',
    'role', 'The role of the caller''s token.',
    'name', 'The name of that token, or of the person who signed in.',
    'tenant', 'The tenant of that token, if it has one.',
    'address', 'Where the request came from.',
    'api_group', 'The Kubernetes API group. Null for the core one.',
    'resource', 'Such as pods.',
    'subresource', 'Such as exec or log.',
    'namespace', 'The Kubernetes namespace.');

DROP PROCEDURE projection.describe;
