# The tasks of api prefer the Region of db, and spread over its hosts.
apiVersion: skerry/v1
kind: App
metadata: {name: db, labels: {app: db}}
spec:
  image: busybox:1.37
  command: [sleep, "86400"]
  replicas: 1
  nodeSelector: {Region: GuangZhou}
---
apiVersion: skerry/v1
kind: App
metadata: {name: api, labels: {app: api}}
spec:
  image: busybox:1.37
  command: [sleep, "86400"]
  replicas: 4
  affinity:
    podAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 70
          podAffinityTerm:
            labelSelector: {matchLabels: {app: db}}
            topologyKey: Region
