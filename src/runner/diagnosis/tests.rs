//! The diagnosis rules, on the error messages of real programs.

use std::path::{Path, PathBuf};

use super::rules::{Host, find_causes, select_mismatches};
use crate::config::Config;
use crate::model::FailureCause::{self, *};

struct FakeHost;

impl Host for FakeHost {
    fn list_withheld_variables(&self) -> Vec<String> {
        ["SHOP_LICENSE_KEY", "NPM_TOKEN", "TOKEN"].map(String::from).into()
    }

    fn find_program(&self, program: &str) -> Option<PathBuf> {
        match program {
            "node" => Some("/usr/bin/node".into()),
            "pytest" => Some("/home/dev/app/.venv/bin/pytest".into()),
            _ => None,
        }
    }

    fn get_checkout(&self) -> &Path {
        Path::new("/home/dev/app")
    }

    fn has_ungranted_file(&self, path: &Path) -> bool {
        ["~/.npmrc", "~/.netrc"].map(Path::new).contains(&path)
    }

    fn is_untracked_file(&self, path: &Path) -> bool {
        [".env", "config/local.yml", "node_modules/a/index.js"].map(Path::new).contains(&path)
    }

    fn is_hidden(&self, path: &Path) -> bool {
        ["/home/dev/My Data/a.csv", "/home/dev/.toolrc", "/home/dev/lib", "/home/dev/out"]
            .map(Path::new)
            .contains(&path)
    }

    fn find_write_grant(&self, path: &Path) -> Option<PathBuf> {
        ["/srv/cache", "/home/dev/out"]
            .map(PathBuf::from)
            .into_iter()
            .find(|grant| path.starts_with(grant))
    }

    fn translate_path(&self, path: &Path) -> PathBuf {
        path.strip_prefix("/checkout").unwrap_or(path).into()
    }
}

#[track_caller]
fn assert_cause(outputs: &[&str], expected: FailureCause) {
    for output in outputs {
        assert_eq!(
            find_causes("make test", output, &FakeHost),
            std::slice::from_ref(&expected),
            "{output}"
        );
    }
}

#[test]
fn missing_program_is_named() {
    let outputs = [
        "/bin/sh: 1: cc: not found\n(exit status: 127)",
        "bash: line 1: cc: command not found",
        "zsh:1: command not found: cc",
        "/usr/bin/env: ‘cc’: No such file or directory",
        "make[1]: cc: No such file or directory",
        "Error: spawn cc ENOENT",
        "exec: \"cc\": executable file not found in $PATH",
        "\u{1b}[31merror\u{1b}[0m: linker `cc` not found",
        "sh: cc: not found\nsh: cc: not found",
    ];
    assert_cause(&outputs, MissingProgram("cc".into()));
}

#[test]
fn program_in_the_checkout_is_not_reported_as_missing() {
    let (program, path) = ("pytest".into(), "/home/dev/app/.venv/bin/pytest".into());
    assert_cause(&["sh: 1: pytest: not found"], ProgramInCheckout { program, path });
}

#[test]
fn withheld_variable_is_found_in_the_output_or_the_command() {
    let outputs = ["KeyError: 'SHOP_LICENSE_KEY'", "shop_license_key\n  Field required"];
    assert_cause(&outputs, WithheldVariable("SHOP_LICENSE_KEY".into()));
    let causes = find_causes("test -n \"$NPM_TOKEN\"", "", &FakeHost);
    assert_eq!(causes, [WithheldVariable("NPM_TOKEN".into())]);
}

#[test]
fn refused_path_is_classified_by_operation() {
    let reads = [
        "cat: /home/dev/.toolrc: Permission denied",
        "Error: ENOENT: no such file or directory, open '/home/dev/.toolrc'",
    ];
    assert_cause(&reads, UnreadablePath("/home/dev/.toolrc".into()));
    assert_cause(
        &["PermissionError: [Errno 13] Permission denied: '/home/dev/My Data/a.csv'"],
        UnreadablePath("/home/dev/My Data/a.csv".into()),
    );
    assert_cause(&["sh: 1: cd: can't cd to ../lib/src"], UnreadablePath("../lib".into()));
    let writes = [
        "mkdir: cannot create directory ‘/srv/cache/a’: Read-only file system",
        "PermissionError: [Errno 13] Permission denied: '/srv/cache/a'",
    ];
    assert_cause(&writes, UnwritablePath("/srv/cache".into()));
    assert_cause(
        &["sh: 1: cannot create /home/dev/out/log: Directory nonexistent"],
        UnwritablePath("/home/dev/out".into()),
    );
}

