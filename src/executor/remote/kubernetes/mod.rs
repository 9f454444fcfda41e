//! Runs each step in a Kubernetes Job. The pod's init process only waits; the child is started
//! through `exec`.

mod client;
mod manifest;
mod pod_state;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use kube::ResourceExt;

use self::client::{ClusterClient, PodStreams};
use self::manifest::{LEDGER_ANNOTATION, REPOSITORY_LABEL, STEP_ANNOTATION, format_job_name};
use self::pod_state::{PodState, classify_pod, describe_pod_failure, find_final_condition};
use super::connection::Connection;
use super::error::RemoteError;
use super::mutex::lock_ignoring_poison;
use super::protocol::{RequestBody, RequestScope};
use super::provider::{HostProvider, RemoteOptions, clean_remote_host};
use super::step::{RemotePhase, RemoteStep};
use crate::config::{CONFIG_FILE_NAME, KubernetesConfig, SandboxConfig};
use crate::error::{HintExt, error_with_hint};
use crate::executor::job::{ChildJob, CleanupReport, RetainedWorkspace};
use crate::executor::source_repository::SourceRepository;
use crate::ids::{PlanId, StepKey, UnitId, UnitRef};
use crate::logging::LogError;
use crate::retry::retry_with_backoff;
use crate::text;

/// The number of commits of history sent to a pod without a persistent volume, which starts empty.
const HISTORY_DEPTH: u32 = 20;
/// How long a pod may take to start before the wait is logged.
const POD_START_NOTICE_DELAY: Duration = Duration::from_secs(10);
const MAINTENANCE_STEP_KIND: &str = "errand";
const REQUIRED_PERMISSIONS: [(&str, &str, &str); 7] = [
    ("get", "batch", "jobs"),
    ("list", "batch", "jobs"),
    ("delete", "batch", "jobs"),
    ("list", "", "pods"),
    ("watch", "", "pods"),
    ("get", "", "pods/exec"),
    ("list", "", "events"),
];

pub(crate) struct KubernetesProvider {
    config: KubernetesConfig,
    source: SourceRepository,
    scope: RequestScope,
    cluster: ClusterClient,
    /// The connection of each step that has not been deleted.
    connections: Mutex<HashMap<StepKey, Arc<Connection>>>,
}

impl KubernetesProvider {
    pub(crate) fn new(
        config: &KubernetesConfig,
        source: &SourceRepository,
        scope: RequestScope,
    ) -> Result<Self> {
        if config.image.trim().is_empty() {
            return Err(error_with_hint(
                format!("{CONFIG_FILE_NAME}: `executor.kubernetes` needs an `image`"),
                "build one from deploy/Dockerfile, and push it where the cluster can pull it",
            ));
        }
        let (config, source, cluster) =
            (config.clone(), source.clone(), ClusterClient::new(config)?);
        Ok(Self { config, source, scope, cluster, connections: Mutex::default() })
    }

    fn format_host_name(&self, key: &StepKey) -> String {
        format!("job {}/{}", self.cluster.namespace, format_job_name(&self.scope, key))
    }

    fn create_job(&self, key: &StepKey, deadline: Duration) -> Result<(), RemoteError> {
        self.cluster.create_job(manifest::build_job(&self.config, &self.scope, key, deadline)?)
    }

    /// Connects to the pod of Job `name`, or returns the reason why it is unavailable.
    fn connect_to_job(&self, name: &str) -> Result<Arc<Connection>, RemoteError> {
        let start_time = Instant::now();
        loop {
            let (pods, resource_version) = self.cluster.list_pods(name)?;
            let mut pod_states = pods.iter().map(|pod| (pod, classify_pod(pod)));
            let cause = match pod_states.find(|(_, pod_state)| *pod_state != PodState::Terminated) {
                Some((pod, PodState::Running)) => return self.connect_to_pod(&pod.name_any()),
                Some((_, PodState::Misconfigured(cause, hint))) => {
                    return Err(RemoteError::Permanent(error_with_hint(
                        text::truncate_to_line(&cause, 400),
                        hint,
                    )));
                }
                Some((_, PodState::Pending(cause))) => Some(cause),
                Some(_) => None,
                None => self.diagnose_missing_pod(name)?,
            };
            self.cluster.wait_for_pod_change(name, resource_version, 2)?;
            if let Some(cause) = cause {
                return Err(RemoteError::Transient(anyhow!(text::truncate_to_line(&cause, 400))));
            } else if start_time.elapsed() > POD_START_NOTICE_DELAY {
                return Err(RemoteError::Transient(anyhow!("its pod has not started")));
            }
        }
    }

