//! .NET solutions.

use anyhow::Result;

use super::ci::CiConfig;
use super::directory::Directory;
use super::shell::quote_word;
use super::toolchain::{Toolchain, find_portable_command};

pub(super) fn detect_toolchain(directory: &Directory, ci: &CiConfig) -> Result<Option<Toolchain>> {
    let is_solution = |name: &&str| name.ends_with(".sln") || name.ends_with(".slnx");
    let solutions: Vec<_> = directory.list_names().filter(is_solution).collect();
    let has_project_file = directory.list_names().any(|name| name.ends_with("proj"));
    let test_command = match solutions[..] {
        [] => return Ok(None),
        [_] if !has_project_file => "dotnet test".into(),
        // MSBuild does not choose between several files.
        [solution, ..] => format!("dotnet test {}", quote_word(solution)),
    };
    let format_check = find_portable_command(&ci.list_commands(directory), "dotnet format");
    Ok(Some(Toolchain {
        implied_tasks: vec!["dotnet build".into(), "dotnet restore".into()],
        ..Toolchain::new("dotnet", test_command).with_check("format", format_check)
    }))
}
