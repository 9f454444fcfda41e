//! The command line. Each command has one file, which parses its arguments, calls `app` or a lower
//! layer, and prints what `ui` formats.

mod ask;
mod clean;
mod completions;
mod contract;
mod demo;
mod doctor;
mod exit_code;
mod flags;
mod guard;
mod hook;
mod init;
mod internal;
mod log;
mod merge;
mod output;
mod plan;
mod reply;
mod report;
mod resume;
mod run;
mod run_session;
mod schema;
mod skip;
mod specs;
mod status;
mod stop;
mod tool_hook;
mod trust;
mod unit_request;

use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::exit_code::Exit;
use crate::logging;

const AFTER_HELP: &str = "\
Examples:
  shipctl demo          # run a sample plan, with no API key or network
  shipctl init          # configure this repository
  shipctl run plan.md   # run a plan, or continue it
  shipctl status        # show progress and the actions that need you

Exit codes:
  0    Success
  1    The guard failed, or a unit ended without being done
  2    Invalid input, or the command could not run
  3    Nothing failed, and user input is needed
  130  Interrupted";

/// Run a markdown plan through coding agents, gates, a test guard, review and merge
#[derive(Parser)]
#[command(name = "shipctl", version, max_term_width = 100, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: CliCommand,
    /// Log git commands, requests, retries and transitions to stderr; -vv adds every detail
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 1000)]
    verbose: u8,
}

#[derive(Subcommand)]
enum CliCommand {
    Demo(demo::DemoArgs),
    Init(init::InitArgs),
    Doctor(doctor::DoctorArgs),
    Trust(trust::TrustArgs),
    /// Show, check or draw a plan without running it
    Plan(plan::PlanArgs),
    /// Print a unit's contract as its agents receive it
    Contract(contract::ContractArgs),
    Run(run::RunArgs),
    Ask(ask::AskArgs),
    Status(status::StatusArgs),
    Log(log::LogArgs),
    Report(report::ReportArgs),
    Reply(reply::ReplyArgs),
    Merge(merge::MergeArgs),
    Resume(resume::ResumeArgs),
    Stop(stop::StopArgs),
    Skip(skip::SkipArgs),
    Clean(clean::CleanArgs),
    /// Find tests that a change removes or weakens
    ///
    /// A `removed` finding is certain, and exits 1. A `check` finding is a heuristic, and is only
    /// printed. A change to a spec that covers the file allows a finding. If no spec covers the file,
    /// so does the commit trailer `Guard-Waiver: <path or glob> <reason>`.
    Guard(guard::GuardArgs),
    /// Check specs against the code, or list those that a change touches
    #[command(subcommand)]
    Specs(specs::SpecsCommand),
    /// Install or remove a pre-push hook that runs the guard
    #[command(subcommand)]
    Hook(hook::HookCommand),
    Completions(completions::CompletionsArgs),
    Schema(schema::SchemaArgs),
    #[command(hide = true)]
    UnitIds(completions::UnitIdsArgs),
    #[command(flatten)]
    Internal(internal::InternalCommand),
    #[command(hide = true)]
    ToolHook(tool_hook::ToolHookArgs),
}

pub fn main() -> ExitCode {
    let exit = run_cli(Cli::parse()).unwrap_or_else(|error| {
        output::print_error(&error);
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

fn run_cli(cli: Cli) -> Result<Exit> {
    let log_filter = logging::select_filter(cli.verbose);
    if let Some(filter) = &log_filter {
        logging::enable_logging(filter)?;
    }
    if let ControlFlow::Break(exit) = check_trust(&cli.command)? {
        return Ok(exit);
    }
    match cli.command {
        CliCommand::Run(args) => run::run_run_command(&args),
        CliCommand::Ask(args) => ask::run_ask_command(&args),
        CliCommand::Resume(args) => resume::run_resume_command(&args),
        CliCommand::Reply(args) => reply::run_reply_command(&args),
        CliCommand::Merge(args) => merge::run_merge_command(&args),
        CliCommand::Stop(args) => stop::run_stop_command(&args),
        CliCommand::Skip(args) => skip::run_skip_command(&args),
        CliCommand::Status(args) => status::run_status_command(&args),
        CliCommand::Log(args) => log::run_log_command(&args),
        CliCommand::Clean(args) => clean::run_clean_command(&args),
        CliCommand::Demo(args) => demo::run_demo_command(&args, log_filter),
        CliCommand::Init(args) => init::run_init_command(&args),
        CliCommand::Report(args) => report::run_report_command(&args),
        CliCommand::Schema(args) => schema::run_schema_command(&args),
        CliCommand::Completions(args) => {
            completions::run_completions_command(&args, &Cli::command())
        }
        CliCommand::UnitIds(args) => completions::run_unit_ids_command(&args),
        CliCommand::Internal(command) => internal::run_internal_command(&command),
        CliCommand::Doctor(args) => doctor::run_doctor_command(&args),
        CliCommand::Trust(args) => trust::run_trust_command(&args),
        CliCommand::ToolHook(args) => Ok(tool_hook::run_tool_hook_command(&args)),
        CliCommand::Guard(args) => guard::run_guard_command(args),
        CliCommand::Specs(command) => specs::run_specs_command(command),
        CliCommand::Hook(command) => hook::run_hook_command(command),
        CliCommand::Plan(args) => plan::run_plan_command(args),
        CliCommand::Contract(args) => contract::run_contract_command(args),
    }
}

/// Checks the privileged settings if `command` uses them, or makes a live runner reload them. `stop`
/// and `skip` must reach a live runner regardless, so they are checked only if they load the config.
fn check_trust(command: &CliCommand) -> Result<ControlFlow<Exit>> {
    let prints_json = match command {
        CliCommand::Run(args) => args.reporting.json,
        CliCommand::Ask(args) => args.reporting.json,
        CliCommand::Resume(args) => args.reporting.json,
        CliCommand::Reply(args) => args.reporting.json,
        CliCommand::Doctor(args) => args.json,
        CliCommand::Merge(_) | CliCommand::Clean(_) => false,
        _ => return Ok(ControlFlow::Continue(())),
    };
    trust::confirm_trust(!prints_json)
}
