//! A temporary repository with its own home directory and no inherited settings.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub const BINARY: &str = env!("CARGO_BIN_EXE_shipctl");

pub struct TestRepo {
    _temp_directory: tempfile::TempDir,
    /// The parent directory of the checkout and the home directory.
    pub root: PathBuf,
    pub path: PathBuf,
    pub env: BTreeMap<String, OsString>,
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct CommandOutput {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl TestRepo {
    pub fn new() -> Self {
        Self::init(&[])
    }

    /// Creates a repository on `main`, passing `args` to `git init`.
    pub fn init(args: &[&str]) -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = temp_directory.path().canonicalize().unwrap();
        let (path, home) = (root.join("repo"), root.join("home"));
        fs::create_dir(&path).unwrap();
        fs::create_dir(&home).unwrap();
        let env = BTreeMap::from([
            ("PATH".into(), std::env::var_os("PATH").unwrap()),
            ("HOME".into(), home.into()),
            ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
            ("NO_COLOR".into(), "1".into()),
        ]);
        let repo = Self { _temp_directory: temp_directory, root, path, env };
        repo.run_git(&[&["init", "-q", "-b", "main", "--template="], args].concat());
        repo.run_git(&["config", "user.name", "Dev"]);
        repo.run_git(&["config", "user.email", "dev@example.com"]);
        repo
    }

    /// Builds a command that runs `program` in the checkout, with the isolated environment.
    pub fn build_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.path).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn run_git(&self, args: &[&str]) -> String {
        CommandOutput::from_command(self.build_command("git").args(args))
            .assert_exit_code(0)
            .stdout
            .trim()
            .to_owned()
    }

    #[track_caller]
    pub fn run_shipctl(&self, args: &[&str]) -> CommandOutput {
        CommandOutput::from_command(self.build_command(BINARY).args(args))
    }

    pub fn write_file(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read_file(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path.join(name)).unwrap()
    }

    /// Writes `files`, commits the whole checkout, and returns the commit id.
    #[track_caller]
    pub fn commit_files(&self, message: &str, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            self.write_file(name, content);
        }
        self.run_git(&["add", "-A"]);
        self.run_git(&["commit", "-q", "--allow-empty", "-m", message]);
        self.run_git(&["rev-parse", "HEAD"])
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn from_command(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let decode_lossy = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let result = Self {
            exit_code: output.status.code(),
            stdout: decode_lossy(&output.stdout),
            stderr: decode_lossy(&output.stderr),
        };
        assert!(!result.stderr.contains("panicked at"), "{}", result.stderr);
        result
    }

    #[track_caller]
    pub fn assert_exit_code(self, expected: i32) -> Self {
        assert_eq!(self.exit_code, Some(expected), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr contains `expected`.
    #[track_caller]
    pub fn assert_output_contains(self, expected: &str) -> Self {
        assert!(
            self.stdout.contains(expected) || self.stderr.contains(expected),
            "no {expected:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.stdout, self.stderr))
    }
}

/// Polls `condition` until it is true. The timeout only prevents a broken test from hanging.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
