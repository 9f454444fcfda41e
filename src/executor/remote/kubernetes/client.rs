//! A blocking client for the Kubernetes API.

use std::io::{PipeReader, PipeWriter};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures_util::StreamExt;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{AttachParams, DeleteParams, ListParams, PostParams, WatchParams};
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::manifest::CONTAINER_NAME;
use crate::config::KubernetesConfig;
use crate::error::{HintExt, error_with_hint};
use crate::executor::remote::error::RemoteError;
use crate::runtime;

pub(crate) struct ClusterClient {
    pub namespace: String,
    client: Client,
}

/// The streams of `shipctl serve` in a pod.
pub(crate) struct PodStreams {
    pub reader: PipeReader,
    pub writer: PipeWriter,
    /// Receives the server's stderr and exit status.
    pub exit_message: mpsc::Receiver<String>,
}

impl ClusterClient {
    pub(crate) fn new(config: &KubernetesConfig) -> Result<Self> {
        let options = KubeConfigOptions { context: config.context.clone(), ..Default::default() };
        let client = block_on_task(async move {
            let mut kube_config = match options.context {
                Some(_) => Config::from_kubeconfig(&options).await?,
                None => Config::infer().await?,
            };
            // Log polls return more often than this, so the timeout detects a silently dropped
            // connection.
            kube_config.read_timeout = Some(Duration::from_mins(2));
            anyhow::Ok(Client::try_from(kube_config)?)
        });
        let client = (client?.map_err(|error| anyhow!("cannot read the kubeconfig: {error}")))
            .with_hint("check that `kubectl get pods` works here")?;
        let namespace = config.namespace.as_deref().unwrap_or(client.default_namespace());
        Ok(Self { namespace: namespace.to_owned(), client })
    }

