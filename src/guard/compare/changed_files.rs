//! Selects and reads the changed files that can affect tests.

use std::borrow::Cow;

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::fold;
use crate::config::PathPatterns;
use crate::git::FileChange;
use crate::guard::language::{FilePath, PathClass};
use crate::guard::range::RangeDiff;
use crate::guard::runner_config::{self, RunnerConfigFile};
use crate::guard::syntax::is_word_in_list;

/// In a partial clone, with more files to read than this, all changed blobs are fetched in one request.
const MAX_FILES_WITHOUT_PREFETCH: usize = 8;
/// Each thread opens its own repository handle, which costs more than reading a few files.
const MIN_FILES_PER_THREAD: usize = 4;

pub(crate) struct DiffFile<'a> {
    pub change: &'a FileChange,
    pub path_class: PathClass,
    /// The old and new contents. Empty where the file does not exist.
    pub texts: [String; 2],
    /// `texts` without the code under test, for files that contain both.
    test_only_texts: [Option<String>; 2],
    pub too_large: [bool; 2],
    /// Whether the new text contains a word that could be a focus marker.
    pub may_focus: bool,
    /// Whether the file is new and has the file name of a deleted file.
    pub is_move_target: bool,
}

/// For each deleted path, a new path that has the same bytes or the same stem.
pub(crate) type MovedPaths<'a> = FxHashMap<&'a str, &'a str>;

pub(crate) fn read_changed_files<'a>(
    diff: &'a RangeDiff,
    ignored: &PathPatterns,
) -> Result<(Vec<DiffFile<'a>>, MovedPaths<'a>)> {
    let classify_path =
        |path| if ignored.matches(path) { PathClass::NotTest } else { PathClass::from_path(path) };
    let (moves, neutral_paths) = detect_moves(&diff.changes, classify_path);
    let deleted_names: FxHashSet<_> = diff
        .changes
        .iter()
        .filter(|change| change.after.is_none())
        .map(|change| get_file_name(&change.path))
        .collect();
    let mut files = Vec::new();
    for change in diff.changes.iter().filter(|change| {
        !neutral_paths.contains(change.path.as_str()) && !ignored.matches(&change.path)
    }) {
        let path_class = PathClass::from_path(&change.path);
        if !matches!(path_class, PathClass::NotTest)
            || runner_config::is_runner_config(&change.path)
        {
            let is_move_target =
                change.before.is_none() && deleted_names.contains(get_file_name(&change.path));
            files.push(DiffFile {
                change,
                path_class,
                texts: Default::default(),
                test_only_texts: Default::default(),
                too_large: [false; 2],
                may_focus: false,
                is_move_target,
            });
        }
    }
    let needs_contents = |file: &&mut DiffFile| {
        !matches!(file.path_class, PathClass::Unsupported)
            || runner_config::is_runner_config(file.path())
    };
    let mut files_to_read: Vec<_> = files.iter_mut().filter(needs_contents).collect();
    if files_to_read.len() > MAX_FILES_WITHOUT_PREFETCH {
        diff.prefetch_blobs()?;
    }
    files_to_read
        .par_iter_mut()
        .with_min_len(MIN_FILES_PER_THREAD)
        .try_for_each(|file| load_contents(diff, file))?;
    tracing::debug!(files = files.len(), moves = moves.len(), "read the test and config files");
    Ok((files, moves))
}

fn load_contents(diff: &RangeDiff, file: &mut DiffFile) -> Result<()> {
    for (side, blob) in [&file.change.before, &file.change.after].into_iter().enumerate() {
        let Some(blob) = blob else { continue };
        match diff.read_text(blob)? {
            Some(text) => file.texts[side] = text,
            None => file.too_large[side] = true,
        }
        if let Some(language) = file.path_class.language()
            && let Cow::Owned(code) = language.extract_test_code(file.path(), &file.texts[side])
        {
            file.test_only_texts[side] = Some(code);
        }
    }
    file.may_focus = may_contain_focus_marker(file.test_code(1));
    Ok(())
}

