//! The fake server's state, and the actions that tests perform on it as users.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use super::{RecordedRequest, TOKEN_USER};
use crate::support::CommandOutput;

type CheckProvider = Box<dyn Fn(&GithubState, &str) -> Vec<FakeCheck> + Send>;

pub struct GithubState {
    pub bare_path: PathBuf,
    pub origin: String,
    pub requests: Vec<RecordedRequest>,
    /// Numbered from 1.
    pub pull_requests: Vec<FakePullRequest>,
    pub issues: Vec<u64>,
    pub comments: Vec<FakeComment>,
    pub reviews: Vec<FakeComment>,
    pub line_comments: Vec<FakeComment>,

    /// Returns the checks of a commit.
    pub check_provider: CheckProvider,
    pub workflow_running: bool,
    pub rules: FakeBranchRules,
    pub merge_methods: Vec<&'static str>,
    pub can_push: bool,
    /// `mergeable` is null for this many more reads of a pull request.
    pub unknown_mergeable_reads: u32,
    pub page_size: usize,
    pub sends_etags: bool,
    /// A request whose path contains one of these fragments gets the paired status.
    pub denied_paths: Vec<(&'static str, u16)>,
    merged_trees: RefCell<HashMap<[String; 2], Option<String>>>,
}

#[derive(Clone, Default)]
pub struct FakePullRequest {
    pub number: u64,
    pub head: String,
    pub base: String,
    pub title: String,
    pub body: String,
    pub closed: bool,
    pub merged: Option<String>,
    /// The head when it was closed.
    pub last_head: Option<String>,
    pub draft: bool,
    pub auto_merge: bool,
    pub from_fork: bool,
    pub fork_deleted: bool,
    /// Who opened it, if not the token's user.
    pub author: Option<&'static str>,
    /// The history of merge queue entries (true) and removals (false).
    pub queue_events: Vec<bool>,
}

/// A comment, a review or a comment on a line.
#[derive(Clone, Debug, Default)]
pub struct FakeComment {
    pub id: u64,
    pub issue_number: u64,
    pub user: String,
    pub body: String,
    pub state: &'static str,
    pub commit: String,
    pub review_id: u64,
}

#[derive(Default)]
pub struct FakeBranchRules {
    /// As a ruleset, rather than as classic protection.
    pub ruleset: bool,
    pub checks: Vec<&'static str>,
    pub approvals: usize,
    pub queue: bool,
    pub queue_rebases: bool,
}

#[derive(Clone)]
pub enum FakeCheck {
    /// A job of Actions, with its conclusion once it has one.
    Job(&'static str, Option<&'static str>),
    /// A finished job in a run of its own, of the workflow with this number. Other jobs are of workflow 1.
    SeparateRunJob(&'static str, &'static str, u64),
    /// A check run that another app has passed.
    OtherApp(&'static str),
    Status(&'static str, &'static str),
}

pub const PASSING_CHECK: FakeCheck = FakeCheck::Job("ci", Some("success"));

impl GithubState {
    pub fn new(bare_path: PathBuf) -> Self {
        Self {
            bare_path,
            origin: String::new(),
            requests: Vec::new(),
            pull_requests: Vec::new(),
            issues: Vec::new(),
            comments: Vec::new(),
            reviews: Vec::new(),
            line_comments: Vec::new(),
            check_provider: Box::new(|_, _| vec![PASSING_CHECK]),
            workflow_running: false,
            rules: FakeBranchRules::default(),
            merge_methods: vec!["squash", "merge", "rebase"],
            can_push: true,
            unknown_mergeable_reads: 0,
            page_size: 100,
            sends_etags: true,
            denied_paths: Vec::new(),
            merged_trees: RefCell::default(),
        }
    }

    /// Gives every commit these checks.
    pub fn set_checks(&mut self, checks: &[FakeCheck]) {
        let checks = checks.to_vec();
        self.check_provider = Box::new(move |_, _| checks.clone());
    }

