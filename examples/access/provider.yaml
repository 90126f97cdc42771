# The first grant that fits a person gives them their role.
apiVersion: skerry/v1
kind: IdentityProvider
metadata: {name: company}
spec:
  issuer: https://accounts.example.com
  clientID: skerry
  scopes: [email, groups]
  grants:
    - {group: platform, role: operator}
    - {group: acme-developers, role: deployer, tenant: acme}
    - {user: analyst@example.com, role: viewer, tenant: acme}
