# Alerts for one fleet. Every server reports the whole fleet, so those rules take the greatest of their figures.
groups:
  - name: skerry-centre
    rules:
      - alert: SkerryServerDown
        expr: up{job="skerry"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A server cannot be scraped
          description: "{{ $labels.instance }} does not answer. Tasks keep running; see skerry status."
      - alert: SkerryProjectionDown
        expr: max(skerry_projection_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nothing writes to Postgres
          description: "Reports stand still, and catch up later. The server's log says why."
      - alert: SkerryProjectionBehind
        expr: max(skerry_log_records offset 5m) > max(skerry_projection_records) and max(skerry_projection_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Postgres is over five minutes behind the log
          description: "Look at the load of Postgres, or wait for a rebuild to end."
      - alert: SkerryPlacementSlow
        expr: sum(rate(skerry_placement_pass_seconds_sum[10m])) / sum(rate(skerry_placement_pass_seconds_count[10m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Placement takes over a second for a batch
          description: "A policy may be slow."
  - name: skerry-fleet
    rules:
      - alert: SkerryFleetHeld
        expr: max(skerry_migration_held) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Over half of the fleet is silent
          description: "Nothing is moved meanwhile. Look at the centre's own link first."
      - alert: SkerryNodesLost
        expr: max(skerry_nodes{state="lost"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nodes are lost
          description: "{{ $value }} are out of touch; see skerry get nodes."
      - alert: SkerryReplicasPending
        expr: max(skerry_pending_replicas) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replicas fit nowhere
          description: "{{ $value }} are pending; skerry explain APP says why."
      - alert: SkerryTasksFailing
        expr: max by (state) (skerry_tasks{state=~"crashing|blocked|missing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Tasks do not run
          description: "{{ $value }} are {{ $labels.state }}; see skerry get tasks -A."
      - alert: SkerryZombiesRecur
        expr: sum by (type) (increase(skerry_reconciler_events_total{type=~"zombie.found|task.missing"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Containers keep appearing or vanishing
          description: "Something else may manage them; see skerry report zombies and skerry report missing."
      - alert: SkerryReportsDropped
        expr: sum by (reason) (rate(skerry_reports_dropped_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Agents' reports keep being dropped
          description: "The reason is {{ $labels.reason }}."
  - name: skerry-edge
    rules:
      - alert: SkerryAgentCutOff
        expr: skerry_agent_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An agent has no link to the centre
          description: "{{ $labels.instance }} keeps its tasks running, and takes no new ones."
      - alert: SkerryRuntimeDown
        expr: skerry_agent_runtime_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A node's runtime does not answer
          description: "Look at Docker on {{ $labels.instance }}."
      - alert: SkerryGatewayCutOff
        expr: skerry_gateway_linked == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A gateway has no link to the centre
          description: "{{ $labels.instance }} serves its last config."
      - alert: SkerryRouteUnserved
        expr: max by (route) (skerry_gateway_healthy_endpoints) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A Route has no healthy endpoint
          description: "No gateway can serve {{ $labels.route }}; see skerry route explain."
