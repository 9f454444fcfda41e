//! Folds unchanged code so that only changed code is parsed.
//!
//! Parsing dominates the guard's run time, and most of a changed file is unchanged. So the body of
//! each unchanged function is replaced by one call that is named after its hash. Of a sequence of
//! unchanged tests and groups only the first test is kept, as a representative: an outside change
//! that affects the sequence also affects it. `fold_check` decides whether the folded text was
//! sufficient. Line numbers never change.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::block_scanner::{BlockLayout, CodeBlock, split_identifiers};
use super::unchanged_blocks::UnchangedBlocks;
use crate::guard::language::{BlockKind, Language};
use crate::guard::suite::may_contain_assertion;
use crate::guard::syntax::extract_line_breaks;

/// Name prefixes of the calls that replace a body with assertions, and one without.
pub(crate) const ASSERTING_PLACEHOLDER: &str = "assert_folded_";
pub(crate) const PLAIN_PLACEHOLDER: &str = "folded_";

/// Substrings that indicate a skip. Some omit the first letter, whose case varies.
const SKIP_KEYWORDS: [&str; 7] =
    ["kip", "pending", "ssume", "xfail", "Incomplete", "Inconclusive", "Ignore"];

/// How much unchanged code is kept.
#[derive(Clone, Copy)]
pub(crate) enum FoldMode<'a> {
    KeepRepresentatives,
    /// Keeps every test and helper. A test keeps its body if it is referenced, may skip itself or
    /// uses one of these names.
    KeepAllTests(&'a FxHashSet<&'a str>),
}

/// Returns both versions of a file with their unchanged blocks folded.
pub(crate) fn fold_unchanged_blocks(
    language: &dyn Language,
    texts: [&str; 2],
    mode: FoldMode,
) -> [String; 2] {
    if texts.contains(&"") {
        return texts.map(str::to_owned);
    }
    let layouts = texts.map(|text| BlockLayout::scan(language, text));
    let unchanged = &UnchangedBlocks::from_layouts(&layouts);
    layouts.each_ref().map(|layout| {
        let mut elider = BlockElider { layout, unchanged, mode, folded: String::new(), offset: 0 };
        elider.write_blocks(&layout.blocks);
        elider.replace_range(layout.text.len()..layout.text.len(), "");
        elider.folded
    })
}

/// Whether the new text only adds complete tests, helpers and imports.
pub(crate) fn only_adds_tests(language: &dyn Language, texts: [&str; 2]) -> bool {
    let [old_lines, mut new_lines] = texts.map(|text| text.lines().map(str::trim_ascii_end));
    if !old_lines
        .filter(|text| text.starts_with([' ', '\t']))
        .all(|line| new_lines.any(|text| text == line))
    {
        return false;
    }
    let [before, after] = texts.map(|text| BlockLayout::scan(language, text));
    let old_code: FxHashSet<_> = before.lines.iter().map(|line| line.code).collect();
    let (used_names, imports): (FxHashSet<_>, _) = (
        split_identifiers(before.text).collect(),
        &before.collect_plain_imports() | &after.collect_plain_imports(),
    );
    let (mut remainder, mut offset) = (String::new(), 0);
    for new_block in after.iter_blocks().filter(|block| !old_code.contains(block.header)) {
        let block_text = &after.text[new_block.byte_range.clone()];
        if used_names.contains(new_block.name)
            || may_skip(block_text)
            || new_block.name == "TestMain"
        {
            return false;
        }
        if new_block.byte_range.start >= offset {
            after.copy_without_imports(
                &imports,
                offset..new_block.byte_range.start,
                &mut remainder,
            );
            offset = new_block.byte_range.end;
        }
    }
    after.copy_without_imports(&imports, offset..after.text.len(), &mut remainder);
    let mut old = String::new();
    before.copy_without_imports(&imports, 0..before.text.len(), &mut old);
    let list_code_lines = |text| str::lines(text).filter(|line| !line.trim_ascii().is_empty());
    list_code_lines(&old).eq(list_code_lines(&remainder))
}

