//! Finds the tests, functions and groups of a file from its indentation, without parsing it.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::guard::language::{BlockKind, Language};
use crate::guard::syntax::{LogicalLine, hash_str, is_word_in_list, split_logical_lines};

pub(crate) struct BlockLayout<'a> {
    pub text: &'a str,
    pub lines: Vec<LogicalLine<'a>>,
    pub blocks: Vec<CodeBlock<'a>>,
}

pub(crate) struct CodeBlock<'a> {
    pub kind: BlockKind,
    pub header: &'a str,
    /// Empty where a call declares it.
    pub name: &'a str,
    /// Includes the attributes and comments above the header.
    pub byte_range: Range<usize>,
    /// The bytes between the header and the closing line, if a single statement can replace them.
    pub body: Option<Range<usize>>,
    /// The hash of the attributes, header and body.
    pub hash: u64,
    /// The hash of this block and the previous one, if no other code is between them.
    pub sequence_hash: Option<u64>,
    /// Whether it references a case provider or shared examples, which are recognized only by such
    /// a reference.
    pub references_provider: bool,
    pub children: Vec<CodeBlock<'a>>,
}

impl<'a> BlockLayout<'a> {
    pub(crate) fn scan(language: &dyn Language, text: &'a str) -> Self {
        let lines = split_logical_lines(language.get_literal_syntax(), text);
        Self { blocks: BlockScanner { language, text }.scan_blocks(&lines, 0), text, lines }
    }

    /// Iterates over all blocks in pre-order.
    pub(crate) fn iter_blocks(&self) -> impl Iterator<Item = &CodeBlock<'a>> {
        let mut stack: Vec<_> = self.blocks.iter().rev().collect();
        std::iter::from_fn(move || {
            stack.pop().inspect(|block| stack.extend(block.children.iter().rev()))
        })
    }

    /// Returns the import lines that have no alias or wildcard.
    pub(crate) fn collect_plain_imports(&self) -> FxHashSet<&'a str> {
        let import_indices = (0..self.lines.len()).filter(|&index| self.is_plain_import(index));
        import_indices.map(|index| self.lines[index].code).collect()
    }

    /// Appends `range` of the text to `output`, replacing each line in `imports` with a blank line.
    pub(crate) fn copy_without_imports(
        &self,
        imports: &FxHashSet<&str>,
        range: Range<usize>,
        output: &mut String,
    ) {
        let first = self.lines.partition_point(|line| line.bytes.start < range.start);
        let indices =
            (first..self.lines.len()).take_while(|&index| self.lines[index].bytes.end <= range.end);
        let mut offset = range.start;
        for index in indices.filter(|&index| {
            self.is_plain_import(index) && imports.contains(self.lines[index].code)
        }) {
            output.extend([&self.text[offset..self.lines[index].bytes.start], "\n"]);
            offset = self.lines[index].bytes.end;
        }
        output.push_str(&self.text[offset..range.end]);
    }

    /// A plain import occupies one line, and has no attribute that removing it would attach to the
    /// next item.
    fn is_plain_import(&self, index: usize) -> bool {
        let LogicalLine { code, indent, bracket_delta, .. } = self.lines[index];
        let is_attribute =
            |line: &LogicalLine| line.code.ends_with(']') || line.code.starts_with('@');
        (indent, bracket_delta) == (0, 0)
            && ["import ", "using ", "use ", "from "].iter().any(|word| code.starts_with(word))
            && !code.contains(" as ")
            && !code.contains(['(', '\\', '*', '=', '\n'])
            && self.lines.get(index + 1).is_none_or(|next_line| next_line.indent == 0)
            && !self.lines[..index]
                .iter()
                .rfind(|line| !line.is_comment())
                .is_some_and(is_attribute)
    }
}

/// Splits `text` into the words that could be identifiers.
pub(crate) fn split_identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty())
}

/// Each nesting level rescans the text, so deeper blocks are left to the parser.
const MAX_BLOCK_DEPTH: usize = 12;

struct BlockScanner<'l, 'a> {
    language: &'l dyn Language,
    text: &'a str,
}

