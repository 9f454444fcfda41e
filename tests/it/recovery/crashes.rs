//! `kill -9` before and after each ledger write and each external effect.
//!
//! Only a debug build has the hook that these tests use.
#![cfg(debug_assertions)]

use super::scenario::{FinalState, Scenario, select_recovery_command};
use crate::support::{BINARY, CommandOutput, PLAN_FILE, ProjectFixture};

/// Returns whether the command reached `crash_point` and was killed there.
fn run_until_crash_point(project: &ProjectFixture, crash_point: usize, args: &[&str]) -> bool {
    let output = CommandOutput::from_command(
        project.build_command(BINARY).args(args).env("SHIPCTL_CRASH_AT", crash_point.to_string()),
    );
    let was_killed = output.exit_code.is_none();
    assert!(was_killed || output.exit_code == Some(0), "{output:?}");
    was_killed
}

/// Kills one run at each of `points`, until a run finishes without reaching its crash point.
fn sweep_crash_points(scenario: Scenario, points: impl Iterator<Item = usize>) {
    let (expected, mut kill_count) = (scenario.run_without_faults(), 0);
    for crash_point in points {
        let project = scenario.create_project();
        if !run_until_crash_point(&project, crash_point, &["run", PLAN_FILE]) {
            break;
        }
        eprintln!("{scenario:?}: killed at point {crash_point}");
        project.run_shipctl(select_recovery_command(&project)).assert_exit_code(0);
        assert_eq!(
            FinalState::collect_from(&project),
            expected,
            "{scenario:?}, killed at point {crash_point}"
        );
        kill_count += 1;
    }
    assert!(kill_count > 3, "the hook fired only {kill_count} times");
}

#[test]
fn run_recovers_from_sampled_crash_points() {
    sweep_crash_points(Scenario::Sequential, (1..).step_by(15));
}

#[test]
fn run_recovers_from_repeated_crashes() {
    for scenario in [Scenario::Sequential, Scenario::Concurrent] {
        let (project, mut kill_count) = (scenario.create_project(), 0);
        let mut args: &[&str] = &["run", PLAN_FILE];
        // A runner passes a few crash points while it resumes its steps, so some runs must get
        // further than that.
        while run_until_crash_point(&project, 5 + kill_count % 23, args) {
            (args, kill_count) = (&["resume"], kill_count + 1);
            assert!(kill_count < 500, "{scenario:?} makes no progress");
        }
        assert!(kill_count > 10, "the hook fired only {kill_count} times");
        assert_eq!(
            FinalState::collect_from(&project),
            scenario.run_without_faults(),
            "{scenario:?}"
        );
    }
}

#[test]
#[ignore = "takes minutes; run .ci/crash-sweep"]
fn sequential_run_recovers_from_every_crash_point() {
    sweep_crash_points(Scenario::Sequential, 1..);
}

#[test]
#[ignore = "takes minutes; run .ci/crash-sweep"]
fn concurrent_run_recovers_from_every_crash_point() {
    sweep_crash_points(Scenario::Concurrent, 1..);
}
