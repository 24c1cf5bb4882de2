{{- define "reckon.operatorRules" -}}
- { apiGroups: [reckon.dev], resources: [agenticsessions], verbs: [get, list, watch, delete] }
- { apiGroups: [reckon.dev], resources: [agenticsessions/status], verbs: [patch] }
- { apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, patch] }
- { apiGroups: [""], resources: [pods], verbs: [get, list, watch] }
- { apiGroups: [""], resources: [events], verbs: [list] }
- { apiGroups: [""], resources: [serviceaccounts], verbs: [create] }
- { apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create] }
# It patches none, but can grant a Pod only what it has itself.
- { apiGroups: [""], resources: [configmaps], verbs: [create, patch] }
{{- end }}

{{- $args := list "operator" (print "--namespace=" (include "reckon.namespaces" .)) }}
{{- $own := dict "top" . "part" "operator" "rules" (include "reckon.operatorRules" .) "args" $args "state" (dict "emptyDir" dict) }}
{{ include "reckon.access" $own }}
---
{{ include "reckon.deployment" $own }}
