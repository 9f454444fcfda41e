//! The files that are generated from the CLI definition and the config types.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use shipctl::cli::Cli;

use super::build_shell_command;
use crate::support::{CommandOutput, ProjectFixture, TestRepo, generate_plan};

const GENERATED_DIRECTORIES: [&str; 2] = ["completions", "man"];

#[test]
fn generated_files_are_current() {
    let (repo, root) = (TestRepo::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let capture_stdout = |args: &[&str]| repo.run_shipctl(args).assert_exit_code(0).stdout;
    let mut expected = BTreeMap::from([
        ("completions/shipctl.bash".to_owned(), capture_stdout(&["completions", "bash"])),
        ("completions/_shipctl".to_owned(), capture_stdout(&["completions", "zsh"])),
        ("completions/shipctl.fish".to_owned(), capture_stdout(&["completions", "fish"])),
        ("shipctl.schema.json".to_owned(), capture_stdout(&["schema"])),
    ]);
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    add_man_pages(&command, &mut expected);

    if std::env::var_os("UPDATE_GENERATED").is_some() {
        for directory in GENERATED_DIRECTORIES.map(|directory| root.join(directory)) {
            fs::remove_dir_all(&directory).ok();
            fs::create_dir(directory).unwrap();
        }
        expected.iter().for_each(|(name, text)| fs::write(root.join(name), text).unwrap());
    }
    let mut stale: Vec<_> = expected.keys().cloned().collect();
    stale.retain(|name| fs::read_to_string(root.join(name)).ok().as_ref() != expected.get(name));
    for directory in GENERATED_DIRECTORIES {
        let names =
            fs::read_dir(root.join(directory)).unwrap().map(|entry| entry.unwrap().file_name());
        let names = names.map(|name| format!("{directory}/{}", name.display()));
        stale.extend(names.filter(|name| !expected.contains_key(name)));
    }
    assert!(stale.is_empty(), "run `UPDATE_GENERATED=1 cargo test generated` for {stale:?}");
}

/// Renders the examples separately, because clap_mangen would join them into one paragraph.
fn add_man_pages(command: &Command, pages: &mut BTreeMap<String, String>) {
    let man = Man::new(command.clone().after_help(None)).source("shipctl");
    let (mut page, mut examples) = (Vec::new(), Roff::new());
    man.render(&mut page).unwrap();
    for section in command.get_after_help().unwrap().to_string().split("\n\n") {
        let (heading, lines) = section.split_once(":\n").unwrap();
        examples.control("SH", [heading.to_uppercase().as_str()]).control("nf", []);
        for line in lines.lines() {
            examples.text([roman(line.trim_start())]);
        }
        examples.control("fi", []);
    }
    let page = String::from_utf8(page).unwrap() + &examples.to_roff();
    pages.insert(format!("man/{}", man.get_filename()), page);
    for command in command.get_subcommands().filter(|command| !command.is_hide_set()) {
        add_man_pages(command, pages);
    }
}

/// Returns a fixture with two plans in its ledger, and a third that has not been run.
fn create_three_plan_fixture() -> ProjectFixture {
    let fixture = ProjectFixture::new(&["U1"]);
    fixture.run_plan(&[]).assert_exit_code(0);
    fixture.repo.write_file("gadget.md", generate_plan(&["U2", "U3"]));
    fixture.run_shipctl(&["run", "gadget.md", "--unit", "U2"]).assert_exit_code(0);
    fixture.repo.write_file("next.md", generate_plan(&["U7"]));
    fixture
}

const COMPLETION_CASES: [(&str, &[&str]); 5] = [
    ("shipctl rep", &["reply", "report"]),
    ("shipctl log U", &["U2", "U3"]),
    ("shipctl merge wi", &["widget/U1"]),
    ("shipctl contract next.md U", &["U7"]),
    ("shipctl run next.md --unit U", &["U7"]),
];

/// `script` prints the shell's completions of `$LINE`, one a line.
#[track_caller]
fn assert_completions(program: &str, script: &str) {
    let fixture = create_three_plan_fixture();
    for (line, expected) in COMPLETION_CASES {
        let mut command = build_shell_command(&fixture, &format!("{program} -c \"$SCRIPT\""));
        let output = CommandOutput::from_command(command.env("SCRIPT", script).env("LINE", line))
            .assert_exit_code(0);
        let mut candidates: Vec<_> =
            output.stdout.lines().filter_map(|line| line.split_whitespace().next()).collect();
        candidates.retain(|candidate| !fixture.path.join(candidate).exists());
        candidates.sort_unstable();
        candidates.dedup();
        assert_eq!(candidates, expected, "{line}: {}", output.stderr);
    }
}

#[test]
#[ignore = "needs bash; .ci/shells runs it"]
fn shells_bash_completes_commands_and_units() {
    assert_completions(
        "bash",
        r#"eval "$(shipctl completions bash)"; COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
           _shipctl shipctl "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
           printf '%s\n' "${COMPREPLY[@]}""#,
    );
}

#[test]
#[ignore = "needs fish; .ci/shells runs it"]
fn shells_fish_completes_commands_and_units() {
    assert_completions(
        "fish --no-config",
        r#"shipctl completions fish | source; complete -C "$LINE""#,
    );
}

/// zsh completes only in its line editor, so a second zsh runs on a pseudo-terminal and records its
/// matches.
#[test]
#[ignore = "needs zsh; .ci/shells runs it"]
fn shells_zsh_completes_commands_and_units() {
    assert_completions(
        "zsh -f",
        r#"cat >~/setup <<'END'
autoload -U compinit; compinit -uD; source <(shipctl completions zsh)
compadd() {
    (( ${@[(I)-(O|A|D)]} )) && { builtin compadd "$@"; return }
    local -a hits; builtin compadd -O hits "$@"; print -l -- $hits >>~/hits
}
comppostfuncs=(leave); leave() { touch ~/over }
END
           rm -f ~/hits ~/over; zmodload zsh/zpty; zpty -b z zsh -f -i
           zpty -w z "source ~/setup; touch ~/ready"
           repeat 1000 { [[ -e ~/ready ]] && break; zpty -r z out; sleep 0.02 }; rm ~/ready
           zpty -w -n z "$LINE"$'\t'
           repeat 1000 { [[ -e ~/over ]] && break; zpty -r z out; sleep 0.02 }
           cat ~/hits"#,
    );
}
