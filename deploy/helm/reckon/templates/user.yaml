{{/* Bound to nobody: whoever has it can spend the namespace's keys. */}}
{{- range include "reckon.namespaces" . | splitList "," | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name }}-user
  namespace: {{ . | quote }}
rules:
  - { apiGroups: [reckon.dev], resources: [agenticsessions], verbs: [create, get, list, watch, patch, delete] }
  - { apiGroups: [batch], resources: [jobs], verbs: [get] }
  - { apiGroups: [""], resources: [pods], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [pods/log, configmaps], verbs: [get] }
{{- end }}