    pub fn get_pull_request(&mut self, number: u64) -> &mut FakePullRequest {
        &mut self.pull_requests[number as usize - 1]
    }

    pub fn open_pull_request(
        &mut self,
        head: &str,
        title: &str,
        body: &str,
    ) -> &mut FakePullRequest {
        let number = self.pull_requests.len() as u64 + 1;
        let (head, base, title, body) = (head.into(), "main".into(), title.into(), body.into());
        self.pull_requests.push(FakePullRequest {
            number,
            head,
            base,
            title,
            body,
            ..FakePullRequest::default()
        });
        self.get_pull_request(number)
    }

    pub fn close_pull_request(&mut self, number: u64) {
        let pull_request = self.get_pull_request(number).clone();
        *self.get_pull_request(number) = FakePullRequest {
            closed: true,
            last_head: Some(self.get_pull_request_head(&pull_request)),
            ..pull_request
        };
    }

    pub fn add_comment(&mut self, issue_number: u64, user: &str, body: &str) -> FakeComment {
        self.comments.push(self.build_comment(issue_number, user, body));
        self.comments.last().unwrap().clone()
    }

    pub fn add_review(
        &mut self,
        issue_number: u64,
        user: &str,
        state: &'static str,
        body: &str,
    ) -> &mut FakeComment {
        let commit = self.get_pull_request_head(&self.pull_requests[issue_number as usize - 1]);
        self.reviews.push(FakeComment {
            state,
            commit,
            ..self.build_comment(issue_number, user, body)
        });
        self.reviews.last_mut().unwrap()
    }

    /// Adds to the latest review.
    pub fn add_line_comment(&mut self, body: &str) {
        let review = self.reviews.last().unwrap().clone();
        self.line_comments.push(FakeComment {
            review_id: review.id,
            ..self.build_comment(review.issue_number, &review.user, body)
        });
    }

    /// Merges as GitHub's merge button does, and returns the new commit.
    pub fn merge_pull_request(&mut self, number: u64, method: &str, message: &str) -> String {
        let pull_request = self.get_pull_request(number).clone();
        assert!(!pull_request.closed, "#{number} is merged twice");
        let (head, base_head) = (
            self.get_pull_request_head(&pull_request),
            self.get_branch_head(&pull_request.base).unwrap(),
        );
        let tree = self.compute_merged_tree(&pull_request).unwrap();
        let second_parent: &[&str] = if method == "merge" { &["-p", &head] } else { &[] };
        let commit = self.run_git(
            &[&["commit-tree", &tree, "-m", message, "-p", &base_head], second_parent].concat(),
        );
        self.run_git(&[
            "update-ref",
            &format!("refs/heads/{}", pull_request.base),
            &commit,
            &base_head,
        ]);
        self.close_pull_request(number);
        self.get_pull_request(number).merged = Some(commit.clone());
        commit
    }

    /// Adds another user's commit to `branch`, which starts from `main` if it is new.
    pub fn push_commit(&self, branch: &str, file: &str, content: &str) -> String {
        let parent = self.get_branch_head(branch).or(self.get_branch_head("main")).unwrap();
        let temporary_file = self.bare_path.join("scratch");
        std::fs::write(&temporary_file, content).unwrap();
        let blob = self.run_git(&["hash-object", "-w", temporary_file.to_str().unwrap()]);
        self.run_git(&["read-tree", &parent]);
        self.run_git(&["update-index", "--add", "--cacheinfo", &format!("100644,{blob},{file}")]);
        let tree = self.run_git(&["write-tree"]);
        let commit =
            self.run_git(&["commit-tree", &tree, "-p", &parent, "-m", &format!("Add {file}")]);
        self.run_git(&["update-ref", &format!("refs/heads/{branch}"), &commit]);
        commit
    }

    /// Returns the full messages of the commits added to `main`, oldest first.
    pub fn list_base_messages(&self) -> Vec<String> {
        let log =
            self.run_git(&["log", "--reverse", "--first-parent", "--format=%B%x00", "start..main"]);
        log.split('\0')
            .map(str::trim)
            .filter(|message| !message.is_empty())
            .map(Into::into)
            .collect()
    }

