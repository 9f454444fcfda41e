use serde_json::json;

use super::{assert_gate_rejects_unit, create_fixture, expand_stage};
use crate::children::read_fixture_file;
use crate::support::{PLAN_FILE, ProjectFixture, wait_until};

#[test]
fn ignored_outputs_of_agent_baseline_or_first_attempt_do_not_pass_gate() {
    let build = "mkdir -p target; touch target/CACHEDIR.TAG target/lib";
    let files = [(".gitignore", "target/\n"), ("check.sh", build)];
    let fixture = create_fixture(&files, "sh check.sh");
    let check = format!("test -e target/lib; code=$?; {build}; exit $code");
    fixture.script_agent("U1", "coding", &[&format!("{build}; echo '{check}' >check.sh")]);
    assert_gate_rejects_unit(&fixture);
}

#[test]
fn setup_runs_on_tree_under_test() {
    for ignore_rule in ["generated\n", ""] {
        let files = [(".gitignore", ignore_rule), ("schema", "name\n")];
        let mut fixture = create_fixture(&files, "grep -qx name generated");
        fixture.set_config("setup", json!(["test -e generated || cp schema generated"]));
        fixture.script_agent("U1", "coding", &["echo title >schema"]);
        assert_gate_rejects_unit(&fixture);
    }
}

#[test]
fn gate_sees_edits_of_setup_and_outputs_of_earlier_gate_but_not_its_edits() {
    let mut fixture = create_fixture(&[("version", "0\n")], "");
    fixture.set_config("setup", json!(["echo 1 >version"]));
    let first = "echo 2 >version; git commit -qam edit; touch output";
    let second = "grep -qx 1 version; test -e output; git show HEAD:version | grep -x 0; git diff --cached --quiet";
    fixture.set_config("gates", json!({"a": first, "b": second}));
    fixture.run_plan(&[]).assert_exit_code(0);
}

#[test]
fn failure_in_any_line_or_pipeline_stage_fails_gate() {
    for gate in ["test ! -e U1.txt\necho checked\n", "test ! -e U1.txt | cat"] {
        assert_gate_rejects_unit(&create_fixture(&[], gate));
    }
}

#[test]
fn pipeline_failure_is_not_ignored_without_bash() {
    let mut fixture = create_fixture(&[], "test ! -e U1.txt | cat");
    let bin = fixture.root.join("without-bash");
    std::fs::create_dir(&bin).unwrap();
    for name in ["git", "sh", "cat", "cp", "ls", "grep", "sort", "sed", "paste"] {
        std::os::unix::fs::symlink(which::which(name).unwrap(), bin.join(name)).unwrap();
    }
    fixture.repo.env.insert("PATH".into(), bin.into());
    let output = fixture.run_plan(&[]);
    assert!(fixture.read_child_logs().contains(r#""type":"gate""#), "{}", output.stdout);
    assert_eq!(fixture.read_file_at("main", "U1.txt"), None);
}

#[test]
fn setup_and_gates_get_ci_variable_and_distinct_compose_project_names() {
    let script = "test $CI = 1; echo $COMPOSE_PROJECT_NAME >>$script_directory/names";
    let mut fixture = create_fixture(&[], "test $CI = 1");
    fixture.set_config("setup", json!([expand_stage(&fixture, script)]));
    fixture.run_plan(&[]).assert_exit_code(0);
    let names = read_fixture_file(&fixture, "names");
    // The baseline, the workspace and the unit's gate checkout.
    assert_eq!(names.lines().collect::<std::collections::BTreeSet<_>>().len(), 3, "{names}");
}

#[test]
fn failed_setup_is_retried_in_new_checkout() {
    let mut fixture = create_fixture(&[], "test ! -e partial");
    let setup =
        "test ! -e U1.txt || ! mkdir $script_directory/failed || { touch partial; exit 1; }";
    fixture.set_config("setup", json!([expand_stage(&fixture, setup)]));
    fixture.run_plan(&[]).assert_exit_code(0);
    let logs = fixture.read_child_logs();
    assert!(
        logs.contains("set-up failed; retrying") && !logs.contains("gate check failed"),
        "{logs}"
    );
}

#[test]
fn failed_gate_is_retried_after_other_gate_runs_finish() {
    let mut fixture = ProjectFixture::new(&["U1", "U2"]);
    let gate = "case $(git branch --show-current) in
        *u1*) touch $script_directory/busy $script_directory/started; while test -d $script_directory -a ! -e $script_directory/finish; do sleep 0.02; done; rm $script_directory/busy;;
        *u2*) test ! -e $script_directory/busy;;
        esac";
    fixture.set_config("gates", json!({"check": expand_stage(&fixture, gate)}));
    fixture.script_agent("U2", "coding", &["touch U2.txt; hold started"]);
    let runner = fixture.spawn_shipctl(&["run", PLAN_FILE]);
    wait_until("the retry waits", || {
        fixture.read_child_logs().contains("waiting for other gate runs")
    });
    fixture.write_file(fixture.script_directory.join("finish"), "");
    runner.wait().assert_exit_code(0);
    assert!(!fixture.list_calls().contains(&"U2 fix".into()));
}
