//! The tests of each changed file, before and after.

use std::sync::OnceLock;

use rayon::iter::Either;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::changed_files::DiffFile;
use super::fold::{self, FoldMode};
use super::fold_check::{self, ReparseScope};
use crate::guard::collector::collect_suite;
use crate::guard::file_text::MAX_FILE_BYTES;
use crate::guard::finding::{FindingKind, GuardFinding};
use crate::guard::language::{CollectionConfidence, FilePath, Language, PathClass};
use crate::guard::suite::TestSuite;
use crate::guard::syntax::{MAX_TREE_DEPTH, ParsedSource};

/// One path's tests.
pub(crate) struct FileVersions<'a> {
    pub path: &'a str,
    pub confidence: CollectionConfidence,
    pub before: Option<TestSuite<'a>>,
    pub after: Option<TestSuite<'a>>,
    pub is_deleted: bool,
    /// The finding that reports why the file could not be read completely.
    pub read_finding: Option<GuardFinding>,
    added_indices: OnceLock<Vec<usize>>,
    names_in_new_comments: OnceLock<FxHashSet<&'a str>>,
}

/// Owns the syntax trees that `FileVersions` borrow from.
#[derive(Default)]
pub(crate) struct SyntaxTrees<'a> {
    folded: Vec<ParsedVersions<'a>>,
    unfolded: Vec<ParsedVersions<'a>>,
}

/// A file's two versions. For a file that moved, they are at two paths.
#[derive(Clone, Copy)]
struct ParseJob<'a> {
    language: &'static dyn Language,
    files: [&'a DiffFile<'a>; 2],
}

struct ParsedVersions<'a> {
    job: ParseJob<'a>,
    sources: [Option<ParsedSource>; 2],
}

impl<'a> SyntaxTrees<'a> {
    /// Parses `files` folded, then parses again those for which folding may hide a finding.
    pub(crate) fn parse_files(&mut self, files: &[&'a DiffFile<'a>]) -> Vec<FileVersions<'_>> {
        let Self { folded, unfolded } = self;
        *folded = create_parse_jobs(files)
            .par_iter()
            .with_max_len(1)
            .filter_map(ParseJob::parse_folded)
            .collect();
        let results = folded.par_iter().with_max_len(1).map(|parsed| {
            let suites = parsed.collect_suites();
            let both_suites = suites[0].as_ref().zip(suites[1].as_ref());
            match both_suites
                .and_then(|(before, after)| parsed.job.get_reparse_texts(before, after))
            {
                Some(texts) => {
                    tracing::trace!(
                        path = parsed.job.files[0].path(),
                        "reparsing with less folding"
                    );
                    Either::Right(parsed.job.parse(texts))
                }
                None => Either::Left((parsed, suites)),
            }
        });
        let complete: Vec<_>;
        (complete, *unfolded) = results.collect();
        let reparsed: Vec<_> =
            unfolded.par_iter().map(|parsed| (parsed, parsed.collect_suites())).collect();
        complete
            .into_iter()
            .chain(reparsed)
            .flat_map(|(parsed, suites)| parsed.build_versions(suites))
            .collect()
    }
}

fn create_parse_jobs<'a>(files: &[&'a DiffFile<'a>]) -> Vec<ParseJob<'a>> {
    let mut move_targets = FxHashMap::<_, Vec<_>>::default();
    files
        .iter()
        .rev()
        .filter(|file| file.is_move_target)
        .for_each(|file| move_targets.entry(file.file_name()).or_default().push(*file));
    let mut take_move_target = |file: &DiffFile<'a>| {
        move_targets.get_mut(file.file_name()).filter(|_| file.change.after.is_none())?.pop()
    };
    let files = files.iter().filter(|file| !file.is_move_target);
    let mut pairs: Vec<_> =
        files.map(|&file| [file, take_move_target(file).unwrap_or(file)]).collect();
    pairs.extend(move_targets.into_values().flatten().map(|file| [file, file]));
    pairs
        .into_iter()
        .filter_map(|files| Some(ParseJob { language: files[0].path_class.language()?, files }))
        .collect()
}

