# Every task of web runs on a host that has a task of cache.
apiVersion: skerry/v1
kind: App
metadata: {name: cache, labels: {app: cache}}
spec:
  image: busybox:1.37
  command: [sleep, "86400"]
  replicas: 2
---
apiVersion: skerry/v1
kind: App
metadata: {name: web, labels: {app: web}}
spec:
  image: busybox:1.37
  command: [sleep, "86400"]
  replicas: 4
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector: {matchLabels: {app: cache}}
          topologyKey: kubernetes.io/hostname
