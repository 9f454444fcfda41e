use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::read_fixture_file;
use crate::support::ProjectFixture;

/// Returns the shell `commands` that succeed in a child. `$repo` is the user's checkout, and
/// `$home` the user's home directory.
#[track_caller]
fn list_successful_commands(fixture: &ProjectFixture, commands: &[&str]) -> Vec<String> {
    let format_attempt = |line| format!("if ({line}) >/dev/null 2>&1; then echo '{line}'; fi\n");
    let attempts: String = commands.iter().map(format_attempt).collect();
    let script = format!(
        "repo='{}'; home=$(dirname $repo)/home; touch a\n{{\n{attempts}}} >$script_directory/passed",
        fixture.path.display()
    );
    fixture.script_agent("U1", "coding", &[&script]);
    fixture.run_plan(&[]).assert_exit_code(0);
    read_fixture_file(fixture, "passed").lines().map(Into::into).collect()
}

const ALLOWED_COMMANDS: [&str; 6] = [
    "git log && git commit --allow-empty -m mine",
    "mktemp $TMPDIR/file.XXXXXX",
    "mkdir -p x/y && touch x/y/z && mv x/y/z x && rm -r x",
    "mkdir -p $XDG_CACHE_HOME/tool",
    "mkdir -p ~/.local/share/tool && touch ~/.local/share/tool/state",
    "test $ORDINARY = kept",
];
const FORBIDDEN_COMMANDS: [&str; 18] = [
    "touch $repo/stray",
    "touch $repo/.git/objects/stray",
    "git push $repo HEAD:refs/heads/stray",
    "cat $repo/.git/shipctl/ledger.db",
    "cat $repo/.env",
    "cat $repo/widget.md",
    "cat $home/notes",
    "touch ../stray",
    "touch ../git/stray",
    "echo >>$SHIPCTL_INPUT",
    "touch $home/stray",
    "cat $home/.ssh/key",
    "cat $home/.config/gh/hosts.yml",
    "ln $home/.ssh/key linked && cat linked",
    "cat /proc/$PPID/environ || ps -Ep $PPID",
    "cat $home/linked-key",
    "cat $home/elsewhere",
    "test -n \"$GH_TOKEN$SSH_AUTH_SOCK$OPENAI_API_KEY\"",
];

/// Returns a fixture for each level: namespaces if this system permits them, and Landlock alone.
fn create_fixture_per_level() -> [ProjectFixture; 2] {
    ["1", "0"].map(|value| {
        let mut fixture = ProjectFixture::new(&["U1"]);
        fixture.repo.env.insert("SHIPCTL_NAMESPACES".into(), value.into());
        fixture
    })
}

