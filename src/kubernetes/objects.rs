//! The objects that a session owns, made from the operator's config. Talks to no cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use k8s_openapi::DeepMerge;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{ConfigMap, PodSpec, PodTemplateSpec, ServiceAccount};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::resource::AgenticSession;
use crate::config::{Provider, Settings, leaves};
use crate::environment::Secrets;
use crate::run::{StartError, StartErrorKind};
use crate::text;

pub(super) const CONTAINER: &str = "reckon";
/// The labels of every object that a session owns, as a selector.
pub(super) const OURS: &str = "app.kubernetes.io/component=session,app.kubernetes.io/name=reckon";
/// Names a Pod's session. A label is too short for that.
pub(super) const SESSION_ANNOTATION: &str = "reckon.dev/session";
/// By this the Pod knows which of its variables come from Secrets.
pub(super) const SECRET_PREFIX: &str = "RECKON_SECRET_";
pub(super) const POD_VARIABLE: &str = "RECKON_POD";
/// The folders at which Secrets are mounted, as PATH lists folders.
pub(super) const HIDDEN_VARIABLE: &str = "RECKON_POD_SECRETS";
const CONFIG_FOLDER: &str = "/var/run/secrets/reckon";
const DEFAULT_KEEP_SECONDS: u64 = 24 * 3600;
const USER: u32 = 65532;

/// Why the operator's config, alone or with a session, gives no Pod.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BlueprintError {
    #[error(
        "the operator needs kubernetes.image in its config: an image with reckon, git and bash"
    )]
    NoImage,
    #[error("kubernetes.podTemplate.{0}")]
    MalformedTemplate(serde_path_to_error::Error<serde_json::Error>),
    #[error("kubernetes.podTemplate{path} is no field of a Pod")]
    UnknownField { path: String },
    #[error(
        "kubernetes.podTemplate has a container `{name}`, which would keep the Job from ending; \
         name it `{}`, or make it a sidecar among initContainers",
        CONTAINER
    )]
    OtherContainer { name: String },
    #[error(
        "{key} looks secret, and every Pod gets the config in a ConfigMap; \
         put it into one of kubernetes.secrets, and write ${{NAME}} here"
    )]
    WrittenSecret { key: String },
    #[error("the operator's config has no environment `{name}`; {advice}")]
    UnknownEnvironment { name: String, advice: String },
    #[error(
        "only the operator's config can choose the provider `script`, which reads a file in the Pod"
    )]
    ScriptProvider,
}

impl From<BlueprintError> for StartError {
    fn from(error: BlueprintError) -> Self {
        Self::new(StartErrorKind::Config, error.to_string())
    }
}

/// The operator's config, checked.
pub(crate) struct Blueprint {
    image: String,
    secrets: Vec<String>,
    template: PodTemplateSpec,
    /// How long a session is kept after its end.
    pub(super) keep: Duration,
    /// What each Pod gets.
    pub(super) config: Settings,
}

pub(super) struct Objects {
    pub(super) config: ConfigMap,
    pub(super) account: ServiceAccount,
    pub(super) role: Role,
    pub(super) binding: RoleBinding,
    pub(super) job: Job,
}

impl Blueprint {
    pub(crate) fn new(mut config: Settings) -> Result<Self, BlueprintError> {
        let own = std::mem::take(&mut config.kubernetes);
        config.server = Default::default();
        refuse_written_secrets(&config)?;
        Ok(Self {
            image: own
                .image
                .filter(|image| !image.trim().is_empty())
                .ok_or(BlueprintError::NoImage)?,
            secrets: own.secrets.unwrap_or_default(),
            template: template_from(own.pod_template.unwrap_or_default().into())?,
            keep: Duration::from_secs(own.keep_seconds.unwrap_or(DEFAULT_KEEP_SECONDS)),
            config,
        })
    }

