//! The toolchain versions that a project pins.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::directory::Directory;
use crate::git::Git;
use crate::ids::CommitId;

/// A version of a program that a file in the repository requires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ToolchainPin {
    pub program: &'static str,
    /// One to three numbers, separated by dots.
    pub version: String,
    /// Whether later versions also satisfy the pin.
    pub is_minimum: bool,
    pub file: &'static str,
}

/// The file, the program, the pattern that precedes the version, and whether it is a minimum.
const PIN_SOURCES: [(&str, &str, &str, bool); 18] = [
    (".nvmrc", "node", r"^v?", false),
    (".node-version", "node", r"^v?", false),
    ("package.json", "node", r#""volta"\s*:\s*\{[^}]*"node"\s*:\s*""#, false),
    ("package.json", "node", r#""engines"\s*:\s*\{[^}]*"node"\s*:\s*">=\s*"#, true),
    ("package.json", "npm", r#""packageManager"\s*:\s*"npm@"#, false),
    ("package.json", "pnpm", r#""packageManager"\s*:\s*"pnpm@"#, false),
    ("package.json", "yarn", r#""packageManager"\s*:\s*"yarn@"#, false),
    ("package.json", "bun", r#""packageManager"\s*:\s*"bun@"#, false),
    (".bun-version", "bun", r"^v?", false),
    (".python-version", "python3", r"^", false),
    ("pyproject.toml", "python3", r#"^requires-python\s*=\s*["']>=\s*"#, true),
    ("rust-toolchain.toml", "rustc", r#"^channel\s*=\s*["']"#, false),
    ("rust-toolchain", "rustc", r#"^(?:channel\s*=\s*["'])?"#, false),
    ("Cargo.toml", "rustc", r#"^rust-version\s*=\s*["']"#, true),
    ("go.mod", "go", r"^go\s+", true),
    (".ruby-version", "ruby", r"^(?:ruby-)?", false),
    (".java-version", "java", r"^", false),
    ("global.json", "dotnet", r#""version"\s*:\s*""#, true),
];

/// The files of asdf and mise, which list one tool per line.
const VERSION_MANAGER_FILES: [&str; 3] = [".tool-versions", "mise.toml", ".mise.toml"];

/// The pattern of each tool's name in those files, and its program.
const MANAGED_TOOLS: [(&str, &str); 10] = [
    ("node(?:js)?", "node"),
    ("pnpm", "pnpm"),
    ("yarn", "yarn"),
    ("bun", "bun"),
    ("python", "python3"),
    ("rust", "rustc"),
    ("go(?:lang)?", "go"),
    ("ruby", "ruby"),
    ("java", "java"),
    ("php", "php"),
];

const VERSION_PATTERN: &str = r"([0-9]+(?:\.[0-9]+){0,2})";

/// Lists the pins in the root directory of `commit`. Aliases such as `lts/*` are not pins.
pub(crate) fn list_toolchain_pins(git: &Git, commit: &CommitId) -> Result<Vec<ToolchainPin>> {
    let root = Directory::open_root(git, commit)?;
    let mut pins = Vec::new();
    let mut add_pin = |file, program, prefix: &str, is_minimum| -> Result<()> {
        if root.contains(file) {
            let pattern = Regex::new(&format!("(?m){prefix}{VERSION_PATTERN}"))?;
            if let Some(captures) = pattern.captures(&root.read_text(file)?) {
                pins.push(ToolchainPin { program, version: captures[1].into(), is_minimum, file });
            }
        }
        Ok(())
    };
    for (file, program, prefix, is_minimum) in PIN_SOURCES {
        add_pin(file, program, prefix, is_minimum)?;
    }
    for file in VERSION_MANAGER_FILES {
        for (tool, program) in MANAGED_TOOLS {
            add_pin(file, program, &format!(r#"^{tool}[ \t=]+["']?(?:[a-z]+-)?"#), false)?;
        }
    }
    Ok(pins)
}

impl ToolchainPin {
    /// Returns the argument that makes `program` print its version on stdout.
    pub(crate) fn get_version_argument(&self) -> &'static str {
        if self.program == "go" { "version" } else { "--version" }
    }

    /// Returns the version in the `output` of `program`, if it does not satisfy the pin.
    pub(crate) fn find_mismatch<'a>(&self, output: &'a str) -> Option<&'a str> {
        static VERSION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(VERSION_PATTERN).expect("the pattern is valid"));
        let installed_version = VERSION.find(output)?.as_str();
        let parse_version = |version: &str| -> Vec<u64> {
            version.split('.').map(|number| number.parse().unwrap_or(u64::MAX)).collect()
        };
        let (installed, pinned) = (parse_version(installed_version), parse_version(&self.version));
        let is_satisfied =
            installed.starts_with(&pinned) || (self.is_minimum && installed > pinned);
        (!is_satisfied).then_some(installed_version)
    }
}
