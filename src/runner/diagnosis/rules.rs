//! Finds causes in the output of a failed command. It does no I/O: [`Host`] answers its questions.
//!
//! Output only suggests a cause. Each rule confirms it against the host, so that a test that merely
//! prints "Permission denied" is not blamed on the sandbox.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::model::FailureCause;

const MAX_CAUSES_PER_RULE: usize = 3;
/// Set-up creates these, so a file in one of them must not be copied from the user's checkout.
const GENERATED_DIRECTORIES: [&str; 8] =
    [".git", ".venv", "venv", "node_modules", "target", "build", "dist", "vendor"];

const ECOSYSTEMS: [&[&str]; 8] = [
    &["node", "npm", "npx", "pnpm", "yarn", "bun"],
    &["python3", "python", "pip", "pytest", "poetry", "uv", "tox"],
    &["rustc", "cargo"],
    &["go"],
    &["ruby", "bundle", "rake"],
    &["java", "mvn", "mvnw", "gradle", "gradlew"],
    &["dotnet"],
    &["php", "composer"],
];

/// How each package manager reports missing credentials, and the files in which it looks for them.
const REGISTRY_ERRORS: [(&str, &[&str]); 8] = [
    (r"code (?:E40[13]|ENEEDAUTH)|ERR_PNPM_FETCH_40[13]|error: GET \S+ - 40[13]", &["~/.npmrc"]),
    (r"YN0041|YN0033", &["~/.yarnrc.yml", "~/.npmrc"]),
    (
        r"401 Error, Credentials|ERROR: HTTP error 40[13]|(?m)^User for \S+:|lack of valid authentication credentials|Authorization error accessing",
        &["~/.config/pip/pip.conf", "~/.pip/pip.conf", "~/.config/uv/uv.toml", "~/.netrc"],
    ),
    (r"no token found for `|token rejected for `", &["~/.cargo/credentials.toml"]),
    (r"Could not transfer .*40[13]", &["~/.m2/settings.xml"]),
    (r"Received status code 40[13] from server", &["~/.gradle/gradle.properties"]),
    (r"Authentication is required for \S+\.|Bad username or password for", &["~/.bundle/config"]),
    (r"could not read Username for", &["~/.netrc"]),
];

/// The machine as the user sees it, outside the sandbox.
pub(super) trait Host {
    /// The variables of the user's environment that children do not inherit.
    fn list_withheld_variables(&self) -> Vec<String>;
    /// Looks `program` up on the user's `PATH`.
    fn find_program(&self, program: &str) -> Option<PathBuf>;
    fn get_checkout(&self) -> &Path;
    /// Whether the user has the file `path`, which starts with `~/`, and has not granted it.
    fn has_ungranted_file(&self, path: &Path) -> bool;
    /// Whether the relative `path` is a file in the user's checkout that the tree lacks.
    fn is_untracked_file(&self, path: &Path) -> bool;
    /// Whether the user can read the absolute `path` and children cannot.
    fn is_hidden(&self, path: &Path) -> bool;
    /// If the user can write or create the absolute `path` and children cannot, returns the path
    /// to grant.
    fn find_write_grant(&self, path: &Path) -> Option<PathBuf>;
    /// Translates a path that a child printed to the path that it stands for on the user's side. A
    /// path in the child's checkout becomes relative.
    fn translate_path(&self, path: &Path) -> PathBuf;
}

static MISSING_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(?m)(?:sh|: (?:line )?\d+): ([\w.+-]+): not found\s*$",
        r"(?m)(?:^|: )([\w.+-]+): command not found\s*$",
        r"command not found: ([\w.+-]+)",
        r"(?:env|make(?:\[\d+\])?): ['‘]?([\w.+-]+)['’]?: (?:No such file|Command not found)",
        r"spawn(?:Sync)? ([\w.+-]+) ENOENT",
        r#"exec: "([\w.+-]+)": executable file not found"#,
        r"(?:linker|Failed to spawn:) `([\w.+-]+)`",
        r#"Cannot run program "([\w.+-]+)""#,
    ];
    Regex::new(&patterns.join("|")).expect("the pattern is valid")
});
static ACCESS_DENIED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)permission denied|not permitted|read-only file system|access.* denied|\b(?:EACCES|EPERM|EROFS)\b")
        .expect("the pattern is valid")
});
static PATH_MISSING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)no such file|\bENOENT\b|not found|not exist|nonexistent|can(?:not|'t) (?:open|find|cd)")
        .expect("the pattern is valid")
});
static WRITE_OPERATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:creat|writ|mkdir|touch|unlink|remov|renam|EROFS|read-only)")
        .expect("the pattern is valid")
});
/// A quoted path, or a word that contains a slash or a dot.
static PATH_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"['"`‘]([^'"`‘’\n]*[/.][^'"`‘’\n]*)['"`’]|([\w@+~./-]*[/.][\w@+~./-]*[\w/])"#)
        .expect("the pattern is valid")
});

