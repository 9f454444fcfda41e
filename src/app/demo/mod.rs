//! The demo: runs a plan with a scripted agent, kills the runner, resumes, and checks the result.

mod checks;
mod repository;

use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use nix::sys::signal::{SigHandler, Signal, signal};

pub(crate) use self::checks::DemoCheck;
pub(crate) use self::repository::{DemoRepository, PLAN_FILE};
use crate::agent::Activity;
use crate::executor;
use crate::git::Git;
use crate::ledger::Ledger;
use crate::process::get_executable_path;

/// The line that the last unit's agent prints before it blocks until the runner is killed.
const BLOCKED_AGENT_OUTPUT: &str = "Think about tests";

/// An action that the demo takes in place of the user.
pub(crate) enum DemoAction {
    Run,
    Kill { pid: u32 },
    Resume,
}

pub(crate) enum DemoOutcome {
    Finished(Vec<DemoCheck>),
    /// A runner exited before the plan was done.
    RunnerExited(ExitStatus),
}

/// Runs the demo in `repository`, and passes each action to `report_action`. The runners write to
/// this process's stdout and stderr.
pub(crate) fn run_demo(
    repository: &DemoRepository,
    report_action: impl Fn(DemoAction),
) -> Result<DemoOutcome> {
    install_noop_sigint_handler()?;
    report_action(DemoAction::Run);
    let mut runner = repository.build_shipctl_command(&["run", PLAN_FILE])?.spawn()?;
    let early_exit = wait_for_last_unit(&repository.git, &mut runner);
    runner.kill()?;
    runner.wait()?;
    let killed_at = Timestamp::now();
    if !matches!(early_exit, Ok(None)) {
        repository.unblock_agent();
    }
    if let Some(status) = early_exit? {
        return Ok(DemoOutcome::RunnerExited(status));
    }
    report_action(DemoAction::Kill { pid: runner.id() });

    report_action(DemoAction::Resume);
    repository.unblock_agent();
    let status = repository.build_shipctl_command(&["resume"])?.status()?;
    if !status.success() {
        return Ok(DemoOutcome::RunnerExited(status));
    }
    let ledger = Ledger::open_or_create(&repository.git)?;
    checks::run_checks(&repository.git, &ledger, killed_at).map(DemoOutcome::Finished)
}

/// Returns the directory of this executable, unless `shipctl` on PATH already resolves to it.
pub(crate) fn find_missing_path_entry() -> Result<Option<PathBuf>> {
    let executable = get_executable_path()?.canonicalize()?;
    let is_on_path = which::which("shipctl")
        .is_ok_and(|path| path.canonicalize().is_ok_and(|path| path == executable));
    Ok(executable.parent().filter(|_| !is_on_path).map(Path::to_owned))
}

/// Keeps this process alive on Ctrl-C, which also reaches the runner, until the runner has stopped
/// its children.
fn install_noop_sigint_handler() -> Result<()> {
    extern "C" fn ignore_signal(_: i32) {}
    // SAFETY: the handler does nothing.
    unsafe { signal(Signal::SIGINT, SigHandler::Handler(ignore_signal)) }?;
    Ok(())
}

/// Waits until the last unit's agent blocks. Returns the runner's exit status if it exits first.
fn wait_for_last_unit(git: &Git, runner: &mut Child) -> Result<Option<ExitStatus>> {
    let (mut ledger, mut is_blocked) = (None, false);
    while !is_blocked {
        std::thread::sleep(Duration::from_millis(50));
        if let Some(status) = runner.try_wait()? {
            return Ok(Some(status));
        }
        let Some(ledger) = &ledger else {
            ledger = Ledger::open(git)?;
            continue;
        };
        if let Some(step) = ledger
            .get_unit(&checks::build_unit_ref("U4"))?
            .as_ref()
            .and_then(|unit| unit.get_state().get_step())
        {
            executor::read_log(git, &ledger.read_id()?, &step.key, 0, &mut |line| {
                is_blocked |= matches!(line.activity, Activity::Output { text } if text == BLOCKED_AGENT_OUTPUT);
            })?;
        }
    }
    Ok(None)
}
