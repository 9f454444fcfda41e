//! Ruby: RSpec, Minitest, test-unit and Rails.

use super::block_kind::BlockKind;
use super::file_path::{CollectionConfidence, FilePath};
use super::interface::Language;
use crate::guard::suite::{Declaration, DeclarationKind, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{
    CallChain, ChainLink, Grammar, LiteralSyntax, NodeCategory, SyntaxNode, TokenSpan, has_word,
    is_word_in_list,
};

pub(crate) struct Ruby;

static GRAMMAR: Grammar = Grammar::new(
    || tree_sitter_ruby::LANGUAGE.into(),
    &[
        (NodeCategory::Comment, "comment uninterpreted"),
        (
            NodeCategory::StringLiteral,
            "string bare_string bare_symbol simple_symbol delimited_symbol regex heredoc_beginning heredoc_body",
        ),
        (NodeCategory::Constant, "integer float"),
        (NodeCategory::Name, "identifier constant instance_variable hash_key_symbol self"),
        (NodeCategory::Chain, "call scope_resolution"),
        (NodeCategory::Arguments, "argument_list"),
        (NodeCategory::List, "array hash string_array symbol_array"),
        (NodeCategory::Binding, "assignment"),
        (NodeCategory::Block, "program body_statement block_body then else do begin"),
        (NodeCategory::Function, "method singleton_method"),
        (NodeCategory::Closure, "block do_block lambda"),
        (NodeCategory::If, "if unless elsif if_modifier unless_modifier conditional"),
        (NodeCategory::Operator, "binary"),
        (NodeCategory::Arm, "when in_clause"),
        (NodeCategory::Loop, "for while"),
        (NodeCategory::Catch, "rescue"),
        (NodeCategory::Return, "return next"),
        (NodeCategory::Jump, "break"),
    ],
);

const TEST_METHODS: &str = "it its specify example scenario test should";
const GROUP_METHODS: &str =
    "describe context feature shared_examples shared_examples_for shared_context";

impl Language for Ruby {
    fn grammar(&self) -> &Grammar {
        &GRAMMAR
    }

    fn classify_path(&self, path: &FilePath) -> Option<CollectionConfidence> {
        let has_test_suffix = path.stem.ends_with("_spec") || path.stem.ends_with("_test");
        let has_test_prefix = path.stem_starts_with("test spec") && !path.stem_ends_with("helper");
        path.classify_by_name(has_test_suffix)
            .map(|confidence| {
                if has_test_prefix {
                    confidence.max(CollectionConfidence::ByDirectory)
                } else {
                    confidence
                }
            })
            .or(has_test_prefix.then_some(CollectionConfidence::ByDirectory))
    }

    fn parse_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        if !matches!(node.kind(), "class" | "module" | "method" | "singleton_method")
            || suite.declarations[parent_index].kind == DeclarationKind::Test
        {
            return None;
        }
        let name = node.find_field("name")?.span();
        let kind = match node.kind() {
            "class" | "module" => DeclarationKind::Group,
            "method" if name.text().starts_with("test_") => DeclarationKind::Test,
            _ if name.text() == "setup" => DeclarationKind::Setup,
            _ => DeclarationKind::Helper,
        };
        let mut declaration = Declaration {
            shadows_earlier: kind == DeclarationKind::Test,
            ..Declaration::new(kind, name, node.find_field("body"))
        };
        if node.kind() == "class"
            && name.text().ends_with("Test")
            && node.find_field("superclass").is_none()
            && node
                .named_children()
                .flat_map(SyntaxNode::named_children)
                .any(|member| member.text().starts_with("def test_"))
            && node.source().text.matches(name.text()).count() == 1
        {
            declaration.add_marker(
                MarkerEffect::NotCollected,
                node.span().token_at(0).extend_through(name),
            );
        } else if kind == DeclarationKind::Test {
            let visibility = node
                .preceding_siblings()
                .take(200)
                .find(|sibling| is_word_in_list(sibling.text(), "private protected public"));
            let prefix = Some(node.span().previous())
                .filter(|token| is_word_in_list(token.text(), "private protected"));
            let restricting_modifier = prefix
                .or(visibility.map(SyntaxNode::span))
                .filter(|keyword| keyword.text() != "public");
            declaration.markers.extend(
                restricting_modifier
                    .map(|keyword| TestMarker::new(MarkerEffect::Disabled, keyword)),
            );
        }
        Some(declaration)
    }

    fn parse_call_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let link = match chain.links[..] {
            [link] => link,
            [receiver, link] if receiver.name == "RSpec" => link,
            _ => return None,
        };
        if suite.declarations[parent_index].kind == DeclarationKind::Test || !link.is_called() {
            return None;
        }
        let is_known = |name: &&str| {
            is_word_in_list(name, TEST_METHODS) || is_word_in_list(name, GROUP_METHODS)
        };
        let base_name = link.name.strip_prefix(['x', 'f']).filter(is_known).unwrap_or(link.name);
        let is_shared =
            is_word_in_list(base_name, "it_behaves_like include_examples it_should_behave_like");
        let kind = match base_name {
            "before" | "setup" | "around" => {
                return Some(Declaration::new(
                    DeclarationKind::Setup,
                    link.node.span(),
                    link.block,
                ));
            }
            "let" | "let!" | "subject" => return Some(parse_let(link)),
            "skip" | "pending" | "focus" if link.block.is_some() => DeclarationKind::Test,
            _ if is_word_in_list(base_name, TEST_METHODS) || is_shared => DeclarationKind::Test,
            _ if is_word_in_list(base_name, GROUP_METHODS) => DeclarationKind::Group,
            _ if suite.declarations[parent_index].kind == DeclarationKind::Group => {
                return parse_wrapped_test(link);
            }
            _ => return None,
        };
        let items = link.list_arguments();
        let title =
            items.first().copied().filter(|argument| argument.as_named_argument().is_none());
        let body = link.block.or(link.arguments.filter(|_| is_shared || base_name == "should"));
        let mut declaration =
            Declaration::new(kind, title.unwrap_or(node.span().slice(0..0)), body);
        if body.is_none()
            || link.name.starts_with('x')
            || is_word_in_list(base_name, "skip pending")
        {
            declaration.add_marker(MarkerEffect::Disabled, link.span());
        } else if base_name != link.name || base_name == "focus" {
            declaration.add_marker(MarkerEffect::Focus, link.span());
        }
        // A file of shared examples is used by other files, and is not named like a spec.
        if base_name.starts_with("shared_")
            && suite.path.ends_with("_spec.rb")
            && !suite.path.contains("shared")
            && title.is_some_and(|group_title| !is_included(group_title, node))
        {
            declaration.add_marker(MarkerEffect::NotCollected, link.span());
        }
        declaration.markers.extend(
            items.iter().skip(usize::from(title.is_some())).filter_map(|argument| tag(*argument)),
        );
        Some(declaration)
    }

    fn parse_skip_call<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
    ) -> Option<TestMarker<'a>> {
        match chain.link_names()[..] {
            _ if !node.is_statement() => None,
            ["skip" | "pending" | "omit" | "pend"] => {
                TestMarker::from_skip_condition(node.span(), None, true)
            }
            [name @ ("omit_if" | "omit_unless")] => TestMarker::from_skip_condition(
                node.span(),
                chain.last().get_argument(0),
                name == "omit_if",
            ),
            _ => None,
        }
    }

    fn classify_line(&self, line: &str) -> Option<BlockKind> {
        let (word, rest) = line.split_once([' ', '('])?;
        match word {
            "def" => Some(BlockKind::for_function(rest.starts_with("test_"))),
            "it" | "test" | "specify" if line.ends_with(" do") => Some(BlockKind::Test),
            "describe" | "context" if line.ends_with(" do") => Some(BlockKind::Group),
            "class" | "module" => Some(BlockKind::Group),
            _ => None,
        }
    }

    fn uses_bracketed_blocks(&self) -> bool {
        false
    }

    fn get_literal_syntax(&self) -> &'static [LiteralSyntax] {
        use LiteralSyntax::{Comment, Heredoc, SingleLine};
        &[Comment("#"), Heredoc("<<"), SingleLine("\""), SingleLine("'")]
    }
}