    pub fn read_file(&self, revision: &str, file: &str) -> Option<String> {
        let output = CommandOutput::from_command(
            &mut self.build_git_command(&["show", &format!("{revision}:{file}")]),
        );
        (output.exit_code == Some(0)).then(|| output.stdout.trim().to_owned())
    }

    /// Counts the requests that match `pattern`, as in [`RecordedRequest::matches_route`].
    pub fn count_requests(&self, pattern: &str) -> usize {
        self.requests.iter().filter(|request| request.matches_route(pattern)).count()
    }

    /// Returns the token user's comments on `issue_number` that contain `substring`.
    pub fn find_own_comments(&self, issue_number: u64, substring: &str) -> Vec<String> {
        let own_comments = self
            .comments
            .iter()
            .filter(|comment| comment.issue_number == issue_number && comment.user == TOKEN_USER);
        own_comments
            .map(|comment| comment.body.clone())
            .filter(|body| body.contains(substring))
            .collect()
    }

    pub fn get_branch_head(&self, name: &str) -> Option<String> {
        let loose_ref = std::fs::read_to_string(self.bare_path.join("refs/heads").join(name));
        Some(loose_ref.ok()?.trim().to_owned())
    }

    pub fn get_pull_request_head(&self, pull_request: &FakePullRequest) -> String {
        pull_request
            .last_head
            .clone()
            .or(self.get_branch_head(&pull_request.head))
            .unwrap_or_default()
    }

    /// Returns `None` if the merge conflicts.
    pub fn compute_merged_tree(&self, pull_request: &FakePullRequest) -> Option<String> {
        let pair =
            [self.get_branch_head(&pull_request.base)?, self.get_pull_request_head(pull_request)];
        let mut cache = self.merged_trees.borrow_mut();
        let tree = cache.entry(pair).or_insert_with_key(|[base_head, head]| {
            let output = CommandOutput::from_command(&mut self.build_git_command(&[
                "merge-tree",
                "--write-tree",
                base_head,
                head,
            ]));
            (output.exit_code == Some(0)).then(|| output.stdout.trim().to_owned())
        });
        tree.clone()
    }

    /// Returns the message for the first branch rule that blocks the merge.
    pub fn find_unmet_rule(&self, pull_request: &FakePullRequest) -> Option<String> {
        let checks = (self.check_provider)(self, &self.get_pull_request_head(pull_request));
        let has_passed = |name: &str| {
            checks.iter().any(|check| {
                matches!(*check, FakeCheck::Job(check_name, Some("success")) | FakeCheck::Status(check_name, "success") if check_name == name)
            })
        };
        let approvals = self.reviews.iter().filter(|review| {
            review.issue_number == pull_request.number && review.state == "APPROVED"
        });
        if approvals.count() < self.rules.approvals {
            return Some(
                "At least 1 approving review is required by reviewers with write access.".into(),
            );
        }
        let missing = self.rules.checks.iter().find(|name| !has_passed(name))?;
        Some(format!("Required status check \"{missing}\" is expected."))
    }

    #[track_caller]
    pub fn run_git(&self, args: &[&str]) -> String {
        CommandOutput::from_command(&mut self.build_git_command(args))
            .assert_exit_code(0)
            .stdout
            .trim()
            .to_owned()
    }

    pub fn build_git_command(&self, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.bare_path).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=GitHub", "-c", "user.email=noreply@example.com"]).args(args);
        git
    }

    fn build_comment(&self, issue_number: u64, user: &str, body: &str) -> FakeComment {
        let id = (1 + self.comments.len() + self.reviews.len() + self.line_comments.len()) as u64;
        FakeComment {
            id,
            issue_number,
            user: user.into(),
            body: body.into(),
            ..FakeComment::default()
        }
    }
}

impl FakePullRequest {
    pub fn is_queued(&self) -> bool {
        !self.closed && self.queue_events.last() == Some(&true)
    }
}
