# The deployers of the tenant acme, and one person, may edit the namespace shop in every production cluster.
apiVersion: skerry/v1
kind: ClusterGrant
metadata: {name: shop}
spec:
  subjects:
    - {tenant: acme, role: deployer}
    - {user: ana@example.com}
  clusters: {matchLabels: {tier: production}}
  namespaces: [shop]
  clusterRole: edit