/// Parses a test that is declared through a project-defined method, which may skip it.
fn parse_wrapped_test(link: ChainLink) -> Option<Declaration> {
    let title = link.get_argument(0).filter(|argument| {
        argument.has_category(NodeCategory::StringLiteral) && argument.text().contains(' ')
    })?;
    let identifiers =
        link.block?.span().tokens().filter(|token| token.has_category(NodeCategory::Name));
    let is_test_declaration = |token: TokenSpan| {
        is_word_in_list(token.text(), TEST_METHODS)
            && token.next().has_category(NodeCategory::StringLiteral)
    };
    let is_assertion =
        |token: TokenSpan| has_word(token.text(), "assert expect refute must wont should");
    if identifiers.clone().any(is_test_declaration) || !identifiers.clone().any(is_assertion) {
        return None;
    }
    let mut declaration = Declaration::new(DeclarationKind::Test, title, link.block);
    declaration.add_marker(MarkerEffect::ConditionalSkip, link.node.span());
    Some(declaration)
}

/// Whether `title` occurs in the file outside the shared `group`.
fn is_included(title: TokenSpan, group: SyntaxNode) -> bool {
    let text = &group.source().text;
    text.matches(title.content()).count() > group.text().matches(title.content()).count()
}

/// Parses a `let`. `let(:expected) { … }` counts as a table case of the tests that use it.
fn parse_let(link: ChainLink) -> Declaration {
    let name = link.get_argument(0).unwrap_or(link.node.span());
    let mut declaration = Declaration::new(DeclarationKind::Helper, name, link.block);
    declaration
        .cases
        .extend(link.block.filter(|_| has_word(name.text(), "expected")).map(SyntaxNode::span));
    declaration
}

/// Parses RSpec metadata, such as `:skip` or `skip: true`.
fn tag(tag: TokenSpan) -> Option<TestMarker> {
    let (name, value) =
        tag.as_named_argument().map_or((tag.content(), None), |(name, value)| (name, Some(value)));
    match name {
        "skip" | "pending" | "unless" => TestMarker::from_skip_condition(tag, value, true),
        "if" => TestMarker::from_skip_condition(tag, value, false),
        "focus" if value.is_none_or(|expression| expression.evaluate_constant() != Some(false)) => {
            Some(TestMarker::new(MarkerEffect::Focus, tag))
        }
        _ => None,
    }
}
