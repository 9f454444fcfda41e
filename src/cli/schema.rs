//! `shipctl schema`

use anyhow::Result;
use schemars::generate::SchemaSettings;

use super::exit_code::Exit;
use super::output::print_stdout;
use crate::config::Config;

/// Print the JSON Schema of .shipctl.yml, for validation and completion in editors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shipctl schema > shipctl.schema.json")]
pub(crate) struct SchemaArgs {}

pub(crate) fn run_schema_command(_: &SchemaArgs) -> Result<Exit> {
    // Draft 7 has the widest editor support.
    let schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Config>();
    print_stdout(serde_json::to_string_pretty(&schema)?);
    Ok(Exit::Success)
}