    /// An error says why the session cannot be run.
    pub(super) fn objects(&self, session: &AgenticSession) -> Result<Objects, BlueprintError> {
        let name = session.child_name();
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            labels: Some(labels(session)),
            owner_references: Some(Vec::from_iter(session.controller_owner_ref(&()))),
            ..ObjectMeta::default()
        };
        let rule = |group: &str, resource: &str, own: &str, verbs: &[&str]| PolicyRule {
            api_groups: Some(vec![group.to_owned()]),
            resources: Some(vec![resource.to_owned()]),
            resource_names: Some(vec![own.to_owned()]),
            verbs: verbs.iter().map(|verb| (*verb).to_owned()).collect(),
            ..PolicyRule::default()
        };
        let rules = vec![
            rule("reckon.dev", "agenticsessions", &session.name_any(), &["get", "list", "watch"]),
            rule("reckon.dev", "agenticsessions/status", &session.name_any(), &["patch"]),
            rule("", "configmaps", &name, &["patch"]),
        ];
        let account = Subject {
            kind: "ServiceAccount".to_owned(),
            name: name.clone(),
            namespace: session.namespace(),
            ..Subject::default()
        };
        let timeout = session.spec.timeout_under(&self.config);
        let job = JobSpec {
            active_deadline_seconds: Some(timeout.as_secs().cast_signed()),
            // A second Pod would spend the budget again.
            backoff_limit: Some(0),
            template: self.pod(session)?,
            ..JobSpec::default()
        };
        Ok(Objects {
            config: ConfigMap {
                metadata: metadata.clone(),
                data: Some([("config.json".to_owned(), self.config.to_tree().to_string())].into()),
                ..ConfigMap::default()
            },
            account: ServiceAccount { metadata: metadata.clone(), ..ServiceAccount::default() },
            role: Role { metadata: metadata.clone(), rules: Some(rules) },
            binding: RoleBinding {
                metadata: metadata.clone(),
                role_ref: RoleRef { kind: "Role".to_owned(), name, ..RoleRef::default() },
                subjects: Some(vec![account]),
            },
            job: Job { metadata, spec: Some(job), status: None },
        })
    }

    fn image_for(&self, session: &AgenticSession) -> Result<&str, BlueprintError> {
        let Some(name) = &session.spec.environment else { return Ok(&self.image) };
        let environment = self.config.environments.get(name).ok_or_else(|| {
            let known: Vec<_> = self.config.environments.keys().map(String::as_str).collect();
            let advice = if known.is_empty() {
                "it has none".to_owned()
            } else {
                text::suggest(name, &known)
            };
            BlueprintError::UnknownEnvironment { name: name.clone(), advice }
        })?;
        Ok(environment.image.as_ref().unwrap_or(&self.image))
    }

    fn pod(&self, session: &AgenticSession) -> Result<PodTemplateSpec, BlueprintError> {
        let provider = session.spec.agent.as_ref().and_then(|agent| agent.ai_provider);
        if provider == Some(Provider::Script) && self.config.agent.rlm.ai_provider != provider {
            return Err(BlueprintError::ScriptProvider);
        }
        let name = session.name_any();
        let child_name = session.child_name();
        // The Pod fetches the task itself: in arguments, Kubernetes would expand `$(NAME)`.
        let mut command = vec!["reckon", "job", "run", "--session", &name];
        let config = format!("--config={CONFIG_FOLDER}/config.json");
        command.push(&config);
        if session.spec.task.is_some() {
            command.push("--json");
        }
        let secrets = self
            .secrets
            .iter()
            .map(|name| json!({ "prefix": SECRET_PREFIX, "secretRef": { "name": name } }));
        let container = json!({
            "name": CONTAINER,
            "image": self.image_for(session)?,
            "command": command,
            "workingDir": "/",
            "env": [
                { "name": "HOME", "value": "/home/reckon" },
                {
                    "name": POD_VARIABLE,
                    "valueFrom": { "fieldRef": { "fieldPath": "metadata.name" } },
                },
            ],
            "envFrom": secrets.collect::<Vec<_>>(),
            "resources": {
                "requests": { "cpu": "50m", "memory": "64Mi" },
                "limits": { "memory": "4Gi" },
            },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": { "drop": ["ALL"] },
                "readOnlyRootFilesystem": true,
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
                { "name": "home", "mountPath": "/home/reckon" },
                { "name": "temp", "mountPath": "/tmp" },
                { "name": "config", "mountPath": CONFIG_FOLDER, "readOnly": true },
            ],
        });
        let mut pod = template_from(json!({
            "metadata": { "labels": labels(session), "annotations": { SESSION_ANNOTATION: name } },
            "spec": {
                "containers": [container],
                "restartPolicy": "Never",
                "serviceAccountName": child_name,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": 35,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": USER,
                    "runAsGroup": USER,
                    "fsGroup": USER,
                    "seccompProfile": { "type": "RuntimeDefault" },
                },
                "volumes": [
                    { "name": "home", "emptyDir": { "medium": "" } },
                    { "name": "temp", "emptyDir": { "medium": "" } },
                    {
                        "name": "config",
                        "configMap": {
                            "name": child_name,
                            "items": [{ "key": "config.json", "path": "config.json" }],
                        },
                    },
                ],
            },
        }))?;
        pod.merge_from(self.template.clone());
        let hidden =
            pod.spec.iter().flat_map(secret_mounts).chain([CONFIG_FOLDER.to_owned()]).join(":");
        // These depend on the template, so they are laid over it.
        let overrides = json!({
            "name": CONTAINER,
            "env": [{ "name": HIDDEN_VARIABLE, "value": hidden }],
            // Kubernetes' own merge would put the template's in place of ours.
            "envFrom": self.env_from(&container),
        });
        pod.merge_from(template_from(json!({ "spec": { "containers": [overrides] } }))?);
        Ok(pod)
    }

    /// The template's `envFrom`, and then that of our own container.
    fn env_from(&self, ours: &Value) -> Vec<Value> {
        let containers = self.template.spec.iter().flat_map(|spec| &spec.containers);
        let theirs = containers
            .filter(|one| one.name == CONTAINER)
            .flat_map(|one| one.env_from.iter().flatten());
        theirs
            .map(|source| json!(source))
            .chain(ours["envFrom"].as_array().cloned().unwrap_or_default())
            .collect()
    }
}

