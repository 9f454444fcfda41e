//! Parses source text with tree-sitter, and copies the result into a `ParsedSource`.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use tree_sitter::{Allocator, Language, ParseOptions, ParseState, Parser, Tree};

use super::edits::compute_edits;
use super::text::{hash_str, hash_string_literal};
use super::tree::{GrammarTables, NodeCategory, NodeData, ParsedSource, TokenData};
use crate::logging::LogError;

/// Trees are traversed recursively, so deeper nodes are kept only as tokens.
pub(crate) const MAX_TREE_DEPTH: usize = 250;

/// A tree-sitter grammar, and the categories of its node kinds.
pub(crate) struct Grammar {
    load: fn() -> Language,
    categories: &'static [(NodeCategory, &'static str)],
    patch: Option<fn(&str) -> String>,
    tables: OnceLock<GrammarTables>,
}

/// The parser allocates for every token, and mimalloc does that faster than the system.
///
/// # Safety
///
/// No other thread may be running, and nothing may have been parsed yet.
pub unsafe fn install_parser_allocator() {
    use libmimalloc_sys::{mi_calloc, mi_free, mi_malloc, mi_realloc};
    let mimalloc =
        Allocator { malloc: mi_malloc, calloc: mi_calloc, realloc: mi_realloc, free: mi_free };
    // SAFETY: the four are of one allocator, which aligns as malloc does.
    unsafe { tree_sitter::set_allocator(Some(mimalloc)) }
}

impl Grammar {
    /// `categories` pairs each category with its space-separated node kinds.
    pub(crate) const fn new(
        load: fn() -> Language,
        categories: &'static [(NodeCategory, &'static str)],
    ) -> Self {
        Self { load, categories, patch: None, tables: OnceLock::new() }
    }

    /// Sets a length-preserving rewrite that replaces syntax that the grammar lacks before parsing.
    pub(crate) const fn with_patch(mut self, patch: fn(&str) -> String) -> Self {
        self.patch = Some(patch);
        self
    }

    /// Returns `None` if the parser exceeds its step budget, as it does for text in another
    /// language.
    pub(crate) fn parse(&'static self, text: String) -> Option<ParsedSource> {
        let tree = self.parse_tree(&self.apply_patch(&text), None)?;
        Some(self.build_source(text, &tree))
    }

    /// Parses two versions of a file. If they are similar, the second parse is incremental.
    pub(crate) fn parse_both(
        &'static self,
        [before, after]: [String; 2],
    ) -> [Option<ParsedSource>; 2] {
        let texts = [self.apply_patch(&before), self.apply_patch(&after)];
        let edits = compute_edits([&texts[0], &texts[1]]);
        let new_bytes: usize = edits.iter().map(|edit| edit.new_end_byte - edit.start_byte).sum();
        if new_bytes > after.len() / 2 {
            return rayon::join(|| self.parse(before), || self.parse(after)).into();
        }
        let first = self.parse_tree(&texts[0], None);
        // Recovery from an error depends on what is reused, and must be the same for the same text.
        let is_error_free = |tree: &Tree| !tree.root_node().has_error();
        let second = first.clone().filter(is_error_free).and_then(|mut edited| {
            edits.iter().for_each(|edit| edited.edit(edit));
            self.parse_tree(&texts[1], Some(&edited)).filter(is_error_free)
        });
        let second = second.or_else(|| self.parse_tree(&texts[1], None));
        let to_source = |text, tree: &Option<Tree>| Some(self.build_source(text, tree.as_ref()?));
        rayon::join(|| to_source(before, &first), || to_source(after, &second)).into()
    }

    fn apply_patch<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.patch.map_or(text.into(), |patch| patch(text).into())
    }

    fn parse_tree(&self, text: &str, old_tree: Option<&Tree>) -> Option<Tree> {
        let mut parser = Parser::new();
        parser.set_language(&(self.load)()).ok_or_log("load a tree-sitter grammar")?;
        // The parser reports every hundred steps, and takes about one step for each byte.
        let mut progress_budget = 0..text.len() / 4 + 1000;
        let mut on_progress = |_: &ParseState| {
            progress_budget.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
        };
        let options = ParseOptions::new().progress_callback(&mut on_progress);
        let mut read_chunk = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
        parser.parse_with_options(&mut read_chunk, old_tree, Some(options))
    }

    fn build_source(&'static self, text: String, tree: &Tree) -> ParsedSource {
        let mut source = ParsedSource {
            text,
            first_error_line: None,
            unparsed_regions: Vec::new(),
            too_deep_line: None,
            grammar: self.tables.get_or_init(|| self.build_tables()),
            nodes: Vec::with_capacity(tree.root_node().descendant_count()),
            tokens: Vec::new(),
            comments: Vec::new(),
            bindings: FxHashMap::default(),
        };
        TreeBuilder { source: &mut source, open_nodes: Vec::new(), heredocs: VecDeque::new() }
            .copy_tree(tree);
        source.bindings = source.find_bindings();
        source
    }

    fn build_tables(&self) -> GrammarTables {
        let language = (self.load)();
        let categories: FxHashMap<_, _> = self.list_kind_categories().collect();
        let describe_kind = |id| {
            let name = language.node_kind_for_id(id).unwrap_or_default();
            let named = language.node_kind_is_named(id);
            (
                name.to_owned(),
                categories.get(name).copied().filter(|_| named).unwrap_or_default(),
                named,
            )
        };
        let get_field_name = |id| language.field_name_for_id(id).unwrap_or_default().to_owned();
        GrammarTables {
            kinds: (0..language.node_kind_count() as u16).map(describe_kind).collect(),
            fields: (0..=language.field_count() as u16).map(get_field_name).collect(),
        }
    }

    fn list_kind_categories(&self) -> impl Iterator<Item = (&'static str, NodeCategory)> {
        self.categories
            .iter()
            .flat_map(|(category, kinds)| kinds.split_whitespace().map(|kind| (kind, *category)))
    }

    /// Returns the kinds that have a category and are not in the grammar.
    #[cfg(test)]
    pub(crate) fn find_unknown_kinds(&self) -> Vec<&'static str> {
        let language = (self.load)();
        self.list_kind_categories()
            .map(|(kind, _)| kind)
            .filter(|kind| language.id_for_node_kind(kind, true) == 0)
            .collect()
    }
}

