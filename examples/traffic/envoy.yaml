# An Envoy on every node, which serves the Routes on the node's ports 8080 and 8443.
#
#   skerry gateway bootstrap --join "$(skerry token create --role gateway)" --site any --name any |
#     skerry create secret envoy --from-file envoy.yaml=-
#   skerry apply -f examples/traffic/envoy.yaml
#   skerry get gateways
#
# The token is for any site, as each task names its own site and node below. It reads the keys of all
# tenants' certificates, so keep this app in a tenant that only operators deploy to.
apiVersion: skerry/v1
kind: App
metadata:
  name: envoy
spec:
  image: envoyproxy/envoy:v1.35-latest
  everyNode: true
  hostNetwork: true
  command: [envoy]
  args:
    - --config-path
    - /etc/skerry/envoy.yaml
    - --service-node
    - $(SKERRY_NODE)
    - --service-zone
    - $(SKERRY_SITE)
    - --disable-hot-restart
  resources: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
  securityContext: {runAsUser: 101, runAsGroup: 101}
  ports:
    - {name: http, hostPort: 8080}
    - {name: https, hostPort: 8443}
  readinessProbe:
    tcpSocket: {port: http}
    periodSeconds: 2
  volumes: [{name: bootstrap, secret: {secretName: envoy}}]
  volumeMounts: [{name: bootstrap, mountPath: /etc/skerry}]
