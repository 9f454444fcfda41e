//! Builds a contract.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::named_paths::{find_named_paths, find_overlaps};
use super::truncate::{self, MAX_CONTRACT_CHARS};
use super::{Contract, ContractSources, DocumentRef, Excerpt, SectionKind, spec_rows};
use crate::git::TreeEntryKind;
use crate::plan::{self, Dependency, PlanContext, PlanUnitStatus, Topic};
use crate::text::{normalize_text, truncate_to_line};

/// Text beyond this length is certain to be truncated, so it is not copied.
const MAX_EXCERPT_BYTES: usize = 4 * MAX_CONTRACT_CHARS;
const MAX_LIST_ITEMS: usize = 20;
const MAX_DIRECTORY_RULES: usize = 8;

impl Contract {
    pub fn build(sources: &ContractSources) -> Result<Self> {
        let ContractSources { plan, unit, .. } = *sources;
        let bundled_units = unit.included_units.iter().filter_map(|id| plan.get_unit(id));
        let units: Vec<_> = bundled_units.chain([unit]).collect();
        let text = units.iter().map(|unit| unit.text.as_str()).collect::<Vec<_>>().join("\n\n");
        let plan_file =
            plan.path.as_deref().map(|path| sources.resolve_document_path(path)).transpose()?;
        let mut documents = Vec::new();
        for related_document in plan.load_related_documents() {
            let description = related_document.description.to_owned();
            documents.push(DocumentRef {
                path: sources.resolve_document_path(&related_document.path)?,
                description,
            });
        }
        let conditions = units.iter().flat_map(|unit| &unit.conditions);
        let dependencies = unit.depends_on.iter().rev().take(MAX_LIST_ITEMS).rev();
        let named_paths = Vec::from_iter(find_named_paths(&text));
        let rules = sources.read_agent_rules("")?;
        let mut contract = Self {
            plan: plan.id.clone(),
            plan_title: plan.title.clone(),
            unit: unit.id.clone(),
            title: unit.title.clone(),
            branch: sources.branch.clone(),
            base_branch: sources.base_branch.clone(),
            base: sources.base.clone(),
            bundled_units: unit.included_units.clone(),
            dependencies: dependencies
                .filter_map(|dependency| sources.describe_dependency(dependency))
                .collect(),
            conditions: conditions.take(MAX_LIST_ITEMS).cloned().collect(),
            context: sources.collect_context(&text, plan_file.as_ref(), &documents),
            spec_rows: spec_rows::collect_spec_rows(&text, sources)?,
            deviations: sources.deviations.to_vec(),
            directory_rules: sources.collect_directory_rules(&named_paths, rules.as_ref())?,
            rules,
            overlaps: find_overlaps(plan, unit, &sources.select_files(&named_paths)?),
            gates: sources.gates.to_vec(),
            allows_waivers: sources.guard.waivers,
            truncations: Vec::new(),
            plan_file,
            documents,
            text,
        };
        truncate::truncate_contract(&mut contract, unit.line);
        Ok(contract)
    }
}

