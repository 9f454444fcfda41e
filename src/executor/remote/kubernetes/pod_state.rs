//! Interprets the status of a step's pod.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition};

use super::manifest::CONTAINER_NAME;

#[derive(Debug, PartialEq)]
pub(crate) enum PodState {
    /// `shipctl serve` can run in it, even if it is being evicted.
    Running,
    Starting,
    /// The pod is delayed by this cause but may still start, as after the cluster scales up.
    Pending(String),
    /// The pod cannot start until the user acts. Contains the cause and a hint.
    Misconfigured(String, &'static str),
    Terminated,
}

pub(crate) fn classify_pod(pod: &Pod) -> PodState {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    if matches!(phase, Some("Failed" | "Succeeded")) {
        return PodState::Terminated;
    }
    let Some(container) = find_container_status(pod) else {
        return match find_pod_condition(pod, "PodScheduled", "False") {
            Some(condition) => PodState::Pending(format!(
                "its pod cannot be scheduled: {}",
                trim_or_empty(&condition.message)
            )),
            None => PodState::Starting,
        };
    };
    let state = container.state.clone().unwrap_or_default();
    if state.running.is_some() {
        return PodState::Running;
    }
    let terminated = state.terminated.or_else(|| container.last_state.clone()?.terminated);
    // shipctl exits with 2 for an unknown subcommand.
    if let Some(terminated) =
        terminated.filter(|terminated| matches!(terminated.exit_code, 2 | 126..=128))
    {
        let cause =
            format!("shipctl does not start in its image: {}", trim_or_empty(&terminated.message));
        return PodState::Misconfigured(cause, "put this version of shipctl on the image's PATH");
    }
    let waiting = state.waiting.unwrap_or_default();
    let message = trim_or_empty(&waiting.message);
    match trim_or_empty(&waiting.reason) {
        "ErrImagePull" => PodState::Pending(format!("its image cannot be pulled: {message}")),
        "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => PodState::Misconfigured(
            format!("its image cannot be pulled: {message}"),
            "check `executor.kubernetes.image`, and `pod.imagePullSecrets` for a private registry",
        ),
        "CreateContainerConfigError" | "CreateContainerError" => PodState::Misconfigured(
            format!("its container cannot be created: {message}"),
            "correct `executor.kubernetes`, or create the missing object in the namespace",
        ),
        _ => PodState::Starting,
    }
}

/// Describes the cluster event that killed the pod's child, if there was one.
pub(crate) fn describe_pod_failure(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let states = find_container_status(pod).into_iter().flat_map(|container_status| {
        container_status.state.iter().chain(&container_status.last_state)
    });
    let terminated = states.filter_map(|state| state.terminated.as_ref()).next();
    if terminated.is_some_and(|terminated| trim_or_empty(&terminated.reason) == "OOMKilled") {
        Some(
            "its pod ran out of memory; raise `executor.kubernetes.resources.limits.memory`".into(),
        )
    } else if trim_or_empty(&status.reason) == "Evicted" {
        Some(format!("its pod was evicted: {}", trim_or_empty(&status.message)))
    } else if let Some(disruption) = find_pod_condition(pod, "DisruptionTarget", "True") {
        Some(format!("its pod was evicted: {}", trim_or_empty(&disruption.message)))
    } else if pod.metadata.deletion_timestamp.is_some() {
        Some("its pod was deleted".into())
    } else {
        terminated.map(|terminated| {
            format!("its container ended with exit code {}", terminated.exit_code)
        })
    }
}

/// Returns the `Failed` or `Complete` condition of a finished Job.
pub(crate) fn find_final_condition(job: &Job) -> Option<&JobCondition> {
    let conditions = job.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| {
        condition.status == "True" && matches!(&*condition.type_, "Failed" | "Complete")
    })
}

fn find_container_status(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status
        .as_ref()?
        .container_statuses
        .as_ref()?
        .iter()
        .find(|container_status| container_status.name == CONTAINER_NAME)
}

fn find_pod_condition<'a>(pod: &'a Pod, kind: &str, status: &str) -> Option<&'a PodCondition> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == kind && condition.status == status)
}

fn trim_or_empty(text: &Option<String>) -> &str {
    text.as_deref().unwrap_or_default().trim()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn create_pod(status: Value) -> Pod {
        serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap()
    }

    fn create_pod_with_container(state: Value, last_state: Value) -> Pod {
        let container = json!({"name": "child", "image": "i", "imageID": "", "ready": false,
            "restartCount": 1, "state": state, "lastState": last_state});
        create_pod(json!({"phase": "Running", "containerStatuses": [container]}))
    }

    #[test]
    fn oom_killed_container_is_awaited_and_reported() {
        let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        let restarting_pod = create_pod_with_container(
            json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            killed.clone(),
        );
        assert_eq!(classify_pod(&restarting_pod), PodState::Starting);
        let restarted_pod = create_pod_with_container(json!({"running": {}}), killed);
        assert_eq!(classify_pod(&restarted_pod), PodState::Running);
        assert!(describe_pod_failure(&restarted_pod).unwrap().contains("ran out of memory"));
        assert_eq!(
            describe_pod_failure(&create_pod_with_container(json!({"running": {}}), json!({}))),
            None
        );
    }

    #[test]
    fn evicted_pod_is_terminated_and_reported() {
        let evicted =
            create_pod(json!({"phase": "Failed", "reason": "Evicted", "message": "Low on disk."}));
        assert_eq!(classify_pod(&evicted), PodState::Terminated);
        assert_eq!(describe_pod_failure(&evicted).unwrap(), "its pod was evicted: Low on disk.");
    }

    #[test]
    fn first_pull_failure_is_pending_and_backoff_is_misconfigured() {
        let classify_waiting_pod = |reason| {
            classify_pod(&create_pod_with_container(
                json!({"waiting": {"reason": reason}}),
                json!({}),
            ))
        };
        assert!(matches!(classify_waiting_pod("ErrImagePull"), PodState::Pending(_)));
        assert!(matches!(classify_waiting_pod("ImagePullBackOff"), PodState::Misconfigured(..)));
    }
}
