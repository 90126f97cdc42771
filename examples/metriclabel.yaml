# Each node gets its share of memory in use as the label monitor-mem, and the time as monitor-ts.
apiVersion: skerry/v1
kind: MetricLabel
metadata: {name: monitor-mem}
spec:
  url: http://127.0.0.1:9090
  query: 100 * (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)
  interval: 1m
---
apiVersion: skerry/v1
kind: App
metadata: {name: roomy}
spec:
  image: busybox:1.37
  command: [sleep, "86400"]
  replicas: 4
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          preference:
            matchExpressions: [{key: monitor-mem, operator: Lt, values: ["80"]}]
