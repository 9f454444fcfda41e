//! Tests of the checks that run before any child starts.

use serde_json::json;

use super::fake::TOKEN;
use super::{GithubFixture, write_executable};

#[track_caller]
fn assert_preflight_fails(fixture: &GithubFixture, expected_message: &str) {
    let output = fixture
        .run_plan(&[])
        .assert_exit_code(2)
        .assert_output_contains(expected_message)
        .assert_output_contains("hint:");
    assert!(!output.stderr.contains(TOKEN));
    assert_eq!(fixture.list_calls(), [""; 0]);
}

/// Puts a fake `gh` that runs `script` first on `PATH`.
fn install_fake_gh(fixture: &mut GithubFixture, script: &str) {
    let bin_directory = fixture.root.join("bin");
    write_executable(&bin_directory.join("gh"), script);
    let path = format!("{}:{}", bin_directory.display(), std::env::var("PATH").unwrap());
    fixture.project.repo.env.insert("PATH".into(), path.into());
}

#[test]
fn missing_rejected_or_read_only_token_stops_run() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.lock_state().can_push = false;
    assert_preflight_fails(&fixture, "the token has read-only access");
    fixture.set_github_config(json!({"repo": "acme/other"}));
    assert_preflight_fails(&fixture, "the token cannot read acme/other");
    fixture.project.repo.env.insert("GH_TOKEN".into(), "expired".into());
    assert_preflight_fails(&fixture, "refused the token from GH_TOKEN");
    fixture.project.repo.env.remove("GH_TOKEN");
    install_fake_gh(&mut fixture, "exit 1");
    assert_preflight_fails(&fixture, "there is no token");
}

#[test]
fn token_is_read_from_gh_or_either_variable() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.project.repo.env.insert("GH_TOKEN".into(), " ".into());
    install_fake_gh(
        &mut fixture,
        &format!(r#"[ "$*" = "auth token --hostname 127.0.0.1" ] && echo {TOKEN}"#),
    );
    fixture
        .run_plan(&["--dry-run"])
        .assert_exit_code(0)
        .assert_output_contains("push to origin and open pull requests on acme/app");
    install_fake_gh(&mut fixture, "exit 1");
    fixture.project.repo.env.insert("GITHUB_TOKEN".into(), format!("{TOKEN}\n").into());
    fixture.run_plan(&["--dry-run"]).assert_exit_code(0);
    assert!(fixture.lock_state().requests.iter().all(|request| request.method == "GET"));
}

#[test]
fn base_ahead_of_remote_stops_run() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.commit_files("not pushed", &[("local.txt", "")]);
    assert_preflight_fails(&fixture, "main is ahead of origin");
    fixture
        .run_plan(&["--base", "new"])
        .assert_exit_code(2)
        .assert_output_contains("a commit that origin lacks");
    fixture.run_git(&["switch", "-qc", "topic"]);
    assert_preflight_fails(&fixture, "origin has no branch topic");
}

#[test]
fn missing_base_is_created_and_stale_base_uses_remote_head() {
    let fixture = GithubFixture::new(&["U1"]);
    fixture.lock_state().push_commit("main", "upstream.txt", "upstream");
    fixture.run_plan(&["--base", "next"]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().read_file("next", "U1.txt").as_deref(), Some("U1"));
    fixture.run_plan(&["--id", "again", "--base", "main"]).assert_exit_code(0);
    assert!(fixture.get_call("U1", "coding", 2).workspace_entries.contains(&"upstream.txt".into()));
}

#[test]
fn local_forge_overrides_github_remote() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.project.set_config("forge", "local");
    fixture.run_plan(&[]).assert_exit_code(0).assert_output_contains("nothing is pushed");
    assert_eq!(fixture.list_landed_messages(), ["feat: build U1"]);
    assert!(fixture.lock_state().requests.is_empty());
}

#[test]
fn redirect_of_renamed_repository_is_followed() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"repo": "acme/old-name"}));
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().list_base_messages(), ["feat: build U1"]);
}

#[test]
fn git_without_credentials_uses_token_without_storing_it() {
    let fixture = GithubFixture::new(&["U1"]).with_http_remote();
    fixture.run_git(&["config", "credential.helper", "store"]);
    fixture.script_agent("U1", "coding", &["env >U1.txt"]);
    let output = fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().list_base_messages(), ["feat: build U1"]);
    assert!(!fixture.lock_state().read_file("main", "U1.txt").unwrap().contains(TOKEN));
    assert!(!output.stderr.contains(TOKEN));
    let grep_output =
        fixture.build_command("grep").args(["-rl", TOKEN]).arg(&fixture.root).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&grep_output.stdout), "");
}

