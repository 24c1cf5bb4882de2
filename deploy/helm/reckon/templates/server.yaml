{{- define "reckon.serverRules" -}}
- { apiGroups: [reckon.dev], resources: [agenticsessions], verbs: [create, list, watch, patch, delete] }
- { apiGroups: [""], resources: [pods/log, configmaps], verbs: [get] }
{{- end }}

{{- if .Values.server.enabled }}
{{- $name := print .Release.Name "-server" }}
{{- $args := concat (list "serve" "--executor=kubernetes" (print "--listen=0.0.0.0:" .Values.server.port)) .Values.server.args }}
{{- $state := dict "persistentVolumeClaim" (dict "claimName" $name) }}
{{- $own := dict "top" . "part" "server" "rules" (include "reckon.serverRules" .) "args" $args "state" $state }}
{{ include "reckon.access" $own }}
---
{{ include "reckon.deployment" $own }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector: {{- include "reckon.labels" $own | nindent 4 }}
  ports: [{ name: http, port: {{ .Values.server.port }}, targetPort: http }]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.server.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: { storage: {{ .Values.server.storage }} }
{{- end }}