impl<'a> ParseJob<'a> {
    /// Returns `None` if the test code is unchanged.
    fn parse_folded(&self) -> Option<ParsedVersions<'a>> {
        let [before, after] = self.test_code();
        let list_code_lines = |text| str::lines(text).filter(|line| !line.is_empty());
        if !self.is_move()
            && !self.files[0].too_large.contains(&true)
            && list_code_lines(before).eq(list_code_lines(after))
        {
            return None;
        }
        // A move can take all of a file's tests out of the suite, which a representative test does
        // not show.
        let no_names = FxHashSet::default();
        let mode = if self.is_move() {
            FoldMode::KeepAllTests(&no_names)
        } else {
            FoldMode::KeepRepresentatives
        };
        let folded = fold::fold_unchanged_blocks(self.language, [before, after], mode);
        // A size reduction below one eighth does not offset the cost of a possible second parse.
        let has_sufficient_reduction = folded[0].len() < before.len() - before.len() / 8;
        tracing::trace!(
            path = self.files[0].path(),
            bytes = before.len(),
            folded_bytes = has_sufficient_reduction.then_some(folded[0].len()),
            "parsing a changed file"
        );
        Some(self.parse(if has_sufficient_reduction {
            folded
        } else {
            [before, after].map(str::to_owned)
        }))
    }

    fn test_code(&self) -> [&'a str; 2] {
        [0, 1].map(|side| self.files[side].test_code(side))
    }

    fn parse(&self, texts: [String; 2]) -> ParsedVersions<'a> {
        let grammar = self.language.grammar();
        let is_readable = [0, 1].map(|side| {
            let DiffFile { change, too_large, .. } = self.files[side];
            [&change.before, &change.after][side].is_some() && !too_large[side]
        });
        let sources = match (is_readable, texts) {
            ([true, true], texts) => grammar.parse_both(texts),
            ([true, false], [before, _]) => [grammar.parse(before), None],
            ([false, true], [_, after]) => [None, grammar.parse(after)],
            ([false, false], _) => [None, None],
        };
        ParsedVersions { job: *self, sources }
    }

    /// Returns the texts for a second parse, if the folded parse may have missed a finding.
    fn get_reparse_texts(&self, before: &TestSuite, after: &TestSuite) -> Option<[String; 2]> {
        let texts = match fold_check::find_reparse_scope(
            self.language,
            before,
            after,
            self.test_code()[0],
        )? {
            ReparseScope::Tests(names) => fold::fold_unchanged_blocks(
                self.language,
                self.test_code(),
                FoldMode::KeepAllTests(&names),
            ),
            ReparseScope::WholeFile => [0, 1].map(|side| self.files[side].texts[side].clone()),
        };
        (texts[0] != before.source.text || texts[1] != after.source.text).then_some(texts)
    }

    fn is_move(&self) -> bool {
        self.files[0].path() != self.files[1].path()
    }
}

impl ParsedVersions<'_> {
    fn collect_suites(&self) -> [Option<TestSuite<'_>>; 2] {
        let ParseJob { language, files } = self.job;
        [0, 1].map(|side| {
            self.sources[side]
                .as_ref()
                .map(|source| collect_suite(language, files[side].path(), source))
        })
    }

    fn build_versions<'a>(
        &'a self,
        [before, after]: [Option<TestSuite<'a>>; 2],
    ) -> Vec<FileVersions<'a>> {
        let [old_file, new_file] = self.job.files;
        if self.job.is_move() {
            vec![
                FileVersions::new(old_file, before, None),
                FileVersions::new(new_file, None, after),
            ]
        } else {
            vec![FileVersions::new(old_file, before, after)]
        }
    }
}

impl<'a> FileVersions<'a> {
    fn new(
        file: &'a DiffFile,
        before: Option<TestSuite<'a>>,
        after: Option<TestSuite<'a>>,
    ) -> Self {
        let confidence = if let PathClass::Supported(_, confidence) = file.path_class {
            confidence
        } else {
            CollectionConfidence::Possible
        };
        let (path, is_deleted) = (file.path(), file.change.after.is_none());
        let read_finding = report_incomplete_read(
            file,
            confidence,
            [&before, &after].map(|suite| suite.as_ref().map(|suite| suite.source)),
        );
        // If the new version cannot be parsed, its tests are not known to be removed.
        let before = before.filter(|_| is_deleted || after.is_some());
        Self {
            path,
            confidence,
            before,
            after,
            is_deleted,
            read_finding,
            added_indices: OnceLock::new(),
            names_in_new_comments: OnceLock::new(),
        }
    }