fn labels(session: &AgenticSession) -> BTreeMap<String, String> {
    let creator = label_value(session.spec.creator.as_deref().unwrap_or("unknown"));
    let own = [
        ("reckon.dev/mode", session.spec.mode.as_str()),
        ("reckon.dev/creator", &creator),
        (SESSION_ANNOTATION, &label_value(&session.name_any())),
    ];
    let all = OURS.split(',').filter_map(|label| label.split_once('=')).chain(own);
    all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// `name` if a label can hold it. Otherwise what is left of it, with a digest to keep it apart.
fn label_value(name: &str) -> String {
    let legal = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-");
    let legal = legal.trim_matches(['-', '_', '.']);
    if legal == name && name.len() <= 63 {
        return name.to_owned();
    }
    let value = format!("{}-{}", text::head(legal, 54), &text::digest(name)[..8]);
    value.trim_start_matches('-').to_owned()
}

/// The folders at which our container has volumes with secrets.
fn secret_mounts(pod: &PodSpec) -> Vec<String> {
    let holds_secrets = |name: &str| {
        pod.volumes.iter().flatten().any(|volume| {
            volume.name == name
                && (volume.secret.is_some()
                    || volume.projected.is_some()
                    || volume.csi.as_ref().is_some_and(|csi| csi.driver.contains("secret")))
        })
    };
    let ours = pod.containers.iter().filter(|container| container.name == CONTAINER);
    let mounts = ours.flat_map(|container| container.volume_mounts.iter().flatten());
    mounts
        .filter(|mount| holds_secrets(&mount.name))
        .map(|mount| mount.mount_path.clone())
        .collect()
}

/// Reads a Pod template strictly. A misspelt key must not be passed over, since it may be there to
/// restrict something.
fn template_from(given: Value) -> Result<PodTemplateSpec, BlueprintError> {
    /// The path of the first value that is in `given` and not in `read`.
    fn first_lost(given: &Value, read: &Value) -> Option<String> {
        match given {
            Value::Object(fields) => fields.iter().find_map(|(key, field)| {
                first_lost(field, &read[key]).map(|rest| format!(".{key}{rest}"))
            }),
            Value::Array(items) => items.iter().enumerate().find_map(|(place, item)| {
                first_lost(item, &read[place]).map(|rest| format!("[{place}]{rest}"))
            }),
            _ => (read.is_null() && !given.is_null()).then(String::new),
        }
    }
    let template: PodTemplateSpec =
        serde_path_to_error::deserialize(&given).map_err(BlueprintError::MalformedTemplate)?;
    if let Some(path) = first_lost(&given, &json!(template)) {
        return Err(BlueprintError::UnknownField { path });
    }
    let mut containers = template.spec.iter().flat_map(|spec| &spec.containers);
    match containers.find(|container| container.name != CONTAINER) {
        Some(other) => Err(BlueprintError::OtherContainer { name: other.name.clone() }),
        None => Ok(template),
    }
}

/// The config goes into a ConfigMap, which is no place for a secret.
fn refuse_written_secrets(config: &Settings) -> Result<(), BlueprintError> {
    let tree = config.to_tree();
    for (path, value) in leaves(&tree) {
        let (Some(&name), Some(value)) = (path.last(), value.as_str()) else { continue };
        // Whatever their names, these are secrets.
        let name = if matches!(path[..], [.., "agent", "headers", _]) { "TOKEN" } else { name };
        let names_a_variable =
            matches!(name, "apiKeyEnv" | "apiKeyCommand") || value.contains("${");
        if !names_a_variable && Secrets::new([], [(name, value)]).found_in(value) {
            return Err(BlueprintError::WrittenSecret { key: path.join(".") });
        }
    }
    Ok(())
}
