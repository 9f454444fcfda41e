# The permissions that the Kubernetes executor needs. Bind the role to each user who runs plans:
#
#   kubectl -n NAMESPACE apply -f deploy/role.yaml
#   kubectl -n NAMESPACE create rolebinding NAME --role shipctl --user USER
#
# Anyone who can create Jobs in a namespace can read its Secrets, so use a dedicated namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shipctl
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # The connection is a WebSocket, which counts as `get`. Kubernetes 1.35 and later also require `create`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Events explain why a Job's pod could not be created.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
