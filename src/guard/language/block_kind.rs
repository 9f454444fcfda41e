//! Classifies the line that opens a block, without parsing it.

use crate::guard::syntax::is_word_in_list;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockKind {
    Test,
    /// A test that may contain subtests.
    Parent,
    /// A helper, unless an attribute makes it a test.
    Function,
    /// A test group, class or similar container that does not affect the surrounding code.
    Group,
}

impl BlockKind {
    /// The keywords that declare a named group.
    pub(crate) const GROUP_KEYWORDS: &str =
        "class object interface record enum struct trait mod module";

    pub(crate) fn is_test(self) -> bool {
        matches!(self, Self::Test | Self::Parent)
    }

    pub(super) fn for_function(is_test: bool) -> Self {
        if is_test { Self::Test } else { Self::Function }
    }
}

/// Classifies `line` in a language whose declarations start with modifiers or a type.
pub(super) fn classify_member_line(line: &str) -> Option<BlockKind> {
    if line.ends_with(';') || !line.starts_with(char::is_alphabetic) {
        return None;
    }
    let words =
        line.split(' ').take_while(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()));
    match words.take(5).find(|word| {
        is_word_in_list(word, "fun function") || is_word_in_list(word, BlockKind::GROUP_KEYWORDS)
    }) {
        Some("fun" | "function") => Some(BlockKind::Function),
        Some(_) => {
            (!line.contains('=') && !line.contains("companion ")).then_some(BlockKind::Group)
        }
        None => (is_method_header(line) && !line.ends_with(',')).then_some(BlockKind::Function),
    }
}

fn is_method_header(line: &str) -> bool {
    let Some((prefix, _)) = line.split_once('(') else { return false };
    let is_statement = |word| {
        is_word_in_list(
            word,
            "class record object new if else for foreach while switch catch try using lock return await =",
        )
    };
    prefix.contains(' ')
        && prefix.starts_with(char::is_alphabetic)
        && !prefix.split(' ').any(is_statement)
        && !prefix.contains('.')
}