#[test]
fn untracked_file_is_named() {
    let outputs = [
        "sh: 1: .: cannot open ./.env: No such file",
        "ENOENT: no such file or directory, open '/checkout/.env'",
        "cat: /home/dev/app/.env: Permission denied",
    ];
    assert_cause(&outputs, UntrackedFile(".env".into()));
}

#[test]
fn registry_refusal_names_the_users_credentials() {
    let build_cause =
        |file: Option<&str>| RegistryRefused { credentials_file: file.map(Into::into) };
    let outputs =
        ["npm error code E401", "ERR_PNPM_FETCH_403  GET https://npm.example/a: Forbidden"];
    assert_cause(&outputs, build_cause(Some("~/.npmrc")));
    assert_cause(&["WARNING: 401 Error, Credentials not correct"], build_cause(Some("~/.netrc")));
    assert_cause(&["no token found for `corp`, please run `cargo login`"], build_cause(None));
    assert_cause(
        &["npm error code E401\nNPM_TOKEN is unset"],
        WithheldVariable("NPM_TOKEN".into()),
    );
}

#[test]
fn ordinary_failures_have_no_diagnosis() {
    for output in [
        "AssertionError: expected 3, got 4",
        "SyntaxError: Unexpected token",
        "MY_SHOP_LICENSE_KEY_2 is unset",
        "GET /users: 404: not found",
        "Error: user: not found",
        "expected 200, got 401 Unauthorized",
        "npm error code E403\nthe sandbox refused npm.example:443",
        "sh: 1: node: not found",
        "cat: /etc/shadow: Permission denied",
        "cat: /srv/cache/a: No such file or directory",
        "mkdir: cannot create directory '/srv/cache/a/b': No such file or directory",
        "cat: missing.txt: No such file or directory",
        "Cannot find module './node_modules/a/index.js'",
        "loaded /home/dev/.toolrc\nPermission denied",
    ] {
        assert_eq!(find_causes("make test", output, &FakeHost), [], "{output}");
    }
}

#[test]
fn toolchain_mismatch_is_not_attributed_to_another_ecosystem() {
    let build_mismatch = |program: &str| ToolchainMismatch {
        program: program.into(),
        installed: "26.1.0".into(),
        pinned: "20".into(),
        file: ".tool-versions".into(),
    };
    let mismatches = ["node", "python3"].map(build_mismatch);
    assert_eq!(select_mismatches("cd web && npm test", &mismatches), mismatches[..1]);
    assert_eq!(select_mismatches(".venv/bin/python -m pytest", &mismatches), mismatches[1..]);
    assert_eq!(select_mismatches("make test", &mismatches), mismatches);
    assert_eq!(select_mismatches("cargo test", &mismatches), []);
    assert_eq!(select_mismatches("uv run pytest", &mismatches), []);
}

#[test]
fn suggested_lines_are_valid_configuration() {
    let parse_fix = |cause: FailureCause| -> Config {
        yaml_serde::from_str(cause.describe_fix().split('`').nth(1).unwrap()).unwrap()
    };
    let path = PathBuf::from("/home/dev/a, b: [c] #d");
    assert_eq!(parse_fix(WithheldVariable("NPM_TOKEN".into())).sandbox.env, ["NPM_TOKEN"]);
    assert_eq!(parse_fix(UnreadablePath(path.clone())).sandbox.read, [path]);
    assert_eq!(parse_fix(UnwritablePath("/srv/a".into())).sandbox.write, [Path::new("/srv/a")]);
    assert_eq!(parse_fix(UntrackedFile(".env".into())).copy, [Path::new(".env")]);
}
