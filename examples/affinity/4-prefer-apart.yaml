# The tasks of edge avoid sharing a host and, far less strongly, a Region: four make two in each.
apiVersion: skerry/v1
kind: App
metadata: {name: edge, labels: {app: edge}}
spec:
  image: busybox:1.37
  command: [sleep, "86400"]
  replicas: 4
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector: {matchLabels: {app: edge}}
            topologyKey: kubernetes.io/hostname
        - weight: 1
          podAffinityTerm:
            labelSelector: {matchLabels: {app: edge}}
            topologyKey: Region