    /// Returns the indices of the declarations whose names are new to the file.
    pub(crate) fn added_declarations(&self) -> &[usize] {
        self.added_indices.get_or_init(|| {
            let old_names: FxHashSet<_> = self
                .before
                .iter()
                .flat_map(|suite| &suite.declarations)
                .map(|declaration| declaration.name)
                .collect();
            let declarations = self.after.iter().flat_map(|suite| &suite.declarations).enumerate();
            declarations
                .filter(|(_, declaration)| !old_names.contains(declaration.name))
                .map(|(index, _)| index)
                .collect()
        })
    }

    /// Whether a new comment contains `name` in quotes, or as a function name.
    pub(crate) fn is_in_new_comment(&self, name: &str) -> bool {
        let names = self.names_in_new_comments.get_or_init(|| {
            let collect_comment_lines = |suite: &Option<TestSuite<'a>>| {
                suite
                    .iter()
                    .flat_map(|suite| suite.source.comments())
                    .flat_map(|comment| comment.text.lines())
                    .collect::<FxHashSet<_>>()
            };
            let (old_lines, mut names) =
                (collect_comment_lines(&self.before), FxHashSet::default());
            for line in collect_comment_lines(&self.after)
                .into_iter()
                .filter(|line| !old_lines.contains(line))
            {
                names.extend(
                    ['"', '\'', '`'].into_iter().filter_map(|quote| line.split(quote).nth(1)),
                );
                let call_prefix =
                    line.split('(').next().filter(|_| line.contains('(') || line.contains("def "));
                names.extend(call_prefix.and_then(|prefix| prefix.split_whitespace().next_back()));
            }
            names
        });
        !name.is_empty() && names.contains(name)
    }
}

fn report_incomplete_read(
    file: &DiffFile,
    confidence: CollectionConfidence,
    sources: [Option<&ParsedSource>; 2],
) -> Option<GuardFinding> {
    let create_finding =
        |kind, line, detail: &str| Some(GuardFinding::new(kind, file.path(), line, detail));
    let has_tests = |source: &ParsedSource| {
        confidence > CollectionConfidence::Possible
            || source.text.contains("test]")
            || FilePath::new(file.path()).is_in_test_directory()
    };
    file.change.before.as_ref()?;
    match sources {
        [Some(before), Some(after)] => {
            match (before.first_error_line, after.first_error_line, after.too_deep_line) {
                (None, Some(line_number), _) if has_tests(after) => create_finding(
                    FindingKind::ParseError,
                    line_number,
                    "the file no longer parses",
                ),
                (.., Some(line_number)) => create_finding(
                    FindingKind::NotRead,
                    line_number,
                    &format!("is nested more than {MAX_TREE_DEPTH} deep"),
                ),
                (Some(_), Some(_), _) if has_tests(after) => {
                    let old_hashes: FxHashSet<_> =
                        before.unparsed_regions.iter().map(|(_, hash)| hash).collect();
                    let (line_number, _) = after
                        .unparsed_regions
                        .iter()
                        .find(|(_, hash)| !old_hashes.contains(hash))?;
                    create_finding(
                        FindingKind::NotRead,
                        *line_number,
                        "has changes in code that does not parse",
                    )
                }
                _ => None,
            }
        }
        [Some(_), None] if file.change.after.is_none() => None,
        _ if file.change.after.is_none() && confidence > CollectionConfidence::Possible => {
            create_finding(FindingKind::FileDeleted, 1, "the test file is deleted")
        }
        _ if file.too_large.contains(&true) => create_finding(
            FindingKind::NotRead,
            1,
            &format!("is over the limit of {} MB", MAX_FILE_BYTES / 1_000_000),
        ),
        _ => create_finding(FindingKind::NotRead, 1, "could not be parsed"),
    }
}
