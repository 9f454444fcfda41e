//! The set-up commands and gates that are detected, as `init` reports them.

mod ci;
mod javascript;
mod projects;
mod python;

use shipctl::config::Config;

use crate::support::TestRepo;

const WORKFLOW_PATH: &str = ".github/workflows/ci.yml";

struct Detection {
    setup: Vec<String>,
    /// Each gate as `name: command`.
    gates: Vec<String>,
    /// The config as `init` wrote it.
    config: Config,
    output: String,
}

fn detect_commands(files: &[(&str, &str)]) -> Detection {
    let repo = TestRepo::new();
    repo.commit_files("start", files);
    let output = repo.run_shipctl(&["init", "--yes"]).assert_exit_code(0).stdout;
    let config = Config::load(&repo.path).unwrap();
    let commented_block = regex::Regex::new("(?m)^# (setup:$|gates:$|  )").unwrap();
    let yaml = repo.read_file(".shipctl.yml");
    repo.write_file(".shipctl.yml", &*commented_block.replace_all(&yaml, "$1"));
    let uncommented = Config::load(&repo.path).unwrap();
    let gates = uncommented.gates.unwrap_or_default();
    Detection {
        setup: uncommented.setup.unwrap_or_default(),
        gates: gates.iter().map(|(name, command)| format!("{name}: {command}")).collect(),
        config,
        output,
    }
}

/// Formats a workflow with one job, which has a step for each of `scripts`.
fn format_workflow(scripts: &[&str]) -> String {
    let steps: Vec<_> = scripts.iter().map(|script| serde_json::json!({"run": script})).collect();
    serde_json::json!({"on": "pull_request", "jobs": {"test": {"steps": steps}}}).to_string()
}