    /// Returns the reason why Job `name` has no pod, if one is known.
    fn diagnose_missing_pod(&self, name: &str) -> Result<Option<String>, RemoteError> {
        let job =
            self.cluster.get_job(name)?.filter(|job| job.metadata.deletion_timestamp.is_none());
        let Some(job) = job else {
            return Err(RemoteError::HostLost("its Job was deleted".into()));
        };
        match find_final_condition(&job) {
            Some(job_condition) if job_condition.reason.as_deref() == Some("DeadlineExceeded") => {
                Err(RemoteError::HostLost(
                    "it was not collected within `executor.kubernetes.keep` of its lease".into(),
                ))
            }
            Some(job_condition) => {
                Err(RemoteError::HostLost(self.diagnose_pod_failure(name).unwrap_or_else(|| {
                    format!(
                        "its Job ended: {}",
                        job_condition.message.as_deref().unwrap_or(&job_condition.type_)
                    )
                })))
            }
            None => Ok(self
                .cluster
                .find_pod_creation_failure(&job)
                .map(|reason| format!("its pod cannot be created: {reason}"))),
        }
    }

    fn connect_to_pod(&self, pod: &str) -> Result<Arc<Connection>, RemoteError> {
        let PodStreams { reader, writer, exit_message } = self.cluster.exec_server(pod)?;
        Connection::open(&self.config.image, &self.scope, reader, writer)?.ok_or_else(|| {
            let message = text::truncate_to_line(&exit_message.recv().unwrap_or_default(), 300);
            RemoteError::Transient(anyhow!("`shipctl serve` exited in its pod: {message}"))
        })
    }

    fn diagnose_pod_failure(&self, name: &str) -> Option<String> {
        let (mut pods, _) = self.cluster.list_pods(name).ok()?;
        pods.sort_by_key(|pod| pod.creation_timestamp());
        let describe_replacement = || {
            let failed_count = self.cluster.get_job(name).ok()??.status?.failed?;
            (failed_count > 0)
                .then(|| "its pod was evicted or deleted, or its node was lost".into())
        };
        pods.iter()
            .find_map(describe_pod_failure)
            .or_else(describe_replacement)
            .map(|cause| text::truncate_to_line(&cause, 400))
    }

    fn delete_finished_jobs(
        &self,
        should_keep: &dyn Fn(&UnitRef) -> bool,
    ) -> Result<CleanupReport, RemoteError> {
        let mut report = CleanupReport::default();
        let selector = format!("{REPOSITORY_LABEL}={}", self.scope.repository_id);
        for job in self.cluster.list_jobs(&selector)? {
            let (name, annotations) = (job.name_any(), job.annotations());
            let key =
                annotations.get(STEP_ANNOTATION).and_then(|key| serde_json::from_str(key).ok());
            let Some((ledger_id, key)): Option<(_, StepKey)> =
                annotations.get(LEDGER_ANNOTATION).zip(key)
            else {
                continue;
            };
            let location = format!("job {}/{name}", self.cluster.namespace);
            let is_finished = find_final_condition(&job).is_some();
            if job.metadata.deletion_timestamp.is_some() {
                continue;
            } else if is_finished
                || key.kind == MAINTENANCE_STEP_KIND
                || self.source.get_step_directory(ledger_id, &key).result_path().exists()
            {
                self.cluster.delete_job(&name)?;
                report.removed.push(location);
            } else if key.kind != MAINTENANCE_STEP_KIND && !should_keep(&key.owner) {
                report.retained.push(RetainedWorkspace {
                    location,
                    reason: "its work has not been collected".into(),
                });
            }
        }
        Ok(report)
    }

    /// Runs `operation` in a temporary pod that belongs to no step.
    fn run_maintenance_pod<T>(
        &self,
        operation: impl FnOnce(&Connection) -> Result<T, RemoteError>,
    ) -> Result<T> {
        let key = create_maintenance_key();
        let (name, start_time) = (format_job_name(&self.scope, &key), Instant::now());
        self.create_job(&key, 2 * self.config.connect_timeout).map_err(RemoteError::into_error)?;
        let result = retry_with_backoff(
            "connect to a maintenance pod",
            std::iter::repeat(Duration::from_secs(1)),
            |error: &RemoteError| {
                error.is_transient() && start_time.elapsed() < self.config.connect_timeout
            },
            || self.connect_to_job(&name),
        )
        .and_then(|connection| operation(&connection));
        self.cluster.delete_job(&name).and(result).map_err(RemoteError::into_error)
    }
}

impl HostProvider for KubernetesProvider {
    fn get_options(&self) -> RemoteOptions {
        let KubernetesConfig { checkpoint_interval, connect_timeout, .. } = self.config;
        let depth = self.config.volume.is_none().then_some(HISTORY_DEPTH);
        RemoteOptions {
            checkpoint_interval,
            connect_timeout,
            history_depth: depth,
            forwarded_variables: Vec::new(),
        }
    }