impl<'a> BlockScanner<'_, 'a> {
    fn scan_blocks(&self, lines: &[LogicalLine<'a>], depth: usize) -> Vec<CodeBlock<'a>> {
        let mut blocks = Vec::<CodeBlock>::new();
        // Line indices: the end of the previous block, the start of the next block's preamble, and
        // the current line.
        let (mut previous_block_end, mut preamble_start, mut index) = (0, 0, 0);
        while let Some(line) = lines.get(index) {
            let block_kind = self.language.classify_line(line.code);
            let Some((kind, length)) =
                block_kind.and_then(|kind| Some((kind, measure_block(&lines[index..])?)))
            else {
                let preamble_len =
                    measure_preamble(&lines[index..]).filter(|_| block_kind.is_none());
                index += preamble_len.unwrap_or(1);
                preamble_start = if preamble_len.is_some() { preamble_start } else { index };
                continue;
            };
            let last = blocks.last().filter(|_| preamble_start == previous_block_end);
            blocks.push(self.build_block(
                kind,
                &lines[preamble_start..index],
                &lines[index..index + length],
                last,
                depth,
            ));
            index += length;
            (previous_block_end, preamble_start) = (index, index);
        }
        blocks
    }

    fn build_block(
        &self,
        kind: BlockKind,
        preamble_lines: &[LogicalLine<'a>],
        block_lines: &[LogicalLine<'a>],
        last: Option<&CodeBlock>,
        depth: usize,
    ) -> CodeBlock<'a> {
        let (header, end) = (&block_lines[0], block_lines[block_lines.len() - 1].bytes.end);
        let byte_range = preamble_lines.first().unwrap_or(header).bytes.start..end;
        let attributes =
            || preamble_lines.iter().filter(|line| !line.is_comment()).map(|line| line.code);
        let is_test = kind == BlockKind::Function
            && preamble_lines.iter().any(|line| is_test_attribute(line.code));
        let can_have_children =
            matches!(kind, BlockKind::Group | BlockKind::Parent) && depth < MAX_BLOCK_DEPTH;
        let provider_attributes =
            ["Provider", "MethodSource", "CaseSource", "MemberData", "DynamicData"];
        let combine_hash = |hash: u64, text: &str| hash.rotate_left(5) ^ hash_str(text);
        // A tag in a comment, such as `@test`, is an attribute too.
        let tags = preamble_lines.iter().map(|line| line.code).filter(|code| code.contains("* @"));
        CodeBlock {
            kind: if is_test { BlockKind::Test } else { kind },
            header: header.code,
            name: extract_block_name(kind, header.code),
            body: find_body_range(block_lines),
            hash: attributes()
                .chain(tags)
                .fold(hash_str(&self.text[header.bytes.start..end]), combine_hash),
            sequence_hash: last.map(|last| combine_hash(last.hash, &self.text[byte_range.clone()])),
            references_provider: preamble_lines.iter().any(|line| {
                provider_attributes.iter().any(|attribute| line.code.contains(attribute))
            }) || kind == BlockKind::Group
                && block_lines.iter().any(|line| includes_examples(line.code)),
            children: if can_have_children {
                self.scan_blocks(&block_lines[1..], depth + 1)
            } else {
                Vec::new()
            },
            byte_range,
        }
    }
}

/// Returns the line count of the block that starts at `lines[0]`, if its indentation and its
/// brackets agree.
fn measure_block(lines: &[LogicalLine]) -> Option<usize> {
    let (header, mut bracket_depth) = (&lines[0], lines[0].bracket_delta);
    let continues_block = |line: &&LogicalLine| {
        let has_header_indent = line.indent == header.indent;
        let is_in_block = line.indent > header.indent
            || has_header_indent
                && (bracket_depth > 0 && line.code.starts_with([')', ']', '}'])
                    || line.code == "{"
                    || is_word_in_list(get_first_word(line.code), CLAUSE_KEYWORDS));
        bracket_depth += if is_in_block { line.bracket_delta } else { 0 };
        is_in_block
    };
    let length = 1 + lines[1..].iter().take_while(continues_block).count();
    let last = &lines[length - 1];
    let is_closed = match last.indent == header.indent {
        true if length == 1 => last.code.ends_with(['}', ';']),
        true => last.code.ends_with(['}', ')', ';']) || last.code == "end",
        false => header.code.ends_with('=') || find_body_range(&lines[..length]).is_some(),
    };
    (bracket_depth == 0 && is_closed).then_some(length)
}

const CLAUSE_KEYWORDS: &str = "end rescue ensure";

/// Returns the byte range from the end of the header, which may span lines, to the next line with
/// the header's indentation.
fn find_body_range(lines: &[LogicalLine]) -> Option<Range<usize>> {
    let has_header_indent = |line: &LogicalLine| line.indent == lines[0].indent;
    let starts_body = |pair: &[LogicalLine]| {
        has_header_indent(&pair[0])
            && !has_header_indent(&pair[1])
            && !pair[0].code.ends_with(['(', '[', ','])
    };
    let (header, rest) = lines.split_at(lines.windows(2).position(starts_body)? + 1);
    let (body, rest) = rest.split_at(rest.iter().position(has_header_indent).unwrap_or(rest.len()));
    let header_code = header.last()?.code;
    let is_closed = match rest {
        [] => header_code.ends_with(':'),
        [end] if header_code.ends_with('{') => end.code.starts_with('}'),
        [.., end] => end.code == "end",
    };
    let is_balanced = body.iter().map(|line| line.bracket_delta).sum::<isize>() == 0;
    (is_closed && is_balanced).then(|| body[0].bytes.start..body[body.len() - 1].bytes.end)
}

/// Returns the line count of the comment or attribute that starts at `lines[0]`, if there is one.
fn measure_preamble(lines: &[LogicalLine]) -> Option<usize> {
    let code = lines[0].code;
    if lines[0].is_comment() {
        return Some(1);
    }
    let is_attribute = code.starts_with(['@', '[']) || code.starts_with("#[");
    if !is_attribute || code.ends_with(") {") {
        return None;
    }
    let mut bracket_depth = 0;
    let last = lines.iter().take(MAX_ATTRIBUTE_LINES).position(|line| {
        bracket_depth += line.bracket_delta;
        bracket_depth <= 0
    })?;
    (code.starts_with('@') || lines[last].code.ends_with(']')).then_some(last + 1)
}

const MAX_ATTRIBUTE_LINES: usize = 500;

fn is_test_attribute(attribute: &str) -> bool {
    let name = attribute.split(['(', ']']).next().unwrap_or(attribute);
    let suffixes = ["test", "Test", "Fact", "Theory", "TestMethod", "TestCase", "test_case"];
    name.starts_with(['@', '#', '['])
        && suffixes.iter().any(|suffix| name.ends_with(suffix))
        && !["Before", "After", " "].iter().any(|word| name.contains(word))
        || name.starts_with("/**") && (name.contains("@test ") || name.contains("@test\n"))
}

fn includes_examples(code: &str) -> bool {
    ["it_behaves", "it_should", "include_"].iter().any(|start| code.starts_with(start))
}

fn extract_block_name(kind: BlockKind, header: &str) -> &str {
    if kind == BlockKind::Group {
        let mut words = split_identifiers(header)
            .skip_while(|word| !is_word_in_list(word, BlockKind::GROUP_KEYWORDS));
        return words.nth(1).unwrap_or_default();
    }
    if is_word_in_list(get_first_word(header), "it test specify t") {
        return "";
    } else if let Some((_, arguments)) = header.split_once("test!(") {
        return arguments.split(',').next().unwrap_or_default();
    }
    let method = header
        .strip_prefix("func (")
        .and_then(|rest| rest.split_once(')'))
        .map_or(header, |rest| rest.1);
    // Ruby needs no brackets around parameters.
    let method =
        header.strip_prefix("def ").and_then(|rest| rest.split(' ').next()).unwrap_or(method);
    let before_arguments = method.split('(').next().unwrap_or_default();
    let generic = before_arguments.split_once('<').filter(|_| before_arguments.ends_with('>'));
    split_identifiers(generic.map_or(before_arguments, |split| split.0)).last().unwrap_or_default()
}

fn get_first_word(code: &str) -> &str {
    code.split(['(', ' ', '.']).next().unwrap_or(code)
}
