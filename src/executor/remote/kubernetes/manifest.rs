//! Builds the manifest of a step's Job.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};

use crate::config::{CONFIG_FILE_NAME, KubernetesConfig};
use crate::error::{HintExt, error_with_hint};
use crate::executor::remote::protocol::RequestScope;
use crate::executor::source_repository::SourceRepository;
use crate::ids::StepKey;
use crate::text::compute_digest;

pub(crate) const CONTAINER_NAME: &str = "child";
/// Identifies the Jobs of one clone of a repository. `shipctl clean` deletes no others.
pub(crate) const REPOSITORY_LABEL: &str = "shipctl/repository";
pub(crate) const LEDGER_ANNOTATION: &str = "shipctl/ledger";
pub(crate) const STEP_ANNOTATION: &str = "shipctl/step";

/// A volume mount, so the state survives a container restart, as after an OOM kill.
const STATE_MOUNT_PATH: &str = "/var/lib/shipctl";
/// After an eviction, the time to stop the child and collect its work.
const TERMINATION_GRACE_PERIOD: Duration = Duration::from_mins(1);
/// Limits restarts and replacements. Neither starts a child, but each allows its work to be
/// collected.
const MAX_RESTARTS: u32 = 4;

/// The name is deterministic, which makes creating the Job idempotent.
pub(crate) fn format_job_name(scope: &RequestScope, key: &StepKey) -> String {
    let prefix = slug::slugify(format!("{} {} {}", key.owner.unit, key.kind, key.sequence_number));
    let prefix: String = prefix.chars().take(30).collect();
    let suffix = compute_digest(format!("{} {} {key}", scope.repository_id, scope.ledger_id), 12);
    format!("shipctl-{}-{suffix}", prefix.trim_end_matches('-'))
}

/// Builds the Job for step `key`. The cluster terminates it after `deadline`, even if it was not
/// collected.
pub(crate) fn build_job(
    config: &KubernetesConfig,
    scope: &RequestScope,
    key: &StepKey,
    deadline: Duration,
) -> Result<Job> {
    let mirror = SourceRepository::for_mirror(
        &Path::new(STATE_MOUNT_PATH).join("shipctl"),
        &scope.repository_id,
    );
    let volume = match &config.volume {
        Some(claim) => json!({"name": "state", "persistentVolumeClaim": {"claimName": claim}}),
        None => json!({"name": "state", "emptyDir": {}}),
    };
    let secrets = config.secret.iter().map(|name| json!({"secretRef": {"name": name}}));
    let mut pod = json!({
        "restartPolicy": "OnFailure",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "serviceAccountName": config.service_account,
        "terminationGracePeriodSeconds": TERMINATION_GRACE_PERIOD.as_secs(),
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": [volume],
        "containers": [{
            "name": CONTAINER_NAME,
            "image": config.image,
            "imagePullPolicy": config.pull_policy,
            "command": ["shipctl", "hold", mirror.get_step_directory(&scope.ledger_id, key).path],
            "env": [{"name": "XDG_STATE_HOME", "value": STATE_MOUNT_PATH}],
            "envFrom": secrets.collect::<Vec<_>>(),
            "resources": {"requests": config.resources.requests, "limits": config.resources.limits},
            "volumeMounts": [{"name": "state", "mountPath": STATE_MOUNT_PATH}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }],
    });
    merge_json(&mut pod, &Value::Object(config.pod.clone()));
    let labels =
        json!({"app.kubernetes.io/managed-by": "shipctl", REPOSITORY_LABEL: scope.repository_id});
    Ok(serde_json::from_value(json!({
        "metadata": {
            "name": format_job_name(scope, key),
            "labels": labels,
            "annotations": {
                LEDGER_ANNOTATION: scope.ledger_id,
                STEP_ANNOTATION: serde_json::to_string(key)?,
            },
        },
        "spec": {
            "activeDeadlineSeconds": deadline.as_secs().clamp(1, i32::MAX as u64),
            "ttlSecondsAfterFinished": config.retention.as_secs().min(i32::MAX as u64),
            "backoffLimit": MAX_RESTARTS,
            "podReplacementPolicy": "Failed",
            "template": {
                "metadata": {
                    "labels": labels,
                    "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
                },
                "spec": validate_pod_spec(pod)?,
            },
        },
    }))?)
}

/// Merges `overlay` into `base`. Objects merge by key; array items merge by `name`, or are
/// appended.
fn merge_json(base: &mut Value, overlay: &Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                merge_json(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(overlay)) => {
            for item in overlay {
                let is_same = |base_item: &&mut Value| {
                    item["name"].is_string() && base_item["name"] == item["name"]
                };
                match base.iter_mut().find(is_same) {
                    Some(base_item) => merge_json(base_item, item),
                    None => base.push(item.clone()),
                }
            }
        }
        (base, overlay) => *base = overlay.clone(),
    }
}

