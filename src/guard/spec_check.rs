//! Checks that specs refer to existing files and tests, and computes which specs a change touches.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::check::read_base_config;
use super::collector::collect_suite;
use super::file_text::{MAX_FILE_BYTES, read_text};
use super::language::{FilePath, PathClass};
use super::range::RevisionRange;
use super::suite::TestSuite;
use super::syntax::is_word_in_list;
use crate::config::{self, GuardConfig, PathPatterns};
use crate::error::{HintExt, error_with_hint};
use crate::git::{BlobLocation, Git};
use crate::spec::{self, Proof, SpecSet};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct SpecProblem {
    pub spec: String,
    pub line: usize,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub(crate) struct SpecCoverage {
    pub specs: Vec<TouchedSpec>,
    /// Changed source files that no spec covers.
    pub uncovered: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct TouchedSpec {
    pub path: String,
    /// Whether the change edits the spec itself.
    pub edited: bool,
    /// The changed files that it covers.
    pub files: Vec<String>,
}

const SOURCE_EXTENSIONS: &str = "js jsx mjs cjs ts tsx mts cts vue svelte py rs go java kt cs rb php c h cc cpp hpp swift scala ex exs dart lua zig sh sql";

/// The number of specs in the working tree, and their problems.
pub(crate) fn check_specs(git: &Git) -> Result<(usize, Vec<SpecProblem>)> {
    let files = git.list_working_files()?;
    let config = match files.iter().find(|(path, _)| path == config::CONFIG_FILE_NAME) {
        Some((_, blob)) => GuardConfig::from_config_yaml(
            require_text(git, config::CONFIG_FILE_NAME, blob)?.as_bytes(),
        )
        .with_hint(format!("correct the `guard` key of {}", config::CONFIG_FILE_NAME))?,
        None => GuardConfig::default(),
    };
    let specs = SpecSet::from_files(git, &files, &config)?;
    let (mut problems, mut proofs_by_file) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for spec in specs.iter() {
        let mut add_problem =
            |line, message| problems.push(SpecProblem { spec: spec.path.clone(), line, message });
        for covered_path in &spec.covered_paths {
            if !git.root().join(&covered_path.path).exists()
                && !files.iter().any(|(path, _)| covered_path.contains_path(path))
            {
                add_problem(covered_path.line, format!("the path `{}` is gone", covered_path.path));
            }
        }
        for row in &spec.rows {
            for item in row.items.iter().filter(|item| spec.find_item(**item).is_none()) {
                add_problem(row.line, format!("there is no item {item}"));
            }
            row.proofs.iter().for_each(|proof| {
                proofs_by_file.entry(&proof.file).or_default().push((&spec.path, row.line, proof))
            });
        }
    }
    let files: BTreeMap<_, _> = files.iter().map(|(path, blob)| (path, blob)).collect();
    let check_file = |(path, proofs): (&String, Vec<(&String, usize, &Proof)>)| -> Result<Vec<_>> {
        let text = files.get(path).map(|blob| require_text(git, path, blob)).transpose()?;
        let language = PathClass::from_path(path).language();
        let source =
            language.zip(text.clone()).and_then(|(language, text)| language.grammar().parse(text));
        let suite = language
            .zip(source.as_ref())
            .map(|(language, source)| collect_suite(language, path, source));
        let check_proof = |(spec, line, proof): (&String, usize, &Proof)| {
            let error = match (&text, &suite, proof.names.last()) {
                (None, ..) => Some("is in a file that is gone"),
                (_, _, None) => None,
                (_, Some(suite), _) => find_proof_error(suite, proof),
                (Some(text), None, Some(title)) => {
                    (!title.split('*').all(|segment| text.contains(segment))).then_some("is gone")
                }
            };
            Some(SpecProblem {
                spec: spec.clone(),
                line,
                message: format!("the proof `{proof}` {}", error?),
            })
        };
        Ok(proofs.into_iter().filter_map(check_proof).collect())
    };
    problems.extend(
        proofs_by_file
            .into_par_iter()
            .map(check_file)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten(),
    );
    problems.sort();
    Ok((specs.iter().count(), problems))
}

/// Maps the changed files of `range` to the specs that cover them, at the base or at the head.
pub(crate) fn compute_coverage(git: &Git, range: &RevisionRange) -> Result<SpecCoverage> {
    let changes = range.compute_diff(git)?.changes;
    let config = read_base_config(git, &range.base, &changes)?;
    let (globs, ignored) = (PathPatterns::new(&config.specs)?, PathPatterns::new(&config.ignore)?);
    let changed_files: Vec<_> = changes
        .iter()
        .filter_map(|change| Some((change.path.clone(), change.after.clone()?)))
        .collect();
    let versions = [
        SpecSet::from_commit(git, &range.base, &config)?,
        SpecSet::from_files(git, &changed_files, &config)?,
    ];
    let (mut touched, mut uncovered) = (BTreeMap::<_, (bool, BTreeSet<_>)>::new(), Vec::new());
    for change in &changes {
        let covering_specs: Vec<_> =
            versions.iter().flat_map(|specs| specs.find_covering(&change.path)).collect();
        if spec::is_spec(&change.path, &globs) {
            touched.entry(&change.path).or_default().0 = true;
        } else if covering_specs.is_empty()
            && change.after.is_some()
            && is_word_in_list(FilePath::new(&change.path).extension, SOURCE_EXTENSIONS)
            && !ignored.matches(&change.path)
        {
            uncovered.push(change.path.clone());
        }
        for spec in covering_specs {
            touched.entry(&spec.path).or_default().1.insert(change.path.clone());
        }
    }
    let specs = touched.into_iter().map(|(path, (edited, files))| TouchedSpec {
        path: path.clone(),
        edited,
        files: Vec::from_iter(files),
    });
    Ok(SpecCoverage { specs: specs.collect(), uncovered })
}

/// Returns why `proof` matches no running test of `suite`. A proof may omit outer groups, and may
/// name a table case.
fn find_proof_error(suite: &TestSuite, proof: &Proof) -> Option<&'static str> {
    let test_path = proof.names.join("::");
    let without_case =
        test_path.strip_suffix(']').and_then(|prefix| Some(prefix.rsplit_once('[')?.0));
    let is_named = |index: &usize| {
        let names = suite.get_name_path(*index);
        let case_tokens = suite.declarations[*index]
            .cases
            .iter()
            .flat_map(|case| case.tokens())
            .map(|token| token.content());
        let parent = test_path
            .rsplit_once("::")
            .filter(|(_, case)| {
                case_tokens.clone().any(|token_text| matches_wildcard(case, token_text))
            })
            .map(|split| split.0);
        (0..names.len()).any(|start| {
            [Some(test_path.as_str()), without_case, parent]
                .into_iter()
                .flatten()
                .any(|pattern| matches_wildcard(pattern, &names[start..].join("::")))
        })
    };
    let matching_tests: Vec<_> = suite
        .test_indices()
        .filter(|index| suite.self_and_ancestors(*index).any(|index| is_named(&index)))
        .collect();
    if matching_tests.is_empty() {
        Some("is gone")
    } else {
        (!matching_tests.iter().any(|index| suite.is_enabled(*index))).then_some("is disabled")
    }
}

/// Whether `text` matches `pattern`, in which `*` matches any substring.
fn matches_wildcard(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner_text = text.strip_prefix(start).and_then(|remainder| remainder.strip_suffix(end));
    inner_text
        .and_then(|inner_text| {
            middle
                .split('*')
                .try_fold(inner_text, |remainder, segment| Some(remainder.split_once(segment)?.1))
        })
        .is_some()
}

fn require_text(git: &Git, path: &str, blob: &BlobLocation) -> Result<String> {
    read_text(git, blob)?.ok_or_else(|| {
        error_with_hint(
            format!("{path} is over the limit of {} MB", MAX_FILE_BYTES / 1_000_000),
            "split the file, or cite another one in the spec",
        )
    })
}
