//! The Seatbelt backend, through `sandbox-exec`. The last matching rule in a profile applies.
#![cfg_attr(not(target_os = "macos"), allow(dead_code))]

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

#[cfg(target_os = "linux")]
use super::namespaces::Namespaces;
#[cfg(not(target_os = "linux"))]
use super::no_namespaces::Namespaces;
use super::policy::SandboxPolicy;

const SANDBOX_EXEC_PATH: &str = "/usr/bin/sandbox-exec";

/// LaunchServices, Apple events and launchd would each start a process outside the sandbox.
const PROFILE_HEADER: &str = r##"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper"))
(allow file-write* (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
(deny signal)
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target same-sandbox))
(deny lsopen)
(deny appleevent-send)
(deny job-creation)
(deny mach-lookup (global-name "com.apple.coreservices.appleevents" "com.apple.pasteboard.1"))
"##;

/// Bun opens every ancestor of the workspace. A bare `mktemp`, `xcrun`, Foundation, clang's module
/// cache and MSBuild ignore `TMPDIR`.
const PROFILE_FOOTER: &str = r##"(allow file-read-data (vnode-type DIRECTORY))
(allow file-read-data file-write* network-outbound
  (regex #"^/private/var/folders/[^/]+/[^/]+/T/(tmp[.]|xcrun_db|TemporaryItems)")
  (regex #"^/private/var/folders/[^/]+/[^/]+/C/(clang|org[.]llvm[.]clang|mds)")
  (regex #"^/private/tmp/MSBuild[0-9]+$"))
"##;

/// `ps` is setuid, so it runs only outside the sandbox, where it can print the environment of the
/// user's other processes. It is therefore exempt only if the policy names it.
const PS_PATH: &str = "/bin/ps";
const PS_EXEMPTION: &str = "(allow process-exec (with no-sandbox) (literal \"/bin/ps\"))\n";

/// Creates sandboxed commands. Paths are passed as parameters, so their characters are never parsed
/// as profile syntax.
pub(crate) struct Confiner {
    profile: String,
    parameters: Vec<OsString>,
}

pub(crate) fn detect_mechanism() -> Result<&'static str> {
    ensure!(
        Path::new(SANDBOX_EXEC_PATH).exists(),
        "children cannot be confined: {SANDBOX_EXEC_PATH} is missing"
    );
    Ok("Seatbelt")
}

impl Confiner {
    pub(crate) fn new(
        policy: &SandboxPolicy,
        _namespaces: Option<&Namespaces>,
        _working_directory: &Path,
    ) -> Result<Self> {
        detect_mechanism().map(|_| Self::from_policy(policy))
    }

    pub(crate) fn create_command(&self, program: &OsStr) -> Command {
        let mut command = Command::new(SANDBOX_EXEC_PATH);
        command.arg("-p").arg(&self.profile).args(&self.parameters).arg("--").arg(program);
        command
    }

    fn from_policy(policy: &SandboxPolicy) -> Self {
        let rule_groups = [
            (&policy.hidden, "deny file-read-data file-write* network-outbound"),
            (&policy.read, "allow file-read-data network-outbound"),
            (&policy.write, "allow file-read-data file-write* network-outbound"),
        ];
        let mut rules: Vec<(&PathBuf, &str)> = (rule_groups.into_iter())
            .flat_map(|(paths, rule)| paths.iter().map(move |path| (path, rule)))
            .collect();
        rules.sort_by_key(|(path, _)| path.components().count());

        let mut confiner = Self { profile: PROFILE_HEADER.into(), parameters: Vec::new() };
        for (index, (path, rule)) in rules.into_iter().enumerate() {
            confiner.profile += &format!("({rule} (subpath (param \"P{index}\")))\n");
            let mut parameter = OsString::from(format!("-DP{index}="));
            parameter.push(path);
            confiner.parameters.push(parameter);
        }
        confiner.profile += PROFILE_FOOTER;
        if policy.read.iter().any(|path| path == Path::new(PS_PATH)) {
            confiner.profile += PS_EXEMPTION;
        }
        confiner
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deeper_rules_come_later_and_paths_stay_out_of_the_profile() {
        let confiner = Confiner::from_policy(&SandboxPolicy {
            hidden: vec!["/home/.ssh".into(), "/home/a \"b\"".into()],
            read: vec!["/home/.ssh".into()],
            write: vec!["/home".into()],
            ..SandboxPolicy::default()
        });
        let paths = ["-DP0=/home", "-DP1=/home/.ssh", "-DP2=/home/a \"b\"", "-DP3=/home/.ssh"];
        assert_eq!(confiner.parameters, paths);
        let actions: Vec<_> = confiner.profile[PROFILE_HEADER.len()..]
            .lines()
            .take(4)
            .map(|rule| &rule[1..5])
            .collect();
        assert_eq!(actions, ["allo", "deny", "deny", "allo"]);
        assert!(!confiner.profile.contains("/home"));
    }

    #[test]
    fn ps_is_exempt_only_if_the_policy_names_it() {
        let mut policy = SandboxPolicy::default();
        assert!(!Confiner::from_policy(&policy).profile.contains("no-sandbox"));
        policy.read.push(PS_PATH.into());
        assert!(Confiner::from_policy(&policy).profile.ends_with(PS_EXEMPTION));
    }
}
