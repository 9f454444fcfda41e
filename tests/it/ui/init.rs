//! `init` and `--help`.

use std::os::unix::fs::PermissionsExt;

use clap::{CommandFactory, Parser};
use shipctl::cli::Cli;
use shipctl::config::{Config, MergeActor};

use super::build_shell_command;
use super::terminal::PtySession;
use crate::support::{CommandOutput, TestRepo};

fn load_config(repo: &TestRepo) -> Config {
    Config::load(&repo.path).unwrap()
}

#[test]
fn init_writes_detected_settings_and_valid_plan() {
    let mut repo = TestRepo::new();
    let package = r#"{"scripts": {"test": "node --test"}, "devDependencies": {}}"#;
    repo.commit_files(
        "start",
        &[("package.json", package), ("package-lock.json", "{}"), ("src/a", "")],
    );
    repo.run_git(&["remote", "add", "origin", "git@github.com:acme/widget.git"]);
    let tools = repo.root.join("tools");
    std::fs::create_dir(&tools).unwrap();
    std::os::unix::fs::symlink(which::which("git").unwrap(), tools.join("git")).unwrap();
    repo.write_file(tools.join("codex"), "");
    std::fs::set_permissions(tools.join("codex"), PermissionsExt::from_mode(0o755)).unwrap();
    repo.env.insert("PATH".into(), tools.into());

    repo.run_shipctl(&["init"])
        .assert_exit_code(0)
        .assert_output_contains("pull request on acme/widget");
    let config = load_config(&repo);
    assert_eq!((config.agent.as_deref(), config.merge), (Some("codex"), None));
    assert_eq!(config.setup.unwrap(), ["npm ci"]);
    assert_eq!(config.gates.unwrap()["npm"], "npm test");
    assert!(
        !repo
            .run_shipctl(&["plan", "check", "plan.md"])
            .assert_exit_code(0)
            .stderr
            .contains("warning")
    );
}

#[test]
fn init_keeps_existing_files_and_commented_settings_are_valid() {
    let repo = TestRepo::new();
    repo.write_file("plan.md", "### U1. Mine\n");
    repo.write_file("src/a", "");
    let output = CommandOutput::from_command(
        build_shell_command(&repo, "shipctl init").current_dir(repo.path.join("src")),
    )
    .assert_exit_code(0);
    let show_command = output.stdout.lines().find(|line| line.contains("plan show")).unwrap();
    CommandOutput::from_command(
        build_shell_command(&repo, show_command).current_dir(repo.path.join("src")),
    )
    .assert_exit_code(0)
    .assert_output_contains("Mine");
    assert_eq!(load_config(&repo).gates, None);

    let yaml = repo.read_file(".shipctl.yml");
    let uncommented = regex::Regex::new("(?m)^# ([a-z]+: )").unwrap().replace_all(&yaml, "$1");
    repo.write_file(".shipctl.yml", &*uncommented);
    repo.run_shipctl(&["init", "--merge", "person"])
        .assert_exit_code(0)
        .assert_output_contains("Kept .shipctl.yml");
    assert_eq!(load_config(&repo).merge, Some(MergeActor::Runner));
    assert_eq!(load_config(&repo).budget, Config::default().budget);
}

#[test]
fn init_prompts_for_merge_actor_and_ctrl_c_writes_nothing() {
    let repo = TestRepo::new();
    let mut terminal = PtySession::start(&repo, &["init"]);
    terminal.wait_for_text("shipctl does").press_keys("\x03");
    terminal.assert_exit_code(130);
    assert_eq!(repo.run_git(&["status", "--porcelain"]), "");

    let mut terminal = PtySession::start(&repo, &["init"]);
    terminal.wait_for_text("shipctl does").press_keys("j\r");
    terminal.assert_exit_code(0);
    assert_eq!(load_config(&repo).merge, Some(MergeActor::Runner));
}

#[test]
fn every_help_has_examples_that_parse() {
    let (mut commands, mut errors) = (vec![("shipctl".to_owned(), Cli::command())], Vec::new());
    while let Some((name, command)) = commands.pop() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> =
            help.lines().map(str::trim).filter(|line| line.starts_with(&name)).collect();
        errors.extend(examples.is_empty().then(|| format!("{name} has no example")));
        for example in examples {
            let words = shlex::split(example).unwrap().into_iter();
            let words = words.take_while(|word| !matches!(word.as_str(), ">" | "|"));
            errors.extend(
                Cli::try_parse_from(words).err().map(|error| format!("{example}: {error}")),
            );
        }
        let visible_commands = command.get_subcommands().filter(|command| !command.is_hide_set());
        commands.extend(
            visible_commands.map(|subcommand| {
                (format!("{name} {}", subcommand.get_name()), subcommand.clone())
            }),
        );
    }
    assert!(errors.is_empty(), "{errors:#?}");
}
