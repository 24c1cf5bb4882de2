//! A namespace of the cluster that `scripts/test-cluster` runs, with the chart installed in it.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::e2e::provided;
use crate::support::tasks::{ORIGIN, text};
use crate::support::{CommandExt, Finished, Project};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/reckon");
pub const OWNED: &str = "jobs,pods,configmaps,serviceaccounts,roles,rolebindings";
const PATIENCE: Duration = Duration::from_secs(480);

pub struct Namespace {
    pub project: Project,
    pub name: &'static str,
}

impl Namespace {
    pub fn new(name: &'static str, pod_security: &str) -> Self {
        let namespace = Self { project: Project::cloned(&[("sum", "wrong\n")]), name };
        let labels = json!({ "pod-security.kubernetes.io/enforce": pod_security });
        namespace.apply(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": labels } })).exits(0);
        namespace
    }

    /// Its agent runs each prompt as a shell script. `hold` waits for `release`.
    pub fn installed(name: &'static str, values: Value) -> Self {
        let namespace = Self::new(name, "restricted");
        let outside = namespace.project.path("../outside");
        let agent = format!(
            "hold() {{ echo held; until [ -e {}/go$1 ]; do sleep $((${{2:-0}})).1; done; }}; eval \"$(cat)\"",
            outside.display()
        );
        let agent = json!({ "kind": "process", "command": "bash", "args": ["-c", agent] });
        namespace.kubectl("create secret generic reckon-keys");
        namespace.install(&[
            json!({ "image": env!("CARGO_BIN_EXE_reckon"), "config": { "agent": agent } }),
            values,
        ]);
        namespace
    }

    pub fn release(&self, name: &str) {
        self.project.write(&format!("../outside/go{name}"), "");
    }

    pub fn program(&self, name: &str) -> Command {
        let mut command = self.project.command(provided("E2E_KUBERNETES").join(name));
        command.env("KUBECONFIG", provided("KUBECONFIG")).args(["--namespace", self.name]);
        command
    }

    pub fn install(&self, values: &[Value]) {
        let mut helm = self.program("helm");
        helm.args(["install", "reckon", "--skip-crds", CHART]);
        for (place, values) in values.iter().enumerate() {
            self.project.write_json(&format!("../values{place}.json"), values.clone());
            helm.arg(format!("--values=../values{place}.json"));
        }
        helm.finish().exits(0);
    }

    pub fn attempt(&self, args: &str) -> Finished {
        self.program("kubectl").args(args.split(' ')).finish()
    }

    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        self.attempt(args).exits(0).stdout.clone()
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        self.attempt(&format!("get {what} --output=json")).exits(0).json()
    }

    pub fn list(&self, what: &str) -> Vec<Value> {
        self.get(what)["items"].as_array().unwrap().clone()
    }

    pub fn apply(&self, object: Value) -> Finished {
        self.project.write_json("../object.json", object);
        self.attempt("apply --filename=../object.json")
    }

    /// On the project's origin, unless `spec` names a repository.
    pub fn session(&self, name: &str, prompt: &str, mut spec: Value) -> Value {
        spec["prompt"] = prompt.into();
        spec.as_object_mut().unwrap().entry("repo").or_insert(json!(self.project.path(ORIGIN)));
        json!({ "apiVersion": "reckon.dev/v1alpha1", "kind": "AgenticSession", "metadata": { "name": name }, "spec": spec })
    }

    #[track_caller]
    pub fn start(&self, name: &str, prompt: &str, spec: Value) {
        assert_eq!(self.apply(self.session(name, prompt, spec)).exits(0).stderr, "");
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let began = Instant::now();
        while !holds() {
            if began.elapsed() > PATIENCE {
                let (state, log) = (
                    self.kubectl("get ags,jobs,pods"),
                    self.attempt("logs deployment/reckon-operator --tail=30").stdout,
                );
                panic!("gave up waiting until {what}:\n{state}\n{log}");
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    /// The session's status, once it `holds` or is final.
    #[track_caller]
    pub fn status_when(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        self.wait_until(&format!("{name} gets on"), || {
            status = self.get(&format!("ags/{name}"))["status"].take();
            holds(&status) || status["completionTime"].is_string()
        });
        status
    }

    #[track_caller]
    pub fn ends(&self, name: &str, phase: &str) -> Value {
        let status = self.status_when(name, |_| false);
        assert_eq!(status["phase"], phase, "{name}: {status:#}");
        status
    }

    /// The session's status, once its agent holds.
    #[track_caller]
    pub fn held(&self, name: &str) -> Value {
        let status = self.status_when(name, |status| status["progress"] == 40);
        assert_eq!(status["phase"], "Running", "{name}: {status:#}");
        self.wait_until("the agent holds", || {
            self.kubectl(&format!("logs {}", text(&status["pod"]))).contains("held")
        });
        status
    }

    #[track_caller]
    pub fn patch_of(&self, status: &Value) -> String {
        text(&self.get(&format!("configmap/{}", text(&status["patch"]["configMap"])))["data"]["patch"]).to_owned()
    }

    /// Where the stand-in kubelet keeps a Pod's volumes, its `kubeconfig` and its `pid`.
    pub fn folder_of(&self, pod: &str) -> PathBuf {
        provided("E2E_CLUSTER").join("pods").join(self.name).join(pod)
    }

    pub fn pid_of(&self, pod: &str) -> String {
        std::fs::read_to_string(self.folder_of(pod).join("pid")).unwrap()
    }

    /// The running Pod of the operator or the server.
    pub fn pod_of(&self, part: &str) -> String {
        let running = || {
            self.kubectl(&format!("get pods --selector=app.kubernetes.io/component={part} --field-selector=status.phase=Running --output=name"))
        };
        self.wait_until("the Pod runs", || !running().is_empty());
        running().trim().trim_start_matches("pod/").to_owned()
    }

    /// With SIGKILL. Its Deployment then makes another.
    pub fn kill(&self, part: &str) {
        let pod = self.pod_of(part);
        self.project.sh(&format!("kill -KILL {}", self.pid_of(&pod)));
        self.kubectl(&format!("delete pod {pod}"));
    }
}