impl ContractSources<'_> {
    /// Returns the path at which a child can read `path`: relative to the repository root if the
    /// base contains the file, otherwise absolute.
    fn resolve_document_path(&self, path: &Path) -> Result<String> {
        let absolute_path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let relative_path = absolute_path.strip_prefix(self.git.root()).ok().and_then(Path::to_str);
        if let Some(relative_path) =
            relative_path.filter(|relative_path| !relative_path.contains('\n'))
        {
            let (directory, name) = relative_path.rsplit_once('/').unwrap_or(("", relative_path));
            if self.git.list_tree(self.base, directory)?.iter().any(|entry| entry.name == name) {
                return Ok(relative_path.to_owned());
            }
        }
        Ok(absolute_path.display().to_string())
    }

    fn describe_dependency(&self, dependency: &Dependency) -> Option<String> {
        let unit = self.plan.get_unit(&dependency.unit)?;
        let title = truncate_to_line(&unit.title, 80);
        Some(match &unit.status {
            PlanUnitStatus::Deferred(status_text) => {
                format!("{} ({title}; the plan says it is {status_text})", unit.id)
            }
            _ => format!("{} ({title})", unit.id),
        })
    }

    fn collect_context(
        &self,
        text: &str,
        plan_file: Option<&String>,
        documents: &[DocumentRef],
    ) -> Vec<Excerpt> {
        let related_contexts = self.plan.load_related_documents().iter().zip(documents);
        let related_contexts: Vec<(&PlanContext, _)> = related_contexts
            .map(|(related_document, document)| (&related_document.context, Some(&document.path)))
            .collect();
        let plan_context = (&self.plan.context, plan_file);
        let all_contexts = || [plan_context].into_iter().chain(related_contexts.iter().copied());

        // A plan is derived from its origin document, so the plan takes precedence where both cover
        // a topic.
        let has_origin = self.plan.origin.is_some();
        let mut ids = plan::find_citations(text);
        let mut cited_excerpts = Vec::new();
        for (context, source) in all_contexts() {
            cited_excerpts.extend(build_excerpt(
                SectionKind::Cited,
                source,
                &join_rows(&context.find_rows(&ids)),
            ));
            ids.retain(|id| !(has_origin && context.has_row(id)));
        }
        let mut excerpts = Vec::new();
        for (kind, topic) in [
            (SectionKind::Summary, Topic::Summary),
            (SectionKind::Scope, Topic::Scope),
            (SectionKind::Decisions, Topic::Decisions),
        ] {
            let plan_has_topic = has_origin && !plan_context.0.get_topic_text(topic).is_empty();
            let topic_contexts = all_contexts().take(if plan_has_topic { 1 } else { usize::MAX });
            excerpts.extend(topic_contexts.filter_map(|(context, source)| {
                build_excerpt(kind, source, context.get_topic_text(topic))
            }));
        }
        if cited_excerpts.is_empty() {
            excerpts.extend(build_excerpt(
                SectionKind::Requirements,
                plan_file,
                plan_context.0.get_topic_text(Topic::Requirements),
            ));
        }
        excerpts.extend(build_excerpt(
            SectionKind::Design,
            plan_file,
            plan_context.0.get_topic_text(Topic::Design),
        ));
        excerpts.extend(
            self.unit
                .group
                .as_ref()
                .and_then(|group| build_excerpt(SectionKind::Group, plan_file, group)),
        );
        excerpts.extend(cited_excerpts);
        excerpts
    }

    /// Returns those of `paths` that name a file: one in the base's root directory, or any nested
    /// path with an extension.
    fn select_files<'a>(&self, paths: &[&'a str]) -> Result<Vec<&'a str>> {
        let root_entries = self.git.list_tree(self.base, "")?;
        let is_file = |path: &&str| match path.rsplit_once('/') {
            Some((_, name)) => name.contains('.'),
            None => (root_entries.iter())
                .any(|entry| entry.name == *path && entry.kind == TreeEntryKind::File),
        };
        Ok(paths.iter().copied().filter(is_file).collect())
    }

    /// Reads the agent rules of each directory that is, or contains, one of `paths`.
    fn collect_directory_rules(
        &self,
        paths: &[&str],
        root_rules: Option<&Excerpt>,
    ) -> Result<Vec<Excerpt>> {
        let prefixes = paths.iter().flat_map(|path| {
            let ends = path.match_indices('/').map(|(index, _)| index).chain([path.len()]);
            ends.enumerate().map(|(depth, end)| (depth, format!("{}/", &path[..end])))
        });
        let mut excerpts: Vec<Excerpt> = Vec::new();
        for (_, prefix) in BTreeSet::from_iter(prefixes) {
            if excerpts.len() < MAX_DIRECTORY_RULES
                && let Some(rules) = self.read_agent_rules(&prefix)?
                && excerpts.iter().chain(root_rules).all(|earlier| earlier.text != rules.text)
            {
                excerpts.push(rules);
            }
        }
        Ok(excerpts)
    }

    /// Reads `AGENTS.md`, or else `CLAUDE.md`, in the directory `prefix`. If the file only links to
    /// or imports another file, reads that file.
    fn read_agent_rules(&self, prefix: &str) -> Result<Option<Excerpt>> {
        let read_excerpt = |name: &str| -> Result<_> {
            let path = format!("{prefix}{name}");
            let bytes = self.git.read_blob(self.base, &path)?.unwrap_or_default();
            let text = normalize_text(&String::from_utf8_lossy(&bytes)).into_owned();
            Ok(build_excerpt(SectionKind::Rules, Some(&path), &text))
        };
        let Some(rules) = read_excerpt("AGENTS.md")?
            .map_or_else(|| read_excerpt("CLAUDE.md"), |excerpt| Ok(Some(excerpt)))?
        else {
            return Ok(None);
        };
        let target = rules.text.trim_start_matches('@').trim_start_matches("./");
        let is_path = !target.is_empty()
            && !target.contains(char::is_whitespace)
            && !target.starts_with("../");
        Ok(if is_path { read_excerpt(target)? } else { None }.or(Some(rules)))
    }
}

fn build_excerpt(kind: SectionKind, source: Option<&String>, text: &str) -> Option<Excerpt> {
    let text = text[..text.floor_char_boundary(MAX_EXCERPT_BYTES)].trim();
    (!text.is_empty()).then(|| Excerpt { kind, source: source.cloned(), text: text.to_owned() })
}

/// Joins `rows`. Consecutive rows of one table share a header, and a row contained in an earlier
/// one is omitted.
fn join_rows(rows: &[&str]) -> String {
    let (mut text, mut last_header) = (String::new(), None);
    for &row in rows {
        if text.len() > MAX_EXCERPT_BYTES {
            break;
        }
        let row = &row[..row.floor_char_boundary(MAX_EXCERPT_BYTES)];
        let table = row.split_once('\n').filter(|(header, _)| header.starts_with('|'));
        let header = table.map(|(header, _)| header);
        match table {
            _ if text.contains(row) => continue,
            Some((_, cells)) if header == last_header => text.extend(["\n", cells]),
            _ if row.starts_with('-') && last_header.is_none() && !text.is_empty() => {
                text.extend(["\n", row])
            }
            _ => text.extend(["\n\n", row]),
        }
        last_header = header;
    }
    text
}
