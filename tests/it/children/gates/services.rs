use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde_json::json;

use super::{assert_gate_rejects_unit, create_fixture, expand_stage};
use crate::children::read_fixture_file;

/// The sandbox may refuse the signal, which also shows that the process exists.
const IS_RUNNING: &str = "test -z \"$(kill -0 $(cat $TMPDIR/pid) 2>&1 | grep -i 'no such')\"";

#[test]
fn service_runs_during_setup_agents_and_gates_and_is_then_stopped() {
    let server = "sh -c 'echo $$ >>$script_directory/pids; echo $$ >$TMPDIR/pid; exec sleep 600'";
    for run_command in [server.to_owned(), format!("{server} &")] {
        let mut fixture = create_fixture(&[], "");
        let run_command = expand_stage(&fixture, &run_command);
        fixture.set_config(
            "services",
            json!({"db": {"run": run_command, "ready": "test -s $TMPDIR/pid"}}),
        );
        // The leftover process must not make the supervisor wait, nor stop the service.
        fixture.set_config("setup", json!([format!("{IS_RUNNING}; sleep 600 &")]));
        fixture.set_config("gates", json!({"a": IS_RUNNING, "b": IS_RUNNING}));
        let script = format!("{IS_RUNNING} && test $SHIPCTL_PORT_DB -gt 0 && touch seen");
        fixture.script_agent("U1", "coding", &[&script]);
        fixture.run_plan(&[]).assert_exit_code(0);
        assert!(fixture.read_file_at("main", "seen").is_some());
        for pid in read_fixture_file(&fixture, "pids").lines() {
            assert!(kill(Pid::from_raw(pid.parse().unwrap()), None).is_err(), "{run_command}");
        }
    }
}

#[test]
fn service_that_exits_or_is_never_ready_blocks_with_its_output() {
    for (service, expected_cause) in [
        (json!({"run": "echo OUT-$((6*7)); exit 1", "ready": "false"}), "service db failed"),
        (
            json!({"run": "echo OUT-$((6*7)); sleep 600", "ready": "sleep 600", "timeout": "1s"}),
            "service db is not ready",
        ),
    ] {
        let mut fixture = create_fixture(&[], "true");
        fixture.set_config("services", json!({"db": service}));
        fixture
            .run_plan(&[])
            .assert_exit_code(3)
            .assert_output_contains(expected_cause)
            .assert_output_contains("OUT-42");
    }
}

#[test]
fn gate_fails_if_service_crashes_while_it_runs() {
    let crash =
        format!("test ! -e U1.txt || {{ touch crash; while {IS_RUNNING}; do sleep 0.02; done; }}");
    let mut fixture = create_fixture(&[], &crash);
    let server = "echo $$ >$TMPDIR/pid; until test -e crash; do sleep 0.02; done; exit 1";
    fixture.set_config("services", json!({"db": {"run": server, "ready": "test -s $TMPDIR/pid"}}));
    assert_gate_rejects_unit(&fixture);
}