#[test]
fn ssh_remote_selects_forge_and_repository() {
    let mut fixture = GithubFixture::new(&["U1"]);
    let (ssh, bare_path) = (fixture.root.join("ssh"), fixture.root.join("origin.git"));
    write_executable(
        &ssh,
        &format!(
            r#"for last; do :; done; exec git "$(echo "$last" | cut -d' ' -f1 | cut -c5-)" {}"#,
            bare_path.display()
        ),
    );
    fixture.run_git(&["config", "core.sshCommand", ssh.to_str().unwrap()]);
    fixture.run_git(&["remote", "set-url", "origin", "git@github.com:acme/app.git"]);
    fixture.set_github_config(json!({"repo": null}));
    fixture.project.repo.env.insert("GH_HOST".into(), "127.0.0.1".into());
    fixture.run_plan(&[]).assert_exit_code(0);
    assert_eq!(fixture.lock_state().list_base_messages(), ["feat: build U1"]);

    fixture.project.set_config("github", serde_json::Value::Null);
    fixture.project.repo.env.remove("GH_TOKEN");
    install_fake_gh(&mut fixture, "exit 1");
    fixture
        .run_plan(&[])
        .assert_exit_code(2)
        .assert_output_contains("acme/app is on github.com, and there is no token");
}

#[test]
fn ssh_host_alias_is_resolved() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.run_git(&["remote", "set-url", "origin", "git@work:acme/app.git"]);
    fixture.project.set_config("github", serde_json::Value::Null);
    fixture.project.repo.env.remove("GH_TOKEN");
    install_fake_gh(&mut fixture, "exit 1");
    let ssh = r#"[ "$*" = "-G -- work" ] && printf 'user git\nhostname ssh.github.com\n'"#;
    write_executable(&fixture.root.join("bin/ssh"), ssh);
    assert_preflight_fails(&fixture, "acme/app is on github.com, and there is no token");
}

#[test]
fn gh_or_ssh_timeout_stops_run() {
    let mut fixture = GithubFixture::new(&["U1"]);
    fixture.set_github_config(json!({"timeout": "200ms"}));
    fixture.project.repo.env.remove("GH_TOKEN");
    install_fake_gh(&mut fixture, "sleep 1000");
    assert_preflight_fails(&fixture, "`gh auth token --hostname 127.0.0.1` timed out after 200ms");
    write_executable(&fixture.root.join("bin/ssh"), "sleep 1000");
    fixture.run_git(&["remote", "set-url", "origin", "git@work:acme/app.git"]);
    assert_preflight_fails(&fixture, "`ssh -G -- work` timed out after 200ms");
}

#[test]
fn config_alone_cannot_send_token_to_other_host() {
    let mut fixture = GithubFixture::new(&["U1"]);
    // An ssh command that always fails, so that git connects to no host.
    fixture.run_git(&["config", "core.sshCommand", "false"]);
    fixture.run_git(&["remote", "set-url", "origin", "git@github.com:acme/app.git"]);
    let expected_error = "github.api would send your token to 127.0.0.1";
    assert_preflight_fails(&fixture, expected_error);
    fixture.run_shipctl(&["doctor"]).assert_output_contains(expected_error);
    fixture.project.repo.env.insert("GH_HOST".into(), "127.0.0.1:1".into());
    assert_preflight_fails(&fixture, expected_error);
    assert!(fixture.lock_state().requests.is_empty());

    let host_with_port = fixture.server.origin.replace("http://", "");
    fixture.project.repo.env.insert("GH_HOST".into(), host_with_port.into());
    fixture
        .run_plan(&["--dry-run"])
        .assert_exit_code(2)
        .assert_output_contains("git cannot reach origin");
    assert_eq!(fixture.lock_state().count_requests("GET /app"), 1);

    fixture.project.repo.env.remove("GH_HOST");
    let rewrite_key = format!("url.{}.insteadOf", fixture.root.join("origin.git").display());
    fixture.run_git(&["config", &rewrite_key, "git@github.com:acme/app.git"]);
    fixture.run_plan(&["--dry-run"]).assert_exit_code(0);
}