    fn check_hosts(&self, _sandbox: &SandboxConfig) -> Result<String> {
        let namespace = &self.cluster.namespace;
        let job = manifest::build_job(
            &self.config,
            &self.scope,
            &create_maintenance_key(),
            self.config.retention,
        )?;
        let add_cluster_context =
            |remote_error: RemoteError| remote_error.into_error().context("cannot use the cluster");
        (self.cluster.dry_run_job(job).map_err(add_cluster_context))
            .with_hint("check that `kubectl get pods` works")?;
        for (verb, group, resource) in REQUIRED_PERMISSIONS {
            if !self.cluster.is_allowed(verb, group, resource).map_err(add_cluster_context)? {
                return Err(error_with_hint(
                    format!("you may not {verb} {resource} in the namespace {namespace}"),
                    "ask for the role in deploy/role.yaml",
                ));
            }
        }
        Ok(format!("as Kubernetes Jobs in {namespace}, from {}", self.config.image))
    }

    fn probe_host(&self, sandbox: &SandboxConfig) -> Result<Option<String>> {
        let sandbox_description: String = self.run_maintenance_pod(|connection| {
            connection.send_request(RequestBody::CheckSandbox(sandbox.clone()))
        })?;
        Ok(Some(text::truncate_to_line(&sandbox_description, 80)))
    }

    fn select_host(&self, job: &ChildJob, is_still_needed: &dyn Fn() -> bool) -> Option<String> {
        is_still_needed().then(|| self.format_host_name(&job.key))
    }

    fn connect_to_host(&self, step: &RemoteStep) -> Result<Arc<Connection>, RemoteError> {
        let key = &step.job.key;
        if step.host != self.format_host_name(key) {
            return Err(RemoteError::HostLost(format!(
                "`executor` no longer selects {}",
                step.host
            )));
        } else if step.phase == RemotePhase::Assigned {
            let KubernetesConfig { retention, connect_timeout, .. } = self.config;
            self.create_job(
                key,
                step.job.lease.saturating_add(connect_timeout).saturating_add(retention),
            )?;
        }
        let connection = self.connect_to_job(&format_job_name(&self.scope, key))?;
        lock_ignoring_poison(&self.connections).insert(key.clone(), Arc::clone(&connection));
        Ok(connection)
    }

    fn notify_step(&self, key: &StepKey) -> Option<Arc<Connection>> {
        lock_ignoring_poison(&self.connections).get(key).cloned()
    }

    fn diagnose_host_failure(&self, step: &RemoteStep) -> Option<String> {
        self.diagnose_pod_failure(&format_job_name(&self.scope, &step.job.key))
    }

    fn delete_step(&self, step: &RemoteStep) -> Result<(), RemoteError> {
        let key = &step.job.key;
        let connection = lock_ignoring_poison(&self.connections).remove(key);
        if let Some(connection) = connection {
            connection
                .send_request::<()>(RequestBody::DeleteStep(key.clone()))
                .ok_or_log("delete the step in its pod");
        }
        self.cluster.delete_job(&format_job_name(&self.scope, key))
    }

    fn release_slot(&self, _key: &StepKey) {}

    fn release_workspace(&self, unit: &UnitRef, steps: &[RemoteStep]) -> Result<bool> {
        if self.config.volume.is_none() || steps.is_empty() {
            return Ok(true);
        }
        self.run_maintenance_pod(|connection| {
            connection.send_request(RequestBody::ReleaseWorkspace(unit.clone()))
        })
    }

    fn release_workspaces(
        &self,
        should_keep: &dyn Fn(&UnitRef) -> bool,
    ) -> Result<(), RemoteError> {
        self.delete_finished_jobs(should_keep).map(drop)
    }

    fn clean_hosts(&self, should_keep: &dyn Fn(&UnitRef) -> bool) -> Result<CleanupReport> {
        let mut report = self.delete_finished_jobs(should_keep).map_err(RemoteError::into_error)?;
        if let Some(claim) = &self.config.volume {
            report.extend(self.run_maintenance_pod(|connection| {
                clean_remote_host(connection, claim, should_keep)
            })?);
        }
        Ok(report)
    }
}

/// Returns a unique key that matches no step.
fn create_maintenance_key() -> StepKey {
    let plan = PlanId::new(uuid::Uuid::new_v4().simple().to_string());
    StepKey {
        owner: UnitRef { plan, unit: UnitId::new("") },
        round: 0,
        kind: MAINTENANCE_STEP_KIND.into(),
        sequence_number: 0,
    }
}