    /// Succeeds if the Job already exists, since its name identifies the step.
    pub(crate) fn create_job(&self, job: Job) -> Result<(), RemoteError> {
        let jobs = self.build_namespaced_api::<Job>();
        self.run_request("create job", async move {
            match jobs.create(&PostParams::default(), &job).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
                result => result.map(drop),
            }
        })
    }

    /// Validates `job` on the API server without creating it.
    pub(crate) fn dry_run_job(&self, job: Job) -> Result<(), RemoteError> {
        let (jobs, params) = (
            self.build_namespaced_api::<Job>(),
            PostParams { dry_run: true, ..Default::default() },
        );
        self.run_request(
            "dry-run create job",
            async move { jobs.create(&params, &job).await.map(drop) },
        )
    }

    pub(crate) fn get_job(&self, name: &str) -> Result<Option<Job>, RemoteError> {
        let (jobs, name) = (self.build_namespaced_api::<Job>(), name.to_owned());
        self.run_request("get job", async move { jobs.get_opt(&name).await })
    }

    pub(crate) fn list_jobs(&self, selector: &str) -> Result<Vec<Job>, RemoteError> {
        let (jobs, params) =
            (self.build_namespaced_api::<Job>(), ListParams::default().labels(selector));
        self.run_request("list jobs", async move { Ok(jobs.list(&params).await?.items) })
    }

    /// Uses foreground propagation; by default the API deletes the Job and leaves its pod running.
    pub(crate) fn delete_job(&self, name: &str) -> Result<(), RemoteError> {
        let (jobs, name) = (self.build_namespaced_api::<Job>(), name.to_owned());
        self.run_request("delete job", async move {
            match jobs.delete(&name, &DeleteParams::foreground()).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                result => result.map(drop),
            }
        })
    }

    /// Returns the Job's pods and the resource version to watch from.
    pub(crate) fn list_pods(&self, job_name: &str) -> Result<(Vec<Pod>, String), RemoteError> {
        let (pods, params) = (
            self.build_namespaced_api::<Pod>(),
            ListParams::default().labels(&format_pod_selector(job_name)),
        );
        let list = self.run_request("list pods", async move { pods.list(&params).await })?;
        Ok((list.items, list.metadata.resource_version.unwrap_or_default()))
    }

    /// Blocks until the Job's pods change, or for `timeout_seconds`.
    pub(crate) fn wait_for_pod_change(
        &self,
        job_name: &str,
        resource_version: String,
        timeout_seconds: u32,
    ) -> Result<(), RemoteError> {
        let params =
            WatchParams::default().labels(&format_pod_selector(job_name)).timeout(timeout_seconds);
        let (pods, params) = (self.build_namespaced_api::<Pod>(), params.disable_bookmarks());
        self.run_request("watch pods", async move {
            std::pin::pin!(pods.watch(&params, &resource_version).await?).next().await;
            Ok(())
        })
    }

    /// Returns the message of the Job's last `FailedCreate` event, such as an exceeded quota.
    pub(crate) fn find_pod_creation_failure(&self, job: &Job) -> Option<String> {
        let fields =
            format!("involvedObject.uid={},reason=FailedCreate", job.metadata.uid.as_ref()?);
        let (events, params) =
            (self.build_namespaced_api::<Event>(), ListParams::default().fields(&fields));
        self.run_request("list events", async move { events.list(&params).await })
            .ok()?
            .items
            .pop()?
            .message
    }

    pub(crate) fn is_allowed(
        &self,
        verb: &str,
        group: &str,
        resource: &str,
    ) -> Result<bool, RemoteError> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = ResourceAttributes {
            namespace: Some(self.namespace.clone()),
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            ..Default::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let (reviews, review) =
            (Api::all(self.client.clone()), SelfSubjectAccessReview { spec, ..Default::default() });
        let response = self.run_request("create access review", async move {
            reviews.create(&PostParams::default(), &review).await
        })?;
        Ok(response.status.is_some_and(|status| status.allowed))
    }

    /// Runs `shipctl serve` in a pod.
    pub(crate) fn exec_server(&self, pod: &str) -> Result<PodStreams, RemoteError> {
        let (pods, pod) = (self.build_namespaced_api::<Pod>(), pod.to_owned());
        let mut params = AttachParams::default().container(CONTAINER_NAME).stdin(true);
        (params.max_stdin_buf_size, params.max_stdout_buf_size) = (Some(65_536), Some(65_536));
        let mut process = self.run_request("exec in pod", async move {
            pods.exec(&pod, ["shipctl", "serve"], &params).await
        })?;
        let ((reader, from_pod), (to_pod, writer)) = (std::io::pipe()?, std::io::pipe()?);
        let (exit_sender, exit_message) = mpsc::channel();
        runtime::get_handle().spawn(async move {
            let (mut stdin, mut stdout) = process.stdin().zip(process.stdout())?;
            let (mut stderr, status) = process.stderr().zip(process.take_status())?;
            let mut from_pod = pipe::Sender::from_owned_fd(from_pod.into()).ok()?;
            let mut to_pod = pipe::Receiver::from_owned_fd(to_pod.into()).ok()?;
            let mut stderr_text = String::new();
            let output = async {
                let read_stderr =
                    async { (&mut stderr).take(10_000).read_to_string(&mut stderr_text).await };
                tokio::join!(tokio::io::copy(&mut stdout, &mut from_pod), read_stderr, status).2
            };
            let status = tokio::select! {
                status = output => status,
                _ = tokio::io::copy(&mut to_pod, &mut stdin) => None,
            };
            process.abort();
            exit_sender
                .send(stderr_text + &status.and_then(|status| status.message).unwrap_or_default())
                .ok()
        });
        Ok(PodStreams { reader, writer, exit_message })
    }

    fn build_namespaced_api<K>(&self) -> Api<K>
    where
        K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn run_request<T: Send + 'static>(
        &self,
        operation: &str,
        request: impl Future<Output = kube::Result<T>> + Send + 'static,
    ) -> Result<T, RemoteError> {
        let timed_request = async { tokio::time::timeout(Duration::from_mins(1), request).await };
        let timeout_error =
            |_| RemoteError::Transient(anyhow!("the cluster did not respond within 60 seconds"));
        let start_time = Instant::now();
        let result = block_on_task(timed_request)?
            .map_err(timeout_error)
            .and_then(|result| result.map_err(classify_error));
        tracing::debug!(operation, namespace = self.namespace, elapsed = ?start_time.elapsed(), error = result.as_ref().err().map(ToString::to_string), "Kubernetes request");
        result
    }
}

/// Unlike `runtime::block_on`, this may be called from async code.
fn block_on_task<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    runtime::get_handle().spawn(async move { sender.send(task.await).ok() });
    receiver.recv().context("a call to the cluster failed")
}

fn format_pod_selector(job_name: &str) -> String {
    format!("batch.kubernetes.io/job-name={job_name}")
}

fn classify_error(error: kube::Error) -> RemoteError {
    let permanent_error = |cause: &str, hint| RemoteError::Permanent(error_with_hint(cause, hint));
    match &error {
        kube::Error::Api(status) => match status.code {
            401 => permanent_error(
                "the cluster rejected your credentials (HTTP 401)",
                "log in to it again",
            ),
            403 if status.message.contains("quota") => {
                RemoteError::Transient(anyhow!("{}", status.message))
            }
            403 => permanent_error(&status.message, "ask for the role in deploy/role.yaml"),
            400 | 404 | 422 => permanent_error(&status.message, "correct `executor.kubernetes`"),
            _ => RemoteError::Transient(anyhow!("{}", status.message)),
        },
        kube::Error::Auth(_) => permanent_error(&error.to_string(), "log in to the cluster again"),
        _ => RemoteError::Transient(anyhow!("{}", anyhow::Error::from(error).root_cause())),
    }
}
