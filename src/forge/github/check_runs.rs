//! Reads check runs and commit statuses as [`CommitCheck`]s, with their annotations and logs.

use serde::Deserialize;

use super::api::GithubApi;
use crate::forge::client::{
    CheckAnnotation, CheckState, ClientResult, ClientResultExt, CommitCheck, CommitChecks,
    RejectionKind,
};
use crate::ids::CommitId;
use crate::text;

const ACTIONS_APP_SLUG: &str = "github-actions";
const MAX_LOG_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
struct CheckRunPage {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    #[serde(default)]
    id: u64,
    name: String,
    status: Option<String>,
    conclusion: Option<String>,
    details_url: Option<String>,
    output: Option<CheckRunOutput>,
    check_suite: Option<CheckSuite>,
    app: Option<GithubApp>,
    /// The workflow's id and the event that triggered it. Set by [`resolve_workflows`].
    #[serde(skip)]
    workflow: Option<(u64, String)>,
}

#[derive(Default, Deserialize)]
struct CheckRunOutput {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
    annotations_count: Option<u64>,
}

#[derive(Deserialize)]
struct WorkflowRunPage {
    workflow_runs: Vec<WorkflowRun>,
}

#[derive(Deserialize)]
struct WorkflowRun {
    workflow_id: u64,
    event: String,
    check_suite_id: Option<u64>,
}

#[derive(Deserialize)]
struct CheckSuitePage {
    check_suites: Vec<CheckSuite>,
}

#[derive(Deserialize)]
struct CheckSuite {
    id: u64,
    status: Option<String>,
    app: Option<GithubApp>,
}

#[derive(Deserialize)]
struct GithubApp {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct CommitStatusPage {
    statuses: Vec<CommitStatus>,
}

#[derive(Deserialize)]
struct CommitStatus {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
struct GithubAnnotation {
    path: String,
    start_line: Option<u64>,
    message: Option<String>,
}

pub(crate) fn list_checks(api: &GithubApi, commit: &CommitId) -> ClientResult<CommitChecks> {
    let route = format!("commits/{commit}/check-runs");
    let runs = api.list_wrapped_items(&route, &[], |page: CheckRunPage| page.check_runs);
    let runs = runs.split_rejection()?;
    let route = format!("commits/{commit}/status");
    let statuses = api.list_wrapped_items(&route, &[], |page: CommitStatusPage| page.statuses);
    let statuses = statuses.split_rejection()?;

    let (mut is_incomplete, mut is_forbidden) = (false, false);
    for rejection in [runs.as_ref().err(), statuses.as_ref().err()].into_iter().flatten() {
        tracing::debug!(%rejection, "cannot read one kind of check");
        is_incomplete = true;
        is_forbidden |= rejection.kind == RejectionKind::Forbidden;
    }
    let mut runs = runs.unwrap_or_default();
    if runs.iter().any(|run| runs.iter().any(|later| later.may_supersede_failure(run))) {
        resolve_workflows(api, commit, &mut runs)?;
    }
    let current_runs =
        runs.iter().filter(|run| !runs.iter().any(|later| later.supersedes_run(run)));
    let mut checks: Vec<_> = current_runs.map(CheckRun::to_check).collect();
    checks.extend(statuses.unwrap_or_default().into_iter().map(CommitStatus::into_check));
    Ok(CommitChecks { checks, is_incomplete, is_forbidden })
}

/// A job that waits for another job has no check run yet, but its workflow's suite is not completed.
pub(crate) fn has_unfinished_workflow(api: &GithubApi, commit: &CommitId) -> ClientResult<bool> {
    let route = format!("commits/{commit}/check-suites");
    let suites = api.list_wrapped_items(&route, &[], |page: CheckSuitePage| page.check_suites)?;
    // Other apps get a suite for every commit, and leave it queued if they have nothing to run.
    Ok(suites.iter().any(|suite| {
        is_actions_app(suite.app.as_ref()) && suite.status.as_deref() != Some("completed")
    }))
}

pub(crate) fn list_annotations(
    api: &GithubApi,
    check: &CommitCheck,
) -> ClientResult<Vec<CheckAnnotation>> {
    let Some(id) = check.id.filter(|_| check.has_annotations) else { return Ok(Vec::new()) };
    let page = api.list_first_page(&format!("check-runs/{id}/annotations"), &[])?;
    let convert_annotation = |GithubAnnotation { path, start_line, message }| CheckAnnotation {
        path,
        line: start_line.unwrap_or(1),
        message: message.unwrap_or_default(),
    };
    Ok(page.into_iter().map(convert_annotation).collect())
}

pub(crate) fn download_job_log(
    api: &GithubApi,
    check: &CommitCheck,
) -> ClientResult<Option<String>> {
    let Some(id) = check.id.filter(|_| check.is_workflow_job) else { return Ok(None) };
    let log = api.download_file(&format!("actions/jobs/{id}/logs"))?;
    Ok(Some(trim_job_log(&String::from_utf8_lossy(&log))))
}

/// Sets each run's `workflow`. A workflow gets a new suite each time it runs, as when a pull request is reopened.
fn resolve_workflows(
    api: &GithubApi,
    commit: &CommitId,
    runs: &mut [CheckRun],
) -> ClientResult<()> {
    let query = [("head_sha", commit.as_str())];
    let workflow_runs = api
        .list_wrapped_items("actions/runs", &query, |page: WorkflowRunPage| page.workflow_runs)
        .ignore_rejection()?
        .unwrap_or_default();
    for run in runs.iter_mut().filter(|run| run.get_suite_id().is_some()) {
        let parent =
            workflow_runs.iter().find(|parent| parent.check_suite_id == run.get_suite_id());
        run.workflow = parent.map(|parent| (parent.workflow_id, parent.event.clone()));
    }
    Ok(())
}

impl CheckRun {
    /// Jobs with the same name in two workflows both count. A job that was rerun or cancelled does not.
    fn supersedes_run(&self, earlier: &Self) -> bool {
        let is_same_workflow = self.workflow.is_some() && self.workflow == earlier.workflow;
        self.is_later_run_of(earlier)
            && (self.get_suite_id() == earlier.get_suite_id()
                || earlier.conclusion.as_deref() == Some("cancelled")
                || (is_same_workflow && self.may_supersede_failure(earlier)))
    }