/// Returns the moved paths, and the paths of the moves that cannot change which tests run.
fn detect_moves<'a>(
    changes: &'a [FileChange],
    classify_path: impl Fn(&'a str) -> PathClass,
) -> (MovedPaths<'a>, FxHashSet<&'a str>) {
    let (mut by_blob, mut by_stem) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
    let get_stem_key = |path: &'a str| {
        path.split_at(path.rfind('/').unwrap_or(0))
            .1
            .split('.')
            .next()
            .map(|stem| (FilePath::new(path).directory, stem))
    };
    for change in changes.iter().filter(|change| change.before.is_none()) {
        by_blob.entry(&change.after).or_default().push(change.path.as_str());
        by_stem.insert(get_stem_key(&change.path), change.path.as_str());
    }
    let (mut moves, mut neutral_paths) = (MovedPaths::default(), FxHashSet::default());
    for FileChange { path, before, .. } in changes.iter().filter(|change| change.after.is_none()) {
        let target = by_blob.get_mut(before).and_then(Vec::pop);
        let is_neutral = |target: &&'a str| match (classify_path(path), classify_path(target)) {
            (PathClass::Supported(_, old_class), PathClass::Supported(_, new_class)) => {
                new_class >= old_class
                    && get_file_name(path) == get_file_name(target)
                    && !path.ends_with(".rs")
            }
            (old_class, new_class) => {
                matches!((old_class, new_class), (PathClass::Unsupported, PathClass::Unsupported))
            }
        };
        neutral_paths.extend(
            target.filter(is_neutral).into_iter().flat_map(|target| [path.as_str(), target]),
        );
        moves.extend(
            target
                .or(by_stem.get(&get_stem_key(path)).copied())
                .map(|target_path| (path.as_str(), target_path)),
        );
    }
    (moves, neutral_paths)
}

impl<'a> DiffFile<'a> {
    pub(crate) fn path(&self) -> &'a str {
        &self.change.path
    }

    pub(crate) fn file_name(&self) -> &'a str {
        get_file_name(self.path())
    }

    /// Whether the base has this file, at this path or in another directory.
    pub(crate) fn exists_at_base(&self) -> bool {
        self.change.before.is_some() || self.is_move_target
    }

    /// Returns the text of `side` (0 is old, 1 is new), with the code under test replaced by blank
    /// lines.
    pub(crate) fn test_code(&self, side: usize) -> &str {
        self.test_only_texts[side].as_ref().unwrap_or(&self.texts[side])
    }

    /// Whether the change to this file only adds tests.
    pub(crate) fn only_adds_tests(&self) -> bool {
        let code = [0, 1].map(|side| self.test_code(side));
        self.change.after.is_some()
            && !self.is_move_target
            && !self.too_large.contains(&true)
            && self
                .path_class
                .language()
                .is_some_and(|language| fold::only_adds_tests(language, code))
    }

    /// Whether it may declare a Rust module that another file no longer does.
    pub(crate) fn may_declare_module(&self) -> bool {
        let is_mod_declaration = |line: &str| line.ends_with(';') && line.contains("mod ");
        self.change.before.is_none()
            && self.path().ends_with(".rs")
            && self.texts[1].lines().any(is_mod_declaration)
    }

    pub(crate) fn as_config(&self) -> Option<RunnerConfigFile<'_>> {
        let [before, after] = &self.texts;
        let is_new = self.change.before.is_none();
        runner_config::is_runner_config(self.path()).then_some(RunnerConfigFile {
            path: self.path(),
            before,
            after,
            is_new,
        })
    }
}

fn may_contain_focus_marker(code: &str) -> bool {
    let focus_patterns =
        [".only", "only:", ">only(", "focus:", ":focus", ".focus\n", "Focus,", "\"f:", "= F"];
    let focus_functions =
        "fit ftest fdescribe fcontext fspecify fexample focus FIt FDescribe FContext FWhen FEntry";
    let starts =
        [0].into_iter().chain(memchr::memchr_iter(b'\n', code.as_bytes()).map(|offset| offset + 1));
    let lines = starts.map(|offset| code[offset..].trim_start_matches([' ', '\t']));
    let mut first_words = (lines.filter(|line| line.starts_with(['f', 'F'])))
        .filter_map(|line| line.split(['(', ' ', '.', '\r', '\n']).next());
    focus_patterns.iter().any(|pattern| code.contains(pattern))
        || first_words.any(|word| is_word_in_list(word, focus_functions))
}

fn get_file_name(path: &str) -> &str {
    FilePath::new(path).name
}
