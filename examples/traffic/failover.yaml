# site-1 has all the traffic while it can serve. site-2 takes it when that is lost,
# and gives it back once site-1 has been well for failbackAfter.
apiVersion: skerry/v1
kind: App
metadata: {name: standby}
spec:
  image: skerry-hello:demo
  command: [hello]
  perSite: 1
  ports: [{name: http, containerPort: 8080}]
---
apiVersion: skerry/v1
kind: Route
metadata: {name: standby}
spec:
  hosts: [standby.localhost]
  backends: [{app: standby, port: http}]
  failover: {primary: [site-1], standby: [site-2], failbackAfter: 10s}
