# Each cluster's agent asks that cluster's own Prometheus, and gives its Nodes their share of memory in use as the label monitor-mem.
apiVersion: skerry/v1
kind: MetricLabel
metadata: {name: cluster-mem}
spec:
  clusters: {}
  queryFrom: cluster
  url: http://prometheus.monitoring.svc:9090
  query: 100 * (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)
  label: monitor-mem
  step: 5