struct TreeBuilder<'a> {
    source: &'a mut ParsedSource,
    /// The nodes whose children are being read, each with its last child so far.
    open_nodes: Vec<(u32, u32)>,
    /// The tokens that open a heredoc whose body has not been parsed yet.
    heredocs: VecDeque<usize>,
}

impl TreeBuilder<'_> {
    fn copy_tree(mut self, tree: &Tree) {
        let (mut cursor, mut depth, mut unparsed_end) = (tree.walk(), 0, 0);
        let has_error = tree.root_node().has_error();
        loop {
            let node = cursor.node();
            if has_error && (node.is_error() || node.is_missing()) {
                let line = node.start_position().row + 1;
                self.source.first_error_line.get_or_insert(line);
                if node.end_position().row > line && node.start_byte() >= unparsed_end {
                    unparsed_end = node.end_byte();
                    let text = self.source.slice(node.start_byte() as u32..unparsed_end as u32);
                    let words: String = text.split_ascii_whitespace().collect();
                    self.source.unparsed_regions.push((line, hash_str(&words)));
                }
            }
            if self.enter_node(node, cursor.field_id().map_or(0, u16::from), depth)
                && cursor.goto_first_child()
            {
                depth += 1;
                continue;
            }
            loop {
                self.close_nodes_from(depth);
                if cursor.goto_next_sibling() {
                    break;
                }
                if !cursor.goto_parent() {
                    self.source.first_error_line =
                        self.source.first_error_line.or(has_error.then_some(1));
                    return;
                }
                depth -= 1;
            }
        }
    }

    /// Copies `node`. Returns true if its children must be visited.
    fn enter_node(&mut self, node: tree_sitter::Node, field: u16, depth: usize) -> bool {
        let (kind, grammar) = (node.kind_id(), self.source.grammar);
        let (mut category, named) = grammar
            .kinds
            .get(usize::from(kind))
            .map_or((NodeCategory::Other, true), |entry| (entry.1, entry.2));
        let is_token = matches!(
            category,
            NodeCategory::Comment
                | NodeCategory::StringLiteral
                | NodeCategory::Constant
                | NodeCategory::Name
        ) || node.child_count() == 0;
        let index = self.source.nodes.len() as u32;
        let first = self.source.tokens.len() as u32;
        if is_token {
            let bytes = node.start_byte() as u32..node.end_byte() as u32;
            let text = self.source.slice(bytes.clone());
            let word = normalize_constant(text).filter(|_| category != NodeCategory::StringLiteral);
            category = word.map_or(category, |_| NodeCategory::Constant);
            let hash = match category {
                NodeCategory::StringLiteral => hash_string_literal(text),
                NodeCategory::Constant if word.is_none() => {
                    hash_str(text.replace('_', "").trim_end_matches(".0"))
                }
                _ => hash_str(word.unwrap_or(text)),
            };
            let token =
                TokenData { node: index, line: node.start_position().row as u32 + 1, bytes, hash };
            if category == NodeCategory::Comment {
                self.source.comments.push(token);
                return false;
            } else if category == NodeCategory::StringLiteral
                && grammar.kind_name(kind) == "heredoc_beginning"
            {
                self.heredocs.push_back(first as usize);
            } else if category == NodeCategory::StringLiteral
                && let Some(heredoc_start) =
                    self.heredocs.pop_front_if(|_| grammar.kind_name(kind) == "heredoc_body")
            {
                self.source.tokens[heredoc_start].hash = hash;
                return false;
            }
            if !token.bytes.is_empty() {
                self.source.tokens.push(token);
            }
        } else if depth >= MAX_TREE_DEPTH {
            self.source.too_deep_line.get_or_insert(node.start_position().row + 1);
            return true;
        }
        let (parent, previous) = self
            .open_nodes
            .last_mut()
            .map_or((0, 0), |(parent, last)| (*parent, std::mem::replace(last, index)));
        let tokens = first..self.source.tokens.len() as u32;
        self.source.nodes.push(NodeData {
            kind,
            field,
            category,
            is_named: named,
            parent,
            previous,
            end: index + 1,
            tokens,
        });
        if !is_token {
            self.open_nodes.push((index, 0));
        }
        !is_token
    }

    fn close_nodes_from(&mut self, depth: usize) {
        let (nodes, tokens) = (self.source.nodes.len() as u32, self.source.tokens.len() as u32);
        for (index, _) in self.open_nodes.drain(depth.min(self.open_nodes.len())..) {
            let node = &mut self.source.nodes[index as usize];
            (node.end, node.tokens.end) = (nodes, tokens);
        }
    }
}

/// One spelling for each of the constants that every language has.
fn normalize_constant(text: &str) -> Option<&'static str> {
    match text {
        "true" | "True" | "TRUE" => Some("true"),
        "false" | "False" | "FALSE" => Some("false"),
        "null" | "NULL" | "nil" | "None" | "undefined" => Some("null"),
        _ => None,
    }
}
