# Burst: the first two replicas run in site-1, the next two in site-2, and any more in the other sites.
# Scaling down empties them in the reverse order.
#
#   skerry dev --sites 3 --nodes 3
#   skerry apply -f examples/traffic/burst.yaml
#   skerry scale burst --replicas 5
#   skerry explain burst --all
#   skerry scale burst --replicas 2
#
# The image is that of examples/hello.yaml. With --runtime sim, dev needs none.
apiVersion: skerry/v1
kind: App
metadata:
  name: burst
spec:
  image: skerry-hello:demo
  command: [hello]
  replicas: 2
  tiers:
    - {sites: [site-1], maxReplicas: 2}
    - {sites: [site-2], maxReplicas: 2}
  env: {GREETING: Hello}
  resources: {cpu: 100m, memory: 32Mi}
  ports:
    - {name: http, containerPort: 8080}
---
apiVersion: skerry/v1
kind: Route
metadata:
  name: burst
spec:
  hosts: [burst.localhost]
  backends:
    - {app: burst, port: http}
