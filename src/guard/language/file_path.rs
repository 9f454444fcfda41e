//! The components of a path, and what they indicate about test collection.

use crate::guard::syntax::{has_word, is_word_in_list, split_words};

pub(crate) struct FilePath<'a> {
    pub directory: &'a str,
    pub name: &'a str,
    /// The file's name without its last extension.
    pub stem: &'a str,
    pub extension: &'a str,
}

/// How certain it is that test runners collect a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CollectionConfidence {
    /// Collected only if its content or the project's configuration selects it.
    Possible,
    ByDirectory,
    ByName,
}

impl<'a> FilePath<'a> {
    pub(crate) fn new(path: &'a str) -> Self {
        let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        Self { directory, name, stem, extension }
    }

    pub(crate) fn is_under(&self, names: &str) -> bool {
        self.directory.split('/').any(|component| is_word_in_list(component, names))
    }

    /// Whether a parent directory has a test name, such as `spec`, `App.Tests` or `androidTest`.
    pub(crate) fn is_in_test_directory(&self) -> bool {
        has_word(self.directory, "test tests testing spec specs e2e")
    }

    pub(super) fn stem_starts_with(&self, names: &str) -> bool {
        split_words(self.stem).next().is_some_and(|word| is_word_in_list(word, names))
    }

    pub(super) fn stem_ends_with(&self, names: &str) -> bool {
        split_words(self.stem).last().is_some_and(|word| is_word_in_list(word, names))
    }

    /// Classifies the path for languages whose runners select files by name.
    pub(super) fn classify_by_name(&self, has_test_name: bool) -> Option<CollectionConfidence> {
        if has_test_name {
            Some(CollectionConfidence::ByName)
        } else {
            self.is_in_test_directory().then_some(CollectionConfidence::Possible)
        }
    }
}
