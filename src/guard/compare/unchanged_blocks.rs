//! The blocks that are identical in both versions of a file, and which of them other code
//! references.

use std::iter::once;

use rustc_hash::{FxHashMap, FxHashSet};

use super::block_scanner::{BlockLayout, CodeBlock, split_identifiers};
use crate::guard::collector::MAX_CALL_DEPTH;
use crate::guard::language::BlockKind;

pub(crate) struct UnchangedBlocks<'a> {
    /// The block and sequence hashes that occur equally often in both versions.
    hashes: FxHashSet<u64>,
    /// The names of unchanged blocks that other code may call or shadow.
    referenced_names: FxHashSet<&'a str>,
    pub imports: FxHashSet<&'a str>,
}

impl<'a> UnchangedBlocks<'a> {
    pub(crate) fn from_layouts(layouts: &[BlockLayout<'a>; 2]) -> Self {
        let mut count_deltas = FxHashMap::<u64, i32>::default();
        for (layout, increment) in layouts.iter().zip([1, -1]) {
            for hash in layout
                .iter_blocks()
                .flat_map(|block| [Some(block.hash), block.sequence_hash])
                .flatten()
            {
                *count_deltas.entry(hash).or_default() += increment;
            }
        }
        count_deltas.retain(|_, delta| *delta == 0);
        let [old_imports, new_imports] = layouts.each_ref().map(BlockLayout::collect_plain_imports);
        let mut unchanged = Self {
            hashes: count_deltas.into_keys().collect(),
            referenced_names: FxHashSet::default(),
            imports: &old_imports & &new_imports,
        };
        unchanged.referenced_names = unchanged.find_referenced_names(layouts);
        unchanged
    }

    pub(crate) fn contains(&self, block: &CodeBlock) -> bool {
        self.hashes.contains(&block.hash)
    }

    /// Whether `block` directly follows the same block in both versions.
    pub(crate) fn continues_sequence(&self, block: &CodeBlock) -> bool {
        self.contains(block) && block.sequence_hash.is_some_and(|hash| self.hashes.contains(&hash))
    }

    pub(crate) fn is_referenced(&self, block: &CodeBlock) -> bool {
        self.referenced_names.contains(block.name)
    }

    fn find_referenced_names(&self, layouts: &[BlockLayout<'a>; 2]) -> FxHashSet<&'a str> {
        let named_blocks: Vec<_> = layouts[0]
            .iter_blocks()
            .filter(|block| self.contains(block) && !block.name.is_empty())
            .collect();
        if named_blocks.is_empty() {
            return FxHashSet::default();
        }
        let block_names: FxHashSet<_> = named_blocks.iter().map(|block| block.name).collect();
        let find_references =
            |text: &'a str| split_identifiers(text).filter(|name| block_names.contains(name));
        let mut referenced: FxHashSet<_> = layouts
            .iter()
            .flat_map(|layout| self.list_changed_segments(layout))
            .flat_map(find_references)
            .collect();
        referenced.extend(find_duplicate_names(&layouts[0]));

        let mut helpers: Vec<_> =
            named_blocks.into_iter().filter(|block| block.kind == BlockKind::Function).collect();
        for _ in 0..MAX_CALL_DEPTH {
            let called: Vec<_> =
                helpers.extract_if(.., |block| referenced.contains(block.name)).collect();
            referenced.extend(
                called
                    .iter()
                    .flat_map(|block| find_references(&layouts[0].text[block.byte_range.clone()])),
            );
        }
        referenced
    }

    /// Returns the segments of the text that are outside all unchanged blocks.
    fn list_changed_segments(&self, layout: &BlockLayout<'a>) -> Vec<&'a str> {
        let (text, mut offset) = (layout.text, 0);
        let blocks = layout
            .iter_blocks()
            .filter(|block| self.contains(block))
            .map(|block| block.byte_range.clone());
        let segment_before = |range: std::ops::Range<usize>| {
            let segment = text.get(offset..range.start);
            offset = offset.max(range.end);
            segment
        };
        blocks.chain(once(text.len()..text.len())).filter_map(segment_before).collect()
    }
}

/// Of two siblings with one name, the later may replace the earlier, so their order matters.
fn find_duplicate_names<'a>(layout: &BlockLayout<'a>) -> Vec<&'a str> {
    let sibling_lists =
        once(&layout.blocks).chain(layout.iter_blocks().map(|block| &block.children));
    let find_duplicates = |siblings: &Vec<CodeBlock<'a>>| {
        let mut visited = FxHashSet::default();
        let names = siblings.iter().map(|block| block.name);
        names.filter(|name| !name.is_empty() && !visited.insert(*name)).collect::<Vec<_>>()
    };
    sibling_lists.flat_map(find_duplicates).collect()
}
