//! The chart on a real kubelet, with an image put together from this machine's programs.
#![cfg(feature = "kubernetes")]

use serde_json::json;

use super::gitea::Gitea;
use super::kubernetes::cluster::Namespace;
use super::provided;
use crate::support::model_server::{KEY, ModelServer, Reply, Request, Wire};
use crate::support::tasks::text;
use crate::support::{CommandExt, assert_has, assert_lacks, fixture};

const IMAGE: &str = "localhost/reckon:test";
const LOOK: &str = "id -u; grep -E 'CapEff|Seccomp:' /proc/self/status; env; touch /usr/x ~/x /tmp/x; \
    cat /var/run/secrets/kubernetes.io/serviceaccount/token /opt/licence/file /proc/1/environ; echo right > sum";

fn reply(request: &Request) -> Reply {
    let command = match request.last_user_text() {
        _ if !request.results().is_empty() => return Reply::text("Done."),
        "look" => LOOK,
        other => other,
    };
    Reply::call("Bash", json!({ "command": command }))
}

#[test]
#[ignore = "needs root and a real kubelet: scripts/e2e kubelet"]
fn a_real_pod_goes_from_apply_to_a_pull_request_in_the_sandbox() {
    let (gitea, model) = (Gitea::start(), ModelServer::with(Wire::Messages, reply));
    // There is no Pod network here, so Pods share the node's.
    let space = Namespace::new("real", "privileged");
    let mut import = space.project.command("bash");
    import.arg(fixture("import_image.sh")).arg(provided("E2E_CONTAINERD").join("bin/ctr"));
    import.args([IMAGE, env!("CARGO_BIN_EXE_reckon")]).finish().exits(0);
    space.kubectl(&format!(
        "create secret generic reckon-keys --from-literal=ANTHROPIC_API_KEY={KEY} --from-literal=GITEA_TOKEN={} --from-literal=PLAIN=opensesame",
        gitea.token
    ));
    space.kubectl("create secret generic licence --from-literal=file=mounted-secret");
    let env = json!([{ "name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1" }, { "name": "KUBERNETES_SERVICE_PORT", "value": "6443" }]);
    let template = json!({ "spec": {
        "hostNetwork": true,
        "volumes": [{ "name": "licence", "secret": { "secretName": "licence" } }, { "name": "temp", "emptyDir": { "medium": "Memory" } }],
        "containers": [{
            "name": "reckon",
            "imagePullPolicy": "Never",
            "env": env,
            "resources": { "limits": { "memory": "256Mi" } },
            "volumeMounts": [{ "name": "licence", "mountPath": "/opt/licence" }],
        }],
    } });
    space.install(&[json!({
        "image": IMAGE,
        "operator": { "env": env, "pod": { "hostNetwork": true } },
        "config": {
            "agent": { "baseUrl": model.base_url() },
            "forge": { "kind": "gitea", "url": gitea.url },
            "environments": { "absent": { "image": "localhost/absent:1" } },
            "kubernetes": { "podTemplate": template },
        },
    })]);

    let repo = gitea.repository();
    space.start(
        "fix",
        "look",
        json!({ "repo": repo, "checks": [{ "command": "grep right sum" }] }),
    );
    let status = space.ends("fix", "Completed");
    assert_eq!(
        json!([status["verified"], status["commit"]]),
        json!([true, gitea.get("/pulls/1")["head"]["sha"]])
    );
    assert_has(space.kubectl(&format!("logs {}", text(&status["pod"]))), "completed, verified");
    let asked = model.requests().pop().unwrap();
    let seen = asked.results()[0];
    for part in [
        "65532\n",
        "CapEff:\t0000000000000000",
        "Seccomp:\t2",
        "'/usr/x': Read-only",
        "'/home/reckon/x': Permission denied",
        "token: Permission denied",
        "licence/file: Permission denied",
        "environ: Permission denied",
    ] {
        assert_has(seen, part);
    }
    for secret in ["opensesame", "mounted-secret", "eyJ", "GITEA_TOKEN="] {
        assert_lacks(seen, secret);
    }

    let wait = "echo right > sum; sleep 100";
    space.start("absent", wait, json!({ "repo": repo, "environment": "absent" }));
    space.start("late", wait, json!({ "repo": repo, "timeoutSeconds": 30 }));
    space.start("evicted", wait, json!({ "repo": repo }));
    // A file in memory belongs to no process, so the kernel ends the largest, which is reckon.
    space.start("hungry", "head -c 1G /dev/zero > $TMPDIR/large", json!({ "repo": repo }));
    let pod = space.status_when("evicted", |now| now["progress"] == 40)["pod"].take();
    space.wait_until("the command runs", || {
        space.kubectl(&format!("logs {}", text(&pod))).contains("Bash")
    });
    space.project.write_json(
        "../eviction.json",
        json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod } }),
    );
    space.kubectl(&format!(
        "create --raw=/api/v1/namespaces/real/pods/{}/eviction --filename=../eviction.json",
        text(&pod)
    ));
    for (name, phase, why) in [
        ("absent", "Failed", "localhost/absent:1 cannot be pulled"),
        ("evicted", "Failed", "evicted"),
        ("hungry", "Failed", "out of memory"),
        ("late", "Timeout", "limit of 30s"),
    ] {
        assert_has(text(&space.ends(name, phase)["error"]["message"]), why);
    }
    assert_has(space.patch_of(&space.ends("late", "Timeout")), "+right");
}
