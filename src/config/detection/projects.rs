//! Finds the projects in a tree: at its root, and in its subdirectories.

use anyhow::Result;

use super::ci::CiConfig;
use super::directory::Directory;
use super::toolchain::Toolchain;
use super::{dotnet, go, javascript, jvm, make, php, python, ruby, rust};

type Detector = fn(&Directory, &CiConfig) -> Result<Option<Toolchain>>;

/// Each ecosystem's detector, and the files that make a nested project independent of its parent.
const ECOSYSTEMS: [(Detector, &[&str]); 9] = [
    (
        javascript::detect_toolchain,
        &["package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"],
    ),
    (python::detect_toolchain, &["uv.lock", "poetry.lock", "Pipfile.lock"]),
    (rust::detect_toolchain, &["Cargo.lock"]),
    (go::detect_toolchain, &["go.mod"]),
    (jvm::detect_maven, &["mvnw"]),
    (jvm::detect_gradle, &["gradlew"]),
    (dotnet::detect_toolchain, &[]),
    (ruby::detect_toolchain, &["Gemfile.lock"]),
    (php::detect_toolchain, &["composer.lock"]),
];

/// Returns the toolchains in the order in which their commands run.
pub(super) fn detect_toolchains(root: &Directory, ci: &CiConfig) -> Result<Vec<Toolchain>> {
    let directories = root.list_project_directories()?;
    let mut toolchains = Vec::new();
    for (detect, independent_files) in ECOSYSTEMS {
        let mut parent_prefixes: Vec<String> = Vec::new();
        for directory in &directories {
            let is_nested = parent_prefixes.iter().any(|prefix| directory.path.starts_with(prefix));
            if (!is_nested || directory.contains_any(independent_files))
                && let Some(toolchain) = detect(directory, ci)?
            {
                if toolchain.test_command.is_some() || toolchain.is_workspace {
                    let separator = if directory.is_root() { "" } else { "/" };
                    parent_prefixes.push(format!("{}{separator}", directory.path));
                }
                toolchains.push(Toolchain { directory: directory.path.clone(), ..toolchain });
            }
        }
    }
    let has_tests = |toolchain: &Toolchain| toolchain.test_command.is_some();
    let has_root_tests =
        toolchains.iter().any(|toolchain| toolchain.directory.is_empty() && has_tests(toolchain));
    // Beside a tested root project, one that CI never names is auxiliary, such as a website.
    let requires_mention = has_root_tests && !ci.files.is_empty();
    toolchains.retain(|toolchain| {
        toolchain.directory.is_empty()
            || (has_tests(toolchain) && !requires_mention)
            || (ci.mentions_path(&toolchain.directory) && !toolchain.list_gates().is_empty())
    });
    // A Makefile usually wraps one of the other test commands, so it is only a fallback.
    if !toolchains.iter().any(has_tests) || (!has_root_tests && runs_make_test(root, ci)) {
        toolchains.extend(make::detect_toolchain(root)?);
    }
    Ok(toolchains)
}

fn runs_make_test(root: &Directory, ci: &CiConfig) -> bool {
    let commands = ci.list_commands(root);
    commands.iter().any(|command| matches!(command.get_task().as_str(), "make test" | "make check"))
}