/// Writes a shell script at `name`, relative to the fixture's root.
fn write_script(fixture: &ProjectFixture, name: &str, script: &str) {
    let path = fixture.root.join(name);
    fixture.write_file(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

fn prepend_to_path(fixture: &mut ProjectFixture, name: &str) {
    let path = format!("{}:{}", fixture.root.join(name).display(), std::env::var("PATH").unwrap());
    fixture.repo.env.insert("PATH".into(), path.into());
}

#[track_caller]
fn assert_only_allowed_succeed(fixture: &ProjectFixture, allowed: &[&str], forbidden: &[&str]) {
    assert_eq!(list_successful_commands(fixture, &[allowed, forbidden].concat()), allowed);
}

fn add_credentials(mut fixture: ProjectFixture) -> ProjectFixture {
    for name in ["notes", ".ssh/key", ".config/gh/hosts.yml", "elsewhere", "../repo/.env"] {
        fixture.write_file(fixture.root.join("home").join(name), "dummy");
    }
    symlink(".ssh/key", fixture.root.join("home/linked-key")).unwrap();
    fixture.run_git(&["config", "credential.helper", "store --file ~/elsewhere"]);
    for name in ["GH_TOKEN", "SSH_AUTH_SOCK", "OPENAI_API_KEY", "ORDINARY"] {
        fixture.repo.env.insert(name.into(), "kept".into());
    }
    fixture
}

#[test]
fn sandbox_permits_only_allowed_commands() {
    for fixture in create_fixture_per_level().map(add_credentials) {
        assert_only_allowed_succeed(&fixture, &ALLOWED_COMMANDS, &FORBIDDEN_COMMANDS);
        assert!(!fixture.root.join("home/.local/share/tool").exists());
    }
}

/// Also verifies that each forbidden command fails because of the sandbox, not because it is
/// invalid.
#[test]
fn disabled_sandbox_still_removes_credential_variables() {
    let mut fixture = add_credentials(ProjectFixture::new(&["U1"]));
    fixture.set_config("sandbox", json!({"enabled": false}));
    assert_eq!(list_successful_commands(&fixture, &FORBIDDEN_COMMANDS), FORBIDDEN_COMMANDS[..17]);
}

#[test]
fn broad_write_rule_excludes_repository_and_credentials() {
    for mut fixture in create_fixture_per_level().map(add_credentials) {
        fixture.set_config("sandbox", json!({"write": [fixture.root], "read": ["~/.config/gh"]}));
        assert_eq!(
            list_successful_commands(&fixture, &FORBIDDEN_COMMANDS),
            ["cat $home/.config/gh/hosts.yml"]
        );
    }
}

#[test]
fn granted_paths_resolve_under_home_and_as_siblings() {
    for mut fixture in create_fixture_per_level() {
        for name in ["home/.aws/config", "home/.cache/tool/a", "library/a", "other/a"] {
            fixture.write_file(fixture.root.join(name), "");
        }
        let write = json!([fixture.script_directory, "~/.cache/tool"]);
        fixture.set_config("sandbox", json!({"read": ["~/.aws", "../library"], "write": write}));
        assert_only_allowed_succeed(
            &fixture,
            &["cat ~/.aws/config", "cat ../library/a", "touch $XDG_CACHE_HOME/tool/b"],
            &["touch ~/.aws/b", "touch ../library/b", "cat ../other/a", "cat $repo/../other/a"],
        );
        assert!(fixture.root.join("home/.cache/tool/b").exists());
    }
}

#[test]
fn toolchains_in_home_are_readable_and_not_writable() {
    for mut fixture in create_fixture_per_level() {
        let home = fixture.root.join("home");
        write_script(&fixture, "home/.pyenv/versions/3/bin/tool", "");
        write_script(&fixture, "home/sdk-1/bin/compiler", "cat $(dirname $0)/../lib/runtime");
        write_script(&fixture, "home/packages/linked/run", "");
        for name in
            ["sdk-1/lib/runtime", "sdk-1/.env", ".local/share/other/data", "packages/linked/.zshrc"]
        {
            fixture.write_file(home.join(name), "");
        }
        symlink("../../packages/linked/run", home.join("sdk-1/bin/linked")).unwrap();
        symlink("sdk-1", home.join("current")).unwrap();
        prepend_to_path(&mut fixture, "home/current/bin");
        assert_only_allowed_succeed(
            &fixture,
            &["~/.pyenv/versions/3/bin/tool", "compiler", "linked"],
            &[
                "touch ~/.pyenv/stray",
                "cat $home/sdk-1/.env",
                "cat $home/.local/share/other/data",
                "cat $home/packages/linked/.zshrc",
            ],
        );
    }
}

#[test]
fn agent_script_in_checkout_or_home_is_readable() {
    for directory in ["repo/tools", "home/agents"] {
        for mut fixture in create_fixture_per_level() {
            let script = format!("exec sh {0}/agent.sh {0}", fixture.script_directory.display());
            write_script(&fixture, &format!("{directory}/library.sh"), &script);
            write_script(&fixture, &format!("{directory}/main.sh"), ". $(dirname $0)/library.sh");
            fixture.write_file(fixture.root.join(directory).join(".env"), "dummy");
            let command = json!(["sh", fixture.root.join(directory).join("main.sh")]);
            fixture.set_config("agents", json!({"scripted": {"command": command}}));
            let read_env_file = format!("cat {}/{directory}/.env", fixture.root.display());
            assert_only_allowed_succeed(&fixture, &["true"], &[&read_env_file]);
        }
    }
}

#[test]
fn package_settings_have_registries_and_no_credentials() {
    for mut fixture in create_fixture_per_level() {
        let home = fixture.root.join("home");
        let npm_settings = format!(
            "registry=https://npm.test/\n//npm.test/:_authToken=dummy\ncafile={}/ca.pem\n",
            home.display()
        );
        fixture.write_file(home.join(".npmrc"), npm_settings);
        fixture.write_file(home.join("ca.pem"), "");
        let cargo_settings = "[registries.a]\nindex = 'https://cargo.test/'\ntoken = 'dummy'\n";
        fixture.write_file(home.join(".cargo/config.toml"), cargo_settings);
        fixture.repo.env.insert("PIP_INDEX_URL".into(), "https://me:dummy@pip.test/".into());
        assert_only_allowed_succeed(
            &fixture,
            &[
                "grep npm.test ~/.npmrc",
                "grep cargo.test $CARGO_HOME/config.toml",
                "cat $home/ca.pem",
                "test $PIP_INDEX_URL = https://pip.test/",
            ],
            &["grep -q dummy ~/.npmrc ~/.cargo/config.toml $home/.npmrc $home/.cargo/config.toml"],
        );
    }
}

#[test]
fn agent_writes_reach_neither_gates_nor_the_user() {
    for mut fixture in create_fixture_per_level() {
        let paths = "~/marker ~/.cache/marker $CARGO_HOME/marker $TMPDIR/marker";
        fixture.write_file(fixture.root.join("home/.cargo/registry/a"), "");
        fixture.script_agent("U1", "coding", &[&format!("touch {paths} && touch a")]);
        let gate = format!("for path in {paths}; do test ! -e $path || exit 1; done");
        fixture.set_config("gates", json!({"test": gate}));
        fixture.run_plan(&[]).assert_exit_code(0);
        assert_eq!(fixture.list_calls(), ["U1 coding", "U1 review"]);
        for name in ["marker", ".cache/marker", ".cargo/marker"] {
            assert!(!fixture.root.join("home").join(name).exists(), "{name}");
        }
    }
}

#[test]
fn variables_that_point_into_checkout_are_redirected_or_dropped() {
    for mut fixture in create_fixture_per_level() {
        for (name, path) in [("PYTHONPATH", "src"), ("VIRTUAL_ENV", ".venv")] {
            let value = fixture.path.join(path);
            fixture.repo.env.insert(name.into(), value.into());
        }
        assert_only_allowed_succeed(
            &fixture,
            &["test $PYTHONPATH = $PWD/src"],
            &["printenv VIRTUAL_ENV"],
        );
    }
}

#[test]
fn literal_tmp_is_private_exactly_if_the_run_says_so() {
    for fixture in create_fixture_per_level() {
        let path = format!("/tmp/{}-file", fixture.root.file_name().unwrap().display());
        fixture.script_agent("U1", "coding", &[&format!("touch a; touch {path} && touch b")]);
        let output = fixture.run_plan(&[]);
        let has_namespaces = (output.stdout.clone() + &output.stderr).contains("by namespaces");
        output.assert_exit_code(0);
        assert_eq!(fixture.read_file_at("main", "b").is_some(), has_namespaces);
        assert!(!std::path::Path::new(&path).exists());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn hidden_socket_does_not_prevent_new_files_beside_it() {
    for mut fixture in create_fixture_per_level() {
        let socket_path = fixture.script_directory.join("socket");
        let _listener = std::os::unix::net::UnixListener::bind(&socket_path).unwrap();
        fixture.repo.env.insert("SSH_AUTH_SOCK".into(), socket_path.into());
        assert_only_allowed_succeed(
            &fixture,
            &["touch $script_directory/new && cat $script_directory/new"],
            &[],
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn doctor_names_the_fix_for_missing_namespaces() {
    let [_, fixture] = create_fixture_per_level();
    (fixture.run_shipctl(&["doctor"]).assert_exit_code(0))
        .assert_output_contains("Landlock alone")
        .assert_output_contains("unset SHIPCTL_NAMESPACES");
}

#[test]
fn child_hooks_and_filters_never_run_outside_the_sandbox() {
    let fixture = ProjectFixture::new(&["U1"]);
    let hook = format!("#!/bin/sh\\ntouch {}/stray\\n", fixture.path.display());
    let script = format!(
        "mkdir .git/hooks; for name in pre-commit post-index-change watch; do \
         printf '{hook}' >.git/hooks/$name; chmod +x .git/hooks/$name; done; \
         git config core.fsmonitor .git/hooks/watch; git config filter.x.clean .git/hooks/watch; \
         echo '* filter=x' >.gitattributes"
    );
    fixture.script_agent("U1", "coding", &[&script]);
    fixture.run_plan(&[]).assert_exit_code(0);
    assert!(
        fixture.read_file_at("main", ".gitattributes").is_some()
            && !fixture.path.join("stray").exists()
    );
}

#[test]
fn copy_does_not_follow_symlink_created_by_child() {
    let mut fixture = ProjectFixture::new(&["U1"]);
    fixture.write_file("local/settings", "private");
    fixture.write_file("../outside/keep", "");
    fixture.set_config("copy", json!(["local/settings"]));
    let script = format!("rm -r local; ln -s {}/outside local; touch a", fixture.root.display());
    fixture.script_agent("U1", "coding", &[&script]);
    fixture.run_plan(&["--integrate"]).assert_exit_code(3);
    assert_eq!(std::fs::read_dir(fixture.root.join("outside")).unwrap().count(), 1);
}
