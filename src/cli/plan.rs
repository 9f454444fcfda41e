//! `shipctl plan`

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;

use super::exit_code::Exit;
use super::output::{print_stderr, print_stdout};
use crate::app::plan_check::{check_plan_file, load_admitted_units};
use crate::ids::PlanId;
use crate::plan::Plan;
use crate::ui::graph::PlanDiagram;
use crate::ui::json::PlanView;
use crate::ui::plan::{
    format_check_suggestion, format_check_summary, format_diagnostic, format_plan,
};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  shipctl plan show plan.md\n  shipctl plan check plan.md\n  shipctl plan graph plan.md"
)]
pub(crate) struct PlanArgs {
    #[command(subcommand)]
    command: PlanCommand,
}

#[derive(Subcommand)]
enum PlanCommand {
    /// Show the parsed units, and the source text of each dependency
    #[command(after_help = "Example:\n  shipctl plan show plan.md")]
    Show {
        /// The plan's markdown file
        plan: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Report the errors in plans, and the ambiguous text whose meaning was guessed
    ///
    /// Exits 2 if there is an error, and 0 if there are only warnings.
    #[command(after_help = "Example:\n  shipctl plan check docs/plans/*.md --base main")]
    Check {
        /// The plans' markdown files
        #[arg(required = true, value_name = "PLAN")]
        plans: Vec<PathBuf>,
        /// Fail if a plan that was `accepted` at this revision has a different body now
        #[arg(long, value_name = "REV")]
        base: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Draw the dependency graph, with each unit's state and the critical path
    #[command(after_help = "Example:\n  shipctl plan graph plan.md --format mermaid")]
    Graph {
        /// The plan's markdown file
        plan: PathBuf,
        /// The output format
        #[arg(long, value_enum, default_value_t = GraphFormat::Text)]
        format: GraphFormat,
        /// The same as `--format mermaid`
        #[arg(long, conflicts_with = "format")]
        mermaid: bool,
        /// The id that the plan was run under, if `run` was given one
        #[arg(long)]
        id: Option<String>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum GraphFormat {
    Text,
    Mermaid,
}

pub(crate) fn run_plan_command(args: PlanArgs) -> Result<Exit> {
    match args.command {
        PlanCommand::Show { plan, json } => print_plan(&Plan::load(&plan)?, json),
        PlanCommand::Check { plans, base, json } => check_plans(&plans, base.as_deref(), json),
        PlanCommand::Graph { plan, format, mermaid, id } => print_graph(
            &Plan::load(&plan)?,
            id,
            if mermaid { GraphFormat::Mermaid } else { format },
        ),
    }
}

fn print_plan(plan: &Plan, json: bool) -> Result<Exit> {
    if json {
        print_stdout(serde_json::to_string_pretty(&PlanView::from_plan(plan))?);
    } else {
        print_stdout(format_plan(plan));
        format_check_suggestion(plan).into_iter().for_each(print_stderr);
    }
    Ok(Exit::Success)
}

/// Prints errors to stderr, like every other command, and warnings to stdout.
fn check_plans(paths: &[PathBuf], base: Option<&str>, json: bool) -> Result<Exit> {
    let results: Vec<_> =
        paths.iter().map(|path| check_plan_file(path, base)).collect::<Result<_>>()?;
    let ok = results.iter().all(|result| result.ok);
    if json {
        print_stdout(format_args!("{:#}", json!({"ok": ok, "plans": results})));
    } else {
        for result in &results {
            for diagnostic in &result.diagnostics {
                let text = format_diagnostic(&result.file, diagnostic);
                if diagnostic.is_fatal { print_stderr(text) } else { print_stdout(text) }
            }
            print_stdout(format_check_summary(result));
        }
    }
    Ok(if ok { Exit::Success } else { Exit::Error })
}

fn print_graph(plan: &Plan, id: Option<String>, format: GraphFormat) -> Result<Exit> {
    plan.ensure_valid()?;
    let units = load_admitted_units(&id.map_or_else(|| plan.id.clone(), PlanId::new))?;
    let diagram = PlanDiagram::new(plan, |id| units.get(id));
    print_stdout(match format {
        GraphFormat::Text => diagram.render_text(),
        GraphFormat::Mermaid => diagram.render_mermaid(),
    });
    Ok(Exit::Success)
}