/// Returns the causes for which `command` printed `output`, the most specific first.
pub(super) fn find_causes(command: &str, output: &str, host: &dyn Host) -> Vec<FailureCause> {
    let output = console::strip_ansi_codes(output);
    let variables = find_withheld_variables(command, &output, host);
    // A withheld variable that the output names is the more exact cause of a registry's refusal.
    let registries =
        if variables.is_empty() { find_refused_registries(&output, host) } else { Vec::new() };
    let rules = [
        find_missing_programs(&output, host),
        variables,
        registries,
        find_refused_paths(&output, host),
    ];
    rules.into_iter().flat_map(|causes| causes.into_iter().take(MAX_CAUSES_PER_RULE)).collect()
}

/// Selects the toolchain `mismatches` that can affect `command`: those of the ecosystems whose
/// programs it names, or all of them if it names none.
pub(super) fn select_mismatches(command: &str, mismatches: &[FailureCause]) -> Vec<FailureCause> {
    let words: Vec<_> = command.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let is_named = |programs: &&[&str]| programs.iter().any(|program| words.contains(program));
    let named_programs = ECOSYSTEMS.into_iter().filter(is_named).collect::<Vec<_>>().concat();
    let is_relevant = |cause: &&FailureCause| match cause {
        // uv installs the pinned Python itself.
        FailureCause::ToolchainMismatch { program, .. }
            if program == "python3" && words.contains(&"uv") =>
        {
            false
        }
        FailureCause::ToolchainMismatch { program, .. } => {
            named_programs.is_empty() || named_programs.contains(&program.as_str())
        }
        _ => false,
    };
    mismatches.iter().filter(is_relevant).cloned().collect()
}

fn find_missing_programs(output: &str, host: &dyn Host) -> Vec<FailureCause> {
    let programs = MISSING_PROGRAM
        .captures_iter(output)
        .filter_map(|captures| Some(captures.iter().skip(1).flatten().next()?.as_str()));
    let to_cause = |program: &str| match host.find_program(program) {
        None => Some(FailureCause::MissingProgram(program.into())),
        Some(path) if path.starts_with(host.get_checkout()) => {
            Some(FailureCause::ProgramInCheckout { program: program.into(), path })
        }
        Some(_) => None,
    };
    programs.collect::<IndexSet<_>>().into_iter().filter_map(to_cause).collect()
}

fn find_withheld_variables(command: &str, output: &str, host: &dyn Host) -> Vec<FailureCause> {
    let is_mentioned = |name: &String| {
        let mut words = [command, output]
            .into_iter()
            .flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        // Settings libraries print the field `stripe_api_key` for the variable `STRIPE_API_KEY`.
        words.any(|word| word == name || (name.contains('_') && word.eq_ignore_ascii_case(name)))
    };
    let names = host.list_withheld_variables().into_iter().filter(is_mentioned);
    names.map(FailureCause::WithheldVariable).collect()
}

fn find_refused_registries(output: &str, host: &dyn Host) -> Vec<FailureCause> {
    // The network proxy answers with status 403 too, and has explained it.
    if output.contains("the sandbox refused") {
        return Vec::new();
    }
    let matching = REGISTRY_ERRORS
        .into_iter()
        .filter(|(pattern, _)| Regex::new(pattern).expect("the pattern is valid").is_match(output));
    let causes = matching.map(|(_, files)| FailureCause::RegistryRefused {
        credentials_file: files
            .iter()
            .map(PathBuf::from)
            .find(|path| host.has_ungranted_file(path)),
    });
    causes.collect::<IndexSet<_>>().into_iter().collect()
}

fn find_refused_paths(output: &str, host: &dyn Host) -> Vec<FailureCause> {
    let mut causes = IndexSet::new();
    for line in output.lines() {
        let is_denied = ACCESS_DENIED.is_match(line);
        if !is_denied && !PATH_MISSING.is_match(line) {
            continue;
        }
        let is_write = WRITE_OPERATION.is_match(line);
        for captures in PATH_TOKEN.captures_iter(line) {
            let Some(token) = captures.get(1).or(captures.get(2)) else { continue };
            let path = host.translate_path(Path::new(token.as_str()));
            let cause = classify_path(&path, is_denied, is_write, host);
            causes.extend(cause);
        }
    }
    causes.into_iter().collect()
}

fn classify_path(
    path: &Path,
    is_denied: bool,
    is_write: bool,
    host: &dyn Host,
) -> Option<FailureCause> {
    let checkout = host.get_checkout();
    let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    if let Ok(sibling) = path.strip_prefix("..") {
        let name = sibling.iter().next().filter(|name| *name != "..")?;
        let is_hidden = host.is_hidden(&checkout.parent()?.join(name));
        return is_hidden.then(|| FailureCause::UnreadablePath(Path::new("..").join(name)));
    }
    if path.is_relative() || path.starts_with(checkout) {
        let relative = path.strip_prefix(checkout).unwrap_or(&path);
        let is_generated =
            relative.iter().any(|name| GENERATED_DIRECTORIES.iter().any(|other| name == *other));
        return (!is_generated && host.is_untracked_file(relative))
            .then(|| FailureCause::UntrackedFile(relative.into()));
    }
    if !is_write && host.is_hidden(&path) {
        Some(FailureCause::UnreadablePath(path))
    } else if is_denied || (is_write && path.parent().is_some_and(|parent| host.is_hidden(parent)))
    {
        host.find_write_grant(&path).map(FailureCause::UnwritablePath)
    } else {
        None
    }
}