    /// Whether this run supersedes the failed run `earlier` if both belong to one workflow. A skipped job does not.
    fn may_supersede_failure(&self, earlier: &Self) -> bool {
        self.is_later_run_of(earlier)
            && self.get_suite_id() != earlier.get_suite_id()
            && self.conclusion.as_deref() != Some("skipped")
            && earlier.get_state() == CheckState::Failed
    }

    fn is_later_run_of(&self, earlier: &Self) -> bool {
        self.name == earlier.name && self.id > earlier.id
    }

    fn get_suite_id(&self) -> Option<u64> {
        self.check_suite.as_ref().map(|suite| suite.id)
    }

    fn get_state(&self) -> CheckState {
        let is_completed = self.status.as_deref().is_none_or(|status| status == "completed");
        match self.conclusion.as_deref().filter(|_| is_completed) {
            None => CheckState::Running,
            Some("success" | "neutral" | "skipped") => CheckState::Passed,
            Some(_) => CheckState::Failed,
        }
    }

    fn to_check(&self) -> CommitCheck {
        let empty_output = CheckRunOutput::default();
        let CheckRunOutput { title, summary, text, annotations_count } =
            self.output.as_ref().unwrap_or(&empty_output);
        CommitCheck {
            id: Some(self.id),
            name: self.name.clone(),
            state: self.get_state(),
            summary: join_lines(&[&self.conclusion, title, summary, text, &self.details_url]),
            has_annotations: annotations_count.is_some_and(|count| count > 0),
            is_workflow_job: is_actions_app(self.app.as_ref()),
        }
    }
}

impl CommitStatus {
    fn into_check(self) -> CommitCheck {
        let state = match self.state.as_str() {
            "success" => CheckState::Passed,
            "failure" | "error" => CheckState::Failed,
            _ => CheckState::Running,
        };
        CommitCheck {
            id: None,
            name: self.context,
            state,
            summary: join_lines(&[&self.description, &self.target_url]),
            has_annotations: false,
            is_workflow_job: false,
        }
    }
}

fn is_actions_app(app: Option<&GithubApp>) -> bool {
    app.is_some_and(|app| app.slug.as_deref() == Some(ACTIONS_APP_SLUG))
}

fn join_lines(parts: &[&Option<String>]) -> String {
    let parts = parts.iter().filter_map(|part| part.as_deref());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Removes the cleanup steps after the last error, and the timestamp at the start of each line.
fn trim_job_log(log: &str) -> String {
    let error_start = log.rfind("##[error]");
    let error_end = error_start.and_then(|start| Some(start + log[start..].find('\n')?));
    let lines = text::take_tail(&log[..error_end.unwrap_or(log.len())], MAX_LOG_BYTES).lines();
    let lines = lines.map(|line| match line.split_once(' ') {
        Some((time, rest)) if time.parse::<jiff::Timestamp>().is_ok() => rest,
        _ => line,
    });
    lines.collect::<Vec<_>>().join("\n")
}
