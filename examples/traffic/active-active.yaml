# Every site serves. DNS gives a client the nearest, and each gateway prefers the tasks of its own site.
apiVersion: skerry/v1
kind: App
metadata: {name: everywhere}
spec:
  image: skerry-hello:demo
  command: [hello]
  perSite: 1
  ports: [{name: http, containerPort: 8080}]
---
apiVersion: skerry/v1
kind: Route
metadata: {name: everywhere}
spec:
  hosts: [everywhere.localhost]
  backends: [{app: everywhere, port: http}]
---
# Where the clients are. For any others, DNS goes by the latency between sites.
apiVersion: skerry/v1
kind: TrafficMap
metadata: {name: clients}
spec:
  clients:
    - {cidrs: [198.51.100.0/24], sites: [site-1]}
    - {cidrs: [203.0.113.0/24], sites: [site-2]}
