//! Selects the language of a path, and decides whether the path can contain tests.

use super::file_path::{CollectionConfidence, FilePath};
use super::interface::Language;
use super::{csharp, go, javascript, jvm, php, python, ruby, rust};
use crate::guard::syntax::{has_word, is_word_in_list};

/// The guard's classification of a path.
#[derive(Clone, Copy)]
pub(crate) enum PathClass {
    Supported(&'static dyn Language, CollectionConfidence),
    /// A test file in a language that the guard cannot parse.
    Unsupported,
    NotTest,
}

/// The extensions of test languages that the guard cannot parse.
const UNSUPPORTED_EXTENSIONS: &str = "c cc cpp cxx m mm swift scala groovy clj cljs cljc ex exs erl hs ml fs vb dart lua pl r jl zig nim cr elm sh bash ps1 coffee sol gd";

impl PathClass {
    pub(crate) fn language(self) -> Option<&'static dyn Language> {
        if let Self::Supported(language, _) = self { Some(language) } else { None }
    }

    pub(crate) fn from_path(path: &str) -> Self {
        let path = FilePath::new(path);
        if path.is_under("node_modules vendor third_party testdata site-packages") {
            return Self::NotTest;
        }
        let language: &dyn Language = match path.extension {
            "js" | "jsx" | "mjs" | "cjs" => &javascript::JAVASCRIPT,
            "ts" | "mts" | "cts" => &javascript::TYPESCRIPT,
            "tsx" => &javascript::TSX,
            "py" => &python::Python,
            "rs" => &rust::Rust,
            "go" => &go::Go,
            "java" => &jvm::JAVA,
            "kt" => &jvm::KOTLIN,
            "cs" => &csharp::CSharp,
            "rb" => &ruby::Ruby,
            "php" => &php::Php,
            extension => {
                let has_test_extension = is_word_in_list(extension, "bats feature phpt robot")
                    || extension == "t" && path.is_under("t");
                let is_script = is_word_in_list(extension, "sh bash ps1")
                    && (!path.is_in_test_directory() || path.stem_starts_with("run"));
                let has_test_name = path.stem_ends_with("test tests spec unittest")
                    || path.stem_starts_with("test") && path.is_in_test_directory();
                let has_test_file_name = is_word_in_list(extension, UNSUPPORTED_EXTENSIONS)
                    && has_test_name
                    && !is_script;
                return if has_test_extension || has_test_file_name {
                    Self::Unsupported
                } else {
                    Self::NotTest
                };
            }
        };
        let is_fixture = path.extension != "py" && path.is_under("fixtures __fixtures__");
        let is_quarantined =
            has_word(path.directory, "disabled skipped quarantine quarantined attic");
        match language.classify_path(&path).filter(|_| !is_fixture) {
            Some(confidence) => Self::Supported(
                language,
                if is_quarantined { CollectionConfidence::Possible } else { confidence },
            ),
            None => Self::NotTest,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_categorized_node_kind_exists_in_its_grammar() {
        for path in [
            "a.test.tsx",
            "a_test.py",
            "a.rs",
            "a_test.go",
            "ATest.java",
            "ATest.kt",
            "ATest.cs",
            "a_spec.rb",
            "ATest.php",
        ] {
            let PathClass::Supported(language, _) = PathClass::from_path(path) else {
                panic!("{path} is not in a supported language")
            };
            assert_eq!(language.grammar().find_unknown_kinds(), [""; 0], "{path}");
        }
    }
}
