//! PHP: PHPUnit, Pest and Codeception.

use super::block_kind::BlockKind;
use super::file_path::{CollectionConfidence, FilePath};
use super::interface::Language;
use crate::guard::suite::{Declaration, DeclarationKind, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{
    CallChain, Grammar, LiteralSyntax, NodeCategory, SyntaxNode, has_word, hash_str,
    is_word_in_list,
};

pub(crate) struct Php;

static GRAMMAR: Grammar = Grammar::new(
    || tree_sitter_php::LANGUAGE_PHP.into(),
    &[
        (NodeCategory::Comment, "comment"),
        (NodeCategory::StringLiteral, "string encapsed_string heredoc nowdoc"),
        (NodeCategory::Constant, "integer float"),
        (NodeCategory::Name, "name variable_name relative_scope"),
        (
            NodeCategory::Chain,
            "function_call_expression member_call_expression scoped_call_expression nullsafe_member_call_expression member_access_expression qualified_name",
        ),
        (NodeCategory::Arguments, "arguments"),
        (NodeCategory::List, "array_creation_expression"),
        (NodeCategory::Binding, "assignment_expression const_element"),
        (NodeCategory::Block, "compound_statement colon_block"),
        (NodeCategory::Function, "method_declaration function_definition"),
        (NodeCategory::Closure, "anonymous_function arrow_function"),
        (NodeCategory::If, "if_statement else_if_clause conditional_expression"),
        (NodeCategory::Operator, "binary_expression"),
        (NodeCategory::Arm, "case_statement default_statement match_conditional_expression"),
        (NodeCategory::Loop, "for_statement foreach_statement while_statement"),
        (NodeCategory::Catch, "catch_clause"),
        (NodeCategory::Return, "return_statement exit_statement"),
        (NodeCategory::Jump, "break_statement continue_statement"),
        (NodeCategory::Throw, "throw_expression"),
    ],
);

impl Language for Php {
    fn grammar(&self) -> &Grammar {
        &GRAMMAR
    }

    fn classify_path(&self, path: &FilePath) -> Option<CollectionConfidence> {
        path.classify_by_name(path.stem.ends_with("Test") || path.stem.ends_with("Cest"))
    }

    fn parse_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let is_class = matches!(node.kind(), "class_declaration" | "trait_declaration");
        if !is_class && node.category() != NodeCategory::Function
            || !matches!(
                suite.declarations[parent_index].kind,
                DeclarationKind::File | DeclarationKind::Group
            )
        {
            return None;
        }
        let name = node.find_field("name")?.span();
        let attributes = node
            .find_field("attributes")
            .into_iter()
            .flat_map(SyntaxNode::named_children)
            .flat_map(SyntaxNode::named_children);
        let attributes: Vec<_> = attributes
            .map(|attribute| (CallChain::from_node(attribute).last(), attribute.span()))
            .collect();
        let comment =
            node.find_preceding_comment().filter(|comment| comment.text.starts_with("/**"));
        let list_tags = || {
            comment
                .iter()
                .flat_map(|comment| comment.text.lines())
                .filter_map(|line| Some(line.split_once('@')?.1.trim_end_matches(['*', '/', ' '])))
        };
        let is_public = node
            .find_child("visibility_modifier")
            .is_none_or(|modifier| modifier.text() == "public");
        let has_test_annotation = list_tags().any(|tag| tag == "test")
            || attributes.iter().any(|attribute| attribute.0.name == "Test");
        let in_cest = suite.declarations[parent_index].name.ends_with("Cest")
            && !name.text().starts_with('_');
        let kind = match name.text() {
            _ if is_class => DeclarationKind::Group,
            "setUp" | "setUpBeforeClass" => DeclarationKind::Setup,
            name if node.kind() == "method_declaration"
                && is_public
                && (name.starts_with("test") || has_test_annotation || in_cest) =>
            {
                DeclarationKind::Test
            }
            _ => DeclarationKind::Helper,
        };
        let mut declaration = Declaration::new(kind, name, node.find_field("body"));
        if let Some(keyword) = node
            .find_child("abstract_modifier")
            .filter(|_| is_class && !has_word(name.text(), "Abstract Base Case"))
        {
            declaration.add_marker(MarkerEffect::NotCollected, keyword.span().extend_through(name));
        }
        if node.kind() == "class_declaration"
            && name.text().ends_with("Test")
            && node.find_child("base_clause").is_none()
        {
            declaration
                .add_marker(MarkerEffect::NotCollected, name.previous().extend_through(name));
        }
        for text in list_tags().filter(|tag| tag.starts_with("requires")) {
            declaration.markers.push(TestMarker {
                effect: MarkerEffect::ConditionalSkip,
                text,
                line: declaration.line,
                key: hash_str(text),
            });
        }
        for (link, span) in attributes {
            match link.name {
                "TestWith" => declaration.cases.push(span),
                name if name.starts_with("Requires") => {
                    declaration.add_marker(MarkerEffect::ConditionalSkip, span)
                }
                _ => {}
            }
        }
        Some(declaration)
    }

    /// Recognizes Pest's `it("…", …)->skip()`.
    fn parse_call_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
        suite: &TestSuite<'a>,
        parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let head = chain.first();
        let kind = match head.name {
            _ if !node.is_statement()
                || suite.declarations[parent_index].kind == DeclarationKind::Test =>
            {
                return None;
            }
            "it" | "test" | "todo" | "arch" => DeclarationKind::Test,
            "describe" => DeclarationKind::Group,
            "beforeEach" => DeclarationKind::Setup,
            _ => return None,
        };
        let closure = head
            .list_arguments()
            .into_iter()
            .find(|argument| argument.is_closure())
            .and_then(|argument| argument.enclosing_node());
        let title = head
            .get_argument(0)
            .filter(|argument| !argument.is_closure())
            .unwrap_or(head.node.span());
        let mut declaration = Declaration::new(kind, title, closure.or(chain.last().arguments));
        if closure.is_none() && chain.links.len() == 1 {
            declaration.add_marker(MarkerEffect::Disabled, head.span());
        }
        for link in &chain.links[1..] {
            match link.name {
                "skip" => declaration.markers.extend(TestMarker::from_skip_condition(
                    link.span(),
                    link.get_argument(0),
                    true,
                )),
                "todo" | "fails" => declaration.add_marker(MarkerEffect::Disabled, link.span()),
                "only" => declaration.add_marker(MarkerEffect::Focus, link.span()),
                "with" => link
                    .list_arguments()
                    .into_iter()
                    .for_each(|argument| declaration.add_table(argument)),
                "throws" => declaration.add_expected_outcome(link.span()),
                name if has_word(name, "skip only") => {
                    declaration.add_marker(MarkerEffect::ConditionalSkip, link.span())
                }
                _ => {}
            }
        }
        Some(declaration)
    }

    fn parse_skip_call<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
    ) -> Option<TestMarker<'a>> {
        is_word_in_list(chain.last().name, "markTestSkipped markTestIncomplete")
            .then(|| TestMarker::new(MarkerEffect::Disabled, node.span()))
    }

    fn classify_line(&self, line: &str) -> Option<BlockKind> {
        let (modifiers, rest) = line.split_once("function ")?;
        let is_modifier =
            |keyword| is_word_in_list(keyword, "public protected private static final");
        (!modifiers.is_empty() && modifiers.split_whitespace().all(is_modifier))
            .then(|| BlockKind::for_function(modifiers == "public " && rest.starts_with("test")))
    }

    fn get_literal_syntax(&self) -> &'static [LiteralSyntax] {
        use LiteralSyntax::{Comment, Heredoc, MultiLine, Raw};
        &[
            Comment("//"),
            Raw("/*", "*/"),
            Comment("# "),
            Heredoc("<<<"),
            MultiLine("\""),
            MultiLine("'"),
        ]
    }
}
