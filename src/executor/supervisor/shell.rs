//! The shell and the variables of services, set-up and gates.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::executor::confinement::{Confinement, Launcher};
use crate::text::compute_digest;

/// By default, Poetry and Pipenv keep a virtual environment outside the checkout, where it would
/// outlive the checkout. With `CI`, Cargo disables incremental compilation, which warm starts need.
const CI_VARIABLES: [(&str, &str); 4] = [
    ("CI", "1"),
    ("CARGO_BUILD_INCREMENTAL", "true"),
    ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
    ("PIPENV_VENV_IN_PROJECT", "1"),
];

/// Runs `$1` with bash if it is installed. Otherwise `sh` runs it, with `pipefail` if it has that
/// option. The lookup is in the sandbox, where the user's own bash may be unreadable.
const SHELL_SCRIPT: &str = r#"
if command -v bash >/dev/null 2>&1; then exec bash --noprofile --norc -e -o pipefail -c -- "$1"; fi
if (set -o pipefail) 2>/dev/null; then exec /bin/sh -e -o pipefail -c -- "$1"; fi
case $1 in *[!\|]\|[!\|]*)
    echo "shipctl: bash is not installed and /bin/sh has no pipefail option, so a failure in a pipeline would be ignored. Install bash, or move the pipeline to a script." >&2
    exit 127
esac
exec /bin/sh -e -c -- "$1"
"#;

/// Runs command lines as CI systems do: the first failing command fails the line.
pub(super) struct Shell {
    launcher: Launcher,
    go_flags: OsString,
    /// The variables that the agent gets too.
    pub shared_variables: Vec<(String, String)>,
}

impl Shell {
    /// `checkout_id` determines the Compose project name, which otherwise derives from the name of
    /// the working directory.
    pub(super) fn new(
        confinement: &Confinement,
        readable_paths: &[PathBuf],
        checkout_id: &str,
    ) -> Result<Self> {
        let project_name = format!("shipctl-{}", compute_digest(checkout_id, 12));
        // Go's cache is shared between checkouts, and a cached test result does not depend on the
        // files that the test's subprocesses read. The user's flags come last and take precedence.
        let mut go_flags = OsString::from("-count=1 ");
        go_flags.extend(confinement.get_variable("GOFLAGS"));
        Ok(Self {
            go_flags,
            launcher: confinement.create_launcher(readable_paths, &[])?,
            shared_variables: vec![("COMPOSE_PROJECT_NAME".into(), project_name)],
        })
    }

    pub(super) fn create_command(&self, command_line: &str) -> Command {
        let mut command = self.launcher.create_command("/bin/sh");
        command.args(["-c", SHELL_SCRIPT, "sh", command_line]);
        command.envs(CI_VARIABLES).envs(self.shared_variables.iter().cloned());
        command.env("GOFLAGS", &self.go_flags);
        // bash would source this file, which can set withheld variables.
        command.env_remove("BASH_ENV");
        command
    }
}
