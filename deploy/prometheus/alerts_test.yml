# promtool test rules alerts_test.yml
# Each series is healthy for half an hour, and then is not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="skerry",instance="a"}', values: 1x29 0x40}
    alert_rule_test:
      - {alertname: SkerryServerDown, eval_time: 29m}
      - {alertname: SkerryServerDown, eval_time: 30m}
      - alertname: SkerryServerDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, job: skerry, instance: a}
            exp_annotations: {summary: "A server cannot be scraped", description: "a does not answer. Tasks keep running; see skerry status."}
  - interval: 1m
    input_series:
      - {series: 'skerry_projection_up{instance="a"}', values: 1x29 0x40}
      - {series: 'skerry_projection_up{instance="standby"}', values: 0x70}
    alert_rule_test:
      - {alertname: SkerryProjectionDown, eval_time: 29m}
      - {alertname: SkerryProjectionDown, eval_time: 30m}
      - alertname: SkerryProjectionDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Nothing writes to Postgres", description: "Reports stand still, and catch up later. The server's log says why."}
  - interval: 1m
    input_series:
      - {series: 'skerry_log_records', values: 0+10x70}
      - {series: 'skerry_projection_records', values: 0+10x29 290x40}
      - {series: 'skerry_projection_up', values: 1x70}
    alert_rule_test:
      - {alertname: SkerryProjectionBehind, eval_time: 29m}
      - {alertname: SkerryProjectionBehind, eval_time: 30m}
      - alertname: SkerryProjectionBehind
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Postgres is over five minutes behind the log", description: "Look at the load of Postgres, or wait for a rebuild to end."}
  - interval: 1m
    input_series:
      - {series: 'skerry_placement_pass_seconds_sum', values: 0x29 5+5x40}
      - {series: 'skerry_placement_pass_seconds_count', values: 0+1x70}
    alert_rule_test:
      - {alertname: SkerryPlacementSlow, eval_time: 29m}
      - {alertname: SkerryPlacementSlow, eval_time: 30m}
      - alertname: SkerryPlacementSlow
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Placement takes over a second for a batch", description: "A policy may be slow."}
  - interval: 1m
    input_series:
      - {series: 'skerry_migration_held', values: 0x29 1x40}
    alert_rule_test:
      - {alertname: SkerryFleetHeld, eval_time: 29m}
      - {alertname: SkerryFleetHeld, eval_time: 30m}
      - alertname: SkerryFleetHeld
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Over half of the fleet is silent", description: "Nothing is moved meanwhile. Look at the centre's own link first."}
  - interval: 1m
    input_series:
      - {series: 'skerry_nodes{state="lost",instance="a"}', values: 0x29 2x40}
      - {series: 'skerry_nodes{state="lost",instance="b"}', values: 0x29 2x40}
      - {series: 'skerry_nodes{state="ready",instance="a"}', values: 9x70}
    alert_rule_test:
      - {alertname: SkerryNodesLost, eval_time: 29m}
      - {alertname: SkerryNodesLost, eval_time: 30m}
      - alertname: SkerryNodesLost
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Nodes are lost", description: "2 are out of touch; see skerry get nodes."}
  - interval: 1m
    input_series:
      - {series: 'skerry_pending_replicas', values: 0x29 2x40}
    alert_rule_test:
      - {alertname: SkerryReplicasPending, eval_time: 29m}
      - {alertname: SkerryReplicasPending, eval_time: 30m}
      - alertname: SkerryReplicasPending
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Replicas fit nowhere", description: "2 are pending; skerry explain APP says why."}
  - interval: 1m
    input_series:
      - {series: 'skerry_tasks{state="crashing"}', values: 0x29 2x40}
      - {series: 'skerry_tasks{state="running"}', values: 9x70}
    alert_rule_test:
      - {alertname: SkerryTasksFailing, eval_time: 29m}
      - {alertname: SkerryTasksFailing, eval_time: 30m}
      - alertname: SkerryTasksFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, state: crashing}
            exp_annotations: {summary: "Tasks do not run", description: "2 are crashing; see skerry get tasks -A."}
  - interval: 1m
    input_series:
      - {series: 'skerry_reconciler_events_total{type="zombie.found"}', values: 0x2 9x26 10+1x40}
      - {series: 'skerry_reconciler_events_total{type="task.ready"}', values: 0+5x70}
    alert_rule_test:
      - {alertname: SkerryZombiesRecur, eval_time: 29m}
      - {alertname: SkerryZombiesRecur, eval_time: 30m}
      - alertname: SkerryZombiesRecur
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, type: zombie.found}
            exp_annotations: {summary: "Containers keep appearing or vanishing", description: "Something else may manage them; see skerry report zombies and skerry report missing."}
  - interval: 1m
    input_series:
      - {series: 'skerry_reports_dropped_total{reason="malformed"}', values: 0x29 3+3x40}
    alert_rule_test:
      - {alertname: SkerryReportsDropped, eval_time: 29m}
      - {alertname: SkerryReportsDropped, eval_time: 30m}
      - alertname: SkerryReportsDropped
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, reason: malformed}
            exp_annotations: {summary: "Agents' reports keep being dropped", description: "The reason is malformed."}
  - interval: 1m
    input_series:
      - {series: 'skerry_agent_connected{instance="a"}', values: 1x29 0x40}
    alert_rule_test:
      - {alertname: SkerryAgentCutOff, eval_time: 29m}
      - {alertname: SkerryAgentCutOff, eval_time: 30m}
      - alertname: SkerryAgentCutOff
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "An agent has no link to the centre", description: "a keeps its tasks running, and takes no new ones."}
  - interval: 1m
    input_series:
      - {series: 'skerry_agent_runtime_up{instance="a"}', values: 1x29 0x40}
    alert_rule_test:
      - {alertname: SkerryRuntimeDown, eval_time: 29m}
      - {alertname: SkerryRuntimeDown, eval_time: 30m}
      - alertname: SkerryRuntimeDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "A node's runtime does not answer", description: "Look at Docker on a."}
  - interval: 1m
    input_series:
      - {series: 'skerry_gateway_linked{instance="a"}', values: 1x29 0x40}
    alert_rule_test:
      - {alertname: SkerryGatewayCutOff, eval_time: 29m}
      - {alertname: SkerryGatewayCutOff, eval_time: 30m}
      - alertname: SkerryGatewayCutOff
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "A gateway has no link to the centre", description: "a serves its last config."}
  - interval: 1m
    input_series:
      - {series: 'skerry_gateway_healthy_endpoints{route="acme/www",instance="a"}', values: 1x29 0x40}
      - {series: 'skerry_gateway_healthy_endpoints{route="acme/www",instance="b"}', values: 0x70}
    alert_rule_test:
      - {alertname: SkerryRouteUnserved, eval_time: 29m}
      - {alertname: SkerryRouteUnserved, eval_time: 30m}
      - alertname: SkerryRouteUnserved
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, route: acme/www}
            exp_annotations: {summary: "A Route has no healthy endpoint", description: "No gateway can serve acme/www; see skerry route explain."}