struct BlockElider<'f, 'a> {
    layout: &'f BlockLayout<'a>,
    unchanged: &'f UnchangedBlocks<'a>,
    mode: FoldMode<'f>,
    folded: String,
    /// The byte offset in the source text up to which `folded` is complete.
    offset: usize,
}

impl BlockElider<'_, '_> {
    /// Returns true if it wrote a representative test.
    fn write_blocks(&mut self, blocks: &[CodeBlock]) -> bool {
        let (mut has_representative, mut wrote_representative) = (false, false);
        for block in blocks {
            let is_unchanged = self.unchanged.contains(block);
            has_representative &= self.unchanged.continues_sequence(block);
            if has_representative && self.can_omit(block) {
                self.replace_range(block.byte_range.clone(), "");
                continue;
            }
            let is_representative = if is_unchanged && self.replace_body(block) {
                block.kind.is_test()
            } else {
                self.write_blocks(&block.children)
            };
            has_representative |= is_unchanged && is_representative;
            wrote_representative |= is_representative;
        }
        wrote_representative
    }

    /// Returns true if it replaced the body of `block`.
    fn replace_body(&mut self, block: &CodeBlock) -> bool {
        let Some((placeholder, body)) = self.select_placeholder(block).zip(block.body.clone())
        else {
            return false;
        };
        let code_len = self.slice_text(&body).trim_start().len();
        // Among a macro's tokens, only another macro is seen as a call.
        let macro_suffix = if block.header.contains("test!(") { "!" } else { "" };
        self.replace_range(
            body.end - code_len..body.end,
            &format!("{placeholder}{:x}{macro_suffix}();", block.hash),
        );
        true
    }

    fn can_omit(&self, block: &CodeBlock) -> bool {
        if !matches!(self.mode, FoldMode::KeepRepresentatives)
            || self.unchanged.is_referenced(block)
        {
            return false;
        }
        let is_needed = |block: &CodeBlock| {
            block.kind == BlockKind::Function && self.select_placeholder(block).is_none()
        };
        let mut stack = vec![block];
        while let Some(next) = stack.pop() {
            if next.references_provider || is_needed(next) {
                return false;
            }
            stack.extend(&next.children);
        }
        true
    }

    /// Returns the placeholder for the body of an unchanged `block`, or `None` if the body must be
    /// parsed.
    fn select_placeholder(&self, block: &CodeBlock) -> Option<&'static str> {
        let block_text = self.slice_text(&block.byte_range);
        if let FoldMode::KeepAllTests(changed_names) = self.mode
            && (!block.kind.is_test()
                || may_skip(block_text)
                || self.unchanged.is_referenced(block)
                || !changed_names.is_empty()
                    && split_identifiers(block_text).any(|name| changed_names.contains(name)))
        {
            return None;
        }
        let body = block.body.as_ref().map_or(block_text, |body| self.slice_text(body));
        match block.kind {
            BlockKind::Group => None,
            BlockKind::Test | BlockKind::Parent => Some(ASSERTING_PLACEHOLDER),
            BlockKind::Function if self.unchanged.is_referenced(block) || may_skip(body) => None,
            BlockKind::Function => Some(if may_contain_assertion(body) {
                ASSERTING_PLACEHOLDER
            } else {
                PLAIN_PLACEHOLDER
            }),
        }
    }

    fn replace_range(&mut self, range: Range<usize>, placeholder: &str) {
        self.layout.copy_without_imports(
            &self.unchanged.imports,
            self.offset..range.start,
            &mut self.folded,
        );
        self.folded.extend([placeholder, &extract_line_breaks(&self.layout.text[range.clone()])]);
        self.offset = range.end;
    }

    fn slice_text(&self, bytes: &Range<usize>) -> &str {
        &self.layout.text[bytes.clone()]
    }
}

fn may_skip(code: &str) -> bool {
    SKIP_KEYWORDS.iter().any(|word| code.contains(word))
}
