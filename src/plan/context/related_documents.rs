//! The documents that a plan refers to: the spec and design in its directory, and its origin.

use std::path::{Path, PathBuf};

use super::sections::PlanContext;
use crate::logging::LogError;
use crate::plan::markdown::document::MAX_PLAN_BYTES;

#[derive(Clone, Debug, PartialEq)]
pub struct RelatedDocument {
    /// The absolute path of a file, or of a directory of interface definitions.
    pub path: PathBuf,
    /// For example "the design".
    pub description: &'static str,
    /// Empty if contracts list the document without quoting it.
    pub context: PlanContext,
}

/// File name, description, and whether contracts quote the document.
const SIBLING_DOCUMENTS: &[(&str, &str, bool)] = &[
    ("proposal.md", "the proposal", true),
    ("requirements.md", "the requirements", true),
    ("bugfix.md", "the bug's description", true),
    ("spec.md", "the spec", true),
    ("plan.md", "the technical plan", true),
    ("design.md", "the design", true),
    ("data-model.md", "the data model", false),
    ("research.md", "the research", false),
    ("quickstart.md", "the usage examples", false),
    ("contracts", "the interface definitions", false),
];
const MAX_SPECS: usize = 20;

/// Loads the documents next to the plan at `plan_path`, and the one that its `origin` names.
pub(crate) fn load_related_documents(
    plan_path: &Path,
    origin: Option<&str>,
) -> Vec<RelatedDocument> {
    let Some(plan_path) = plan_path.canonicalize().ok_or_log("resolve the plan's path") else {
        return Vec::new();
    };
    let origin = origin.and_then(|origin| resolve_document_path(&plan_path, origin));
    let origin = origin.map(|path| load_document(path, "the plan's origin", true));
    let documents = find_sibling_documents(&plan_path).into_iter().chain(origin);
    documents.filter(|document| document.path != plan_path).collect()
}

/// Resolves `name` to a markdown file, relative to the directory of `plan` or any ancestor.
pub(crate) fn resolve_document_path(plan: &Path, name: &str) -> Option<PathBuf> {
    let names = [name.to_owned(), format!("{name}.md")];
    let directories = plan.ancestors().skip(1);
    let candidates =
        directories.flat_map(|directory| names.iter().map(move |name| directory.join(name)));
    candidates
        .filter_map(|candidate| candidate.canonicalize().ok())
        .find(|candidate| is_markdown(candidate))
}

/// Only a plan with a generic file name has sibling documents; any other shares its directory with
/// other plans.
fn find_sibling_documents(plan: &Path) -> Vec<RelatedDocument> {
    let stem = plan.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let Some(directory) =
        plan.parent().filter(|_| matches!(stem.as_str(), "tasks" | "plan" | "todo"))
    else {
        return Vec::new();
    };
    // In the repository root, `contracts` and `specs` belong to the project, not to the plan.
    let is_repository_root = directory.join(".git").exists();
    let mut documents: Vec<_> = SIBLING_DOCUMENTS
        .iter()
        .map(|&(name, description, is_quoted)| (directory.join(name), description, is_quoted))
        .filter(|(path, ..)| is_markdown(path) || (path.is_dir() && !is_repository_root))
        .map(|(path, description, is_quoted)| load_document(path, description, is_quoted))
        .collect();
    let capabilities = std::fs::read_dir(directory.join("specs")).into_iter().flatten().flatten();
    let mut specs: Vec<_> = capabilities
        .map(|entry| entry.path().join("spec.md"))
        .filter(|path| !is_repository_root && is_markdown(path))
        .collect();
    specs.sort();
    documents.extend(
        specs
            .into_iter()
            .take(MAX_SPECS)
            .map(|path| load_document(path, "changes to a spec", false)),
    );
    documents
}

/// Symlinks are rejected, because they could make a contract quote any of the user's files.
fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
        && path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
}

/// An unreadable document is still listed, so that the agent can try to read it.
fn load_document(path: PathBuf, description: &'static str, is_quoted: bool) -> RelatedDocument {
    let text = is_quoted
        .then(|| {
            crate::text::read_utf8_file(&path, MAX_PLAN_BYTES).ok_or_log("read a related document")
        })
        .flatten();
    RelatedDocument {
        context: text.as_deref().map(PlanContext::from_document).unwrap_or_default(),
        path,
        description,
    }
}
