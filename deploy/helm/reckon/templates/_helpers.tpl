{{- define "reckon.image" -}}
{{ required "set `image` to an image built from deploy/Dockerfile" .Values.image }}
{{- end }}

{{- define "reckon.namespaces" -}}
{{ .Values.namespaces | default (list .Release.Namespace) | join "," }}
{{- end }}

{{- define "reckon.config" -}}
{{- $pod := dict "imagePullSecrets" (deepCopy .Values.imagePullSecrets) "containers" (list (dict "name" "reckon")) -}}
{{- $defaults := dict "kubernetes" (dict "image" (include "reckon.image" .) "podTemplate" (dict "spec" $pod)) -}}
{{- $config := mergeOverwrite $defaults (deepCopy .Values.config) -}}
{{- range $config.kubernetes.podTemplate.spec.containers }}
{{- $_ := set . "imagePullPolicy" (.imagePullPolicy | default $.Values.imagePullPolicy) }}
{{- end -}}
{{ toPrettyJson $config }}
{{- end }}

{{/* The rest take a dict of `top`, the chart's context, and `part`: operator or server. */}}

{{- define "reckon.name" -}}
{{ .top.Release.Name }}-{{ .part }}
{{- end }}

{{- define "reckon.labels" -}}
app.kubernetes.io/name: reckon
app.kubernetes.io/instance: {{ .top.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{/* A ServiceAccount that has `rules` in each of the namespaces, and nothing anywhere else. */}}
{{- define "reckon.access" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "reckon.name" . }}
  namespace: {{ .top.Release.Namespace | quote }}
{{- range include "reckon.namespaces" .top | splitList "," | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "reckon.name" $ }}
  namespace: {{ . | quote }}
rules: {{- $.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "reckon.name" $ }}
  namespace: {{ . | quote }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "reckon.name" $ }} }
subjects:
  - kind: ServiceAccount
    name: {{ include "reckon.name" $ }}
    namespace: {{ $.top.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{/* One Pod that runs reckon with `args`, and has the volume `state` as its home. */}}
{{- define "reckon.deployment" -}}
{{- $values := get .top.Values .part -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "reckon.name" . }}
  namespace: {{ .top.Release.Namespace | quote }}
  labels: {{- include "reckon.labels" . | nindent 4 }}
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "reckon.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "reckon.labels" . | nindent 8 }}
      annotations:
        reckon.dev/config: {{ include "reckon.config" .top | sha256sum | quote }}
    spec:
      {{- with $values.pod }}{{ toYaml . | nindent 6 }}{{ end }}
      serviceAccountName: {{ include "reckon.name" . }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .top.Values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: reckon
          image: {{ include "reckon.image" .top | quote }}
          imagePullPolicy: {{ .top.Values.imagePullPolicy }}
          command: [reckon, --config=/etc/reckon/config.json]
          args: {{ toJson .args }}
          env: {{ prepend $values.env (dict "name" "HOME" "value" "/home/reckon") | toJson }}
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: config, mountPath: /etc/reckon, readOnly: true }
            - { name: state, mountPath: /home/reckon }
            - { name: temp, mountPath: /tmp }
          {{- with $values.port }}
          ports: [{ name: http, containerPort: {{ . }} }]
          # Not /healthz: a server with a full disk must stay in reach, to cancel and delete tasks.
          readinessProbe:
            httpGet: { path: /, port: http }
          {{- end }}
      volumes:
        - { name: config, configMap: { name: {{ .top.Release.Name }}-config } }
        - { name: temp, emptyDir: {} }
        - {{ merge (dict "name" "state") .state | toJson }}
{{- end }}
