apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  namespace: {{ .Release.Namespace | quote }}
data:
  config.json: | {{- include "reckon.config" . | nindent 4 }}
