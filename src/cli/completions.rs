//! `shipctl completions`, and the hidden command through which they complete unit ids.

use std::path::Path;

use anyhow::Result;
use clap::{Command, ValueEnum};

use super::exit_code::Exit;
use super::output::print_stdout;
use crate::app::repository::discover_repository;
use crate::app::run_index::RunIndex;
use crate::plan::Plan;

/// clap cannot generate a command substitution as a value, so this is replaced by one in the
/// generated script.
const UNIT_IDS_PLACEHOLDER: &str = "UNIT_IDS";

const ZSH_UNITS_FUNCTION: &str = r#"_shipctl_units() {
    local -a arguments=(${(Q)${(z)BUFFER}})
    compadd -- ${(f)"$(shipctl unit-ids -- $arguments 2>/dev/null)"}
}

_shipctl() {"#;

/// Print a completion script, which also completes unit ids
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    shipctl completions bash > ~/.local/share/bash-completion/completions/shipctl\n  \
    shipctl completions zsh > ~/.zfunc/_shipctl\n  \
    shipctl completions fish > ~/.config/fish/completions/shipctl.fish")]
pub(crate) struct CompletionsArgs {
    /// The shell that the script is for
    #[arg(ignore_case = true)]
    shell: CompletionShell,
}

#[derive(clap::Args)]
pub(crate) struct UnitIdsArgs {
    /// The command line so far
    words: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum CompletionShell {
    Bash,
    Zsh,
    Fish,
}

pub(crate) fn run_completions_command(args: &CompletionsArgs, cli: &Command) -> Result<Exit> {
    let mut command = build_completion_command(cli);
    let mut generate_script = |shell: clap_complete::Shell| {
        let mut bytes = Vec::new();
        clap_complete::generate(shell, &mut command, "shipctl", &mut bytes);
        String::from_utf8(bytes)
    };
    let script = match args.shell {
        CompletionShell::Bash => generate_script(clap_complete::Shell::Bash)?.replace(
            UNIT_IDS_PLACEHOLDER,
            r#"$(shipctl unit-ids -- "${COMP_WORDS[@]}" 2>/dev/null)"#,
        ),
        CompletionShell::Zsh => generate_script(clap_complete::Shell::Zsh)?
            .replace(&format!("({UNIT_IDS_PLACEHOLDER})"), "_shipctl_units")
            .replacen("_shipctl() {", ZSH_UNITS_FUNCTION, 1),
        CompletionShell::Fish => (generate_script(clap_complete::Shell::Fish)?
            + &generate_fish_positionals(&command))
            .replace(&format!("{UNIT_IDS_PLACEHOLDER}\\t''"), UNIT_IDS_PLACEHOLDER)
            .replace(UNIT_IDS_PLACEHOLDER, "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"),
    };
    print_stdout(script.trim_end());
    Ok(Exit::Success)
}

/// Prints the unit ids of the plan file named in `args.words`, or otherwise those in the ledger.
pub(crate) fn run_unit_ids_command(args: &UnitIdsArgs) -> Result<Exit> {
    let mut remaining_words =
        args.words.iter().skip_while(|word| !matches!(word.as_str(), "run" | "contract"));
    let mut ids = Vec::new();
    if remaining_words.next().is_some() {
        let plan = remaining_words.find_map(|word| Plan::load(Path::new(word)).ok());
        ids.extend(plan.iter().flat_map(|plan| &plan.units).map(|unit| unit.id.to_string()));
    } else {
        ids = RunIndex::open(discover_repository()?)?.list_unit_names()?;
    }
    // bash expands completion candidates, so ids with shell metacharacters are omitted.
    ids.retain(|id| id.chars().all(|c| c.is_alphanumeric() || "./-_".contains(c)));
    print_stdout(ids.join("\n"));
    Ok(Exit::Success)
}

/// Returns `cli` without hidden commands, with `UNIT_IDS_PLACEHOLDER` as the value of
/// each unit argument.
fn build_completion_command(cli: &Command) -> Command {
    let add_placeholder = |arg: clap::Arg| match arg.get_id().as_str() {
        "unit" | "units" => arg.value_parser([UNIT_IDS_PLACEHOLDER]),
        _ => arg,
    };
    let visible_commands = cli.get_subcommands().filter(|command| !command.is_hide_set());
    Command::new("shipctl")
        .version(env!("CARGO_PKG_VERSION"))
        .args(cli.get_arguments())
        .disable_help_subcommand(true)
        .subcommands(visible_commands.map(|command| command.clone().mut_args(add_placeholder)))
}

/// Generates completions for positional unit arguments, because clap completes only options for
/// fish.
fn generate_fish_positionals(command: &Command) -> String {
    let format_line = |command: &Command| {
        let mut positionals = command.get_positionals();
        let index = positionals.position(|arg| arg.get_id() == "unit")?;
        // If the first positional is a plan file, file completion stays enabled.
        let file_flag = if index == 0 { " -f" } else { "" };
        let name = command.get_name();
        Some(format!(
            "complete -c shipctl -n \"__fish_shipctl_using_subcommand {name}\"{file_flag} -a \"{UNIT_IDS_PLACEHOLDER}\"\n"
        ))
    };
    command.get_subcommands().filter_map(format_line).collect()
}
