//! Scenarios with a fix round, a clean rebase and a conflict, and their expected final state.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::json;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::support::{PLAN_FILE, ProjectFixture, wait_until};

#[derive(Clone, Copy, Debug)]
pub enum Scenario {
    /// One unit at a time onto the checked-out branch, so that every run takes the same steps.
    Sequential,
    /// Concurrent units, onto a branch that is not checked out.
    Concurrent,
}

/// The observable result of a finished run.
#[derive(Debug, PartialEq)]
pub struct FinalState {
    tree: String,
    landed_titles: Vec<String>,
    /// Every start of an agent, sorted.
    agent_calls: Vec<String>,
    states: Vec<String>,
}

const REVIEW_REQUIRING_NOTE: &str =
    r#"[ -s note.txt ] || findings='{"severity":"major","message":"It needs a note."}'"#;

impl Scenario {
    pub fn create_project(self) -> ProjectFixture {
        let mut project = ProjectFixture::new(self.list_units());
        let gate_log = project.script_directory.join("gates");
        let gate = format!("git rev-parse 'HEAD^{{tree}}' >>'{}'", gate_log.display());
        project.set_config("gates", json!({"test": gate}));
        project.set_config("base", "main");
        project.script_agent("U1", "review", &[REVIEW_REQUIRING_NOTE]);
        project.script_agent("U1", "fix", &["echo note >note.txt || exit; commit"]);
        project.script_agent("U3", "resolve", &["echo one and three >shared.txt || exit"]);
        match self {
            Self::Sequential => {
                project.set_config("jobs", 1);
                project.script_agent("U1", "coding", &["echo one >shared.txt || exit"]);
                for (unit, file) in [("u2-part-2", "U2.txt"), ("u3-part-3", "shared.txt")] {
                    project.run_git(&["switch", "-qc", &format!("plan/widget/{unit}"), "main"]);
                    project.commit_files("begun by hand", &[(file, "more\n")]);
                }
                project.run_git(&["switch", "-q", "main"]);
            }
            Self::Concurrent => {
                // U1 lands only once U2 and U3 are in review, and U4's start tells them that it has.
                project.set_config("jobs", 4);
                let wait_for_reviews = "hold U2-review.held; hold U3-review.held";
                project.script_agent(
                    "U1",
                    "coding",
                    &[&format!("echo one >shared.txt; {wait_for_reviews}")],
                );
                project.script_agent("U2", "review", &["hold U4-coding.1.prompt"]);
                project.script_agent("U3", "coding", &["echo three >shared.txt"]);
                project.script_agent("U3", "review", &["hold U4-coding.1.prompt"]);
                project.run_git(&["switch", "-qc", "mine"]);
            }
        }
        project
    }

    pub fn run_without_faults(self) -> FinalState {
        let project = self.create_project();
        project.run_plan(&[]).assert_exit_code(0);
        let final_state = FinalState::collect_from(&project);
        assert_eq!(final_state.states, vec!["merged"; self.list_units().len()]);
        assert_eq!(final_state.landed_titles.len(), self.list_units().len());
        assert!(
            ["U1 fix", "U3 resolve"]
                .iter()
                .all(|call| final_state.agent_calls.contains(&call.to_string()))
        );
        project.run_shipctl(&["log", "U2"]).assert_exit_code(0).assert_output_contains("rebase");
        final_state
    }

    fn list_units(self) -> &'static [&'static str] {
        match self {
            Self::Sequential => &["U1", "U2", "U3"],
            Self::Concurrent => &["U1", "U2", "U3", "U4 U1"],
        }
    }
}

impl FinalState {
    /// Also checks that only gated trees landed, and that no process, workspace or edit is left.
    pub fn collect_from(project: &ProjectFixture) -> Self {
        let gated_trees = fs::read_to_string(project.script_directory.join("gates")).unwrap();
        for tree in project.run_git(&["log", "--format=%T", "start..main"]).lines() {
            assert!(gated_trees.contains(tree), "the gates never ran on {tree}");
        }
        wait_until("no process of the run is left", || count_processes(project) == 0);
        assert_eq!(list_workspaces(project), BTreeSet::new());
        assert_eq!(project.run_git(&["status", "--porcelain"]), "");

        let (mut landed_titles, mut agent_calls) =
            (project.list_landed_messages(), project.list_calls());
        landed_titles.sort();
        agent_calls.sort();
        let status = project.run_shipctl(&["status", "--json"]).assert_exit_code(0).parse_json();
        let units = status["units"].as_array().unwrap().iter();
        let states = units.map(|unit| unit["state"]["name"].as_str().unwrap().into()).collect();
        Self {
            tree: project.run_git(&["rev-parse", "main^{tree}"]),
            landed_titles,
            agent_calls,
            states,
        }
    }

    /// For faults that may kill a child, whose work another child then continues.
    pub fn without_agent_calls(self) -> Self {
        Self { agent_calls: Vec::new(), ..self }
    }
}

/// `resume`, or `run` if the fault came before there was a run to resume.
pub fn select_recovery_command(project: &ProjectFixture) -> &'static [&'static str] {
    let status = project.run_shipctl(&["status", "--json"]);
    if status.exit_code == Some(0) && status.stdout.contains("U1") {
        &["resume"]
    } else {
        &["run", PLAN_FILE]
    }
}

pub fn list_workspaces(project: &ProjectFixture) -> BTreeSet<PathBuf> {
    let list_entries = |directory| {
        fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path())
    };
    let is_in_use = |directory: &PathBuf| list_entries(directory.clone()).next().is_some();
    let state_directories = list_entries(project.root.join("home/.local/state/shipctl"));
    state_directories
        .flat_map(|state_directory| list_entries(state_directory.join("units/widget")))
        .filter(is_in_use)
        .collect()
}

/// Counts the run's processes, each of which has the project's root directory in its environment.
fn count_processes(project: &ProjectFixture) -> usize {
    let mut system = System::new().unwrap();
    let refresh_kind =
        ProcessRefreshKind::nothing().with_environ(UpdateKind::Always).without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, refresh_kind);
    let root = project.root.to_str().unwrap();
    let belongs_to_project = |process: &&sysinfo::Process| {
        process.environ().iter().any(|entry| entry.to_string_lossy().contains(root))
    };
    system.processes().values().filter(belongs_to_project).count()
}