/// `PodSpec` drops unknown fields, so a misspelled field is detected by a serialization round trip.
fn validate_pod_spec(pod: Value) -> Result<Value> {
    let hint = "write it as in the spec of a Kubernetes pod";
    let typed: PodSpec = (serde_json::from_value(pod.clone()))
        .with_context(|| format!("{CONFIG_FILE_NAME}: `executor.kubernetes.pod`"))
        .with_hint(hint)?;
    let round_tripped = serde_json::to_value(typed)?;
    match find_unknown_field(&pod, &round_tripped) {
        Some(key) => Err(error_with_hint(
            format!("{CONFIG_FILE_NAME}: `executor.kubernetes.pod` has no field `{key}`"),
            hint,
        )),
        None => Ok(round_tripped),
    }
}

fn find_unknown_field<'a>(input: &'a Value, round_tripped: &Value) -> Option<&'a str> {
    match input {
        Value::Object(fields) => {
            fields.iter().find_map(|(key, value)| match round_tripped.get(key) {
                Some(known_value) => find_unknown_field(value, known_value),
                None => (!value.is_null()).then_some(key.as_str()),
            })
        }
        Value::Array(items) => items
            .iter()
            .zip(round_tripped.as_array()?)
            .find_map(|(input_item, known_item)| find_unknown_field(input_item, known_item)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::{PlanId, UnitId, UnitRef};

    fn create_step_key(unit: &str) -> StepKey {
        let owner = UnitRef { plan: PlanId::new("plan"), unit: UnitId::new(unit) };
        StepKey { owner, round: 0, kind: "coding".into(), sequence_number: 1 }
    }

    fn create_scope() -> RequestScope {
        RequestScope { repository_id: "repo".into(), ledger_id: "ledger".into() }
    }

    fn build_pod_spec(overrides: Value) -> Result<PodSpec> {
        let pod = overrides.as_object().unwrap().clone();
        let config = KubernetesConfig { image: "image".into(), pod, ..Default::default() };
        Ok(build_job(&config, &create_scope(), &create_step_key("U1"), TERMINATION_GRACE_PERIOD)?
            .spec
            .unwrap()
            .template
            .spec
            .unwrap())
    }

    #[test]
    fn job_names_are_valid_and_distinct() {
        let names = ["U1", "u1", "É 1", &"x-".repeat(60)]
            .map(|unit| format_job_name(&create_scope(), &create_step_key(unit)));
        let name_pattern = regex::Regex::new("^[a-z][-a-z0-9]{0,55}[a-z0-9]$").unwrap();
        assert!(names.iter().all(|name| name_pattern.is_match(name)), "{names:?}");
        assert_ne!(names[0], names[1]);
    }

    #[test]
    fn pod_overrides_are_merged_into_the_spec() {
        let env = json!([{"name": "A", "value": "1"}]);
        let spec = build_pod_spec(json!({"containers": [{"name": "child", "env": env}]})).unwrap();
        let [container] = &spec.containers[..] else { panic!() };
        let names: Vec<_> =
            container.env.iter().flatten().map(|variable| variable.name.as_str()).collect();
        assert_eq!(names, ["XDG_STATE_HOME", "A"]);
        assert_eq!(spec.automount_service_account_token, Some(false));
    }

    #[test]
    fn unknown_pod_field_is_reported() {
        let error = build_pod_spec(json!({"tolerations": [{"efect": "NoSchedule"}]})).unwrap_err();
        assert!(error.to_string().contains("`efect`"), "{error}");
    }
}
