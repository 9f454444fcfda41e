//! C#: xUnit, NUnit and MSTest.

use super::block_kind::{BlockKind, classify_member_line};
use super::file_path::{CollectionConfidence, FilePath};
use super::interface::Language;
use crate::guard::suite::{Declaration, DeclarationKind, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{
    CallChain, ChainLink, Grammar, LiteralSyntax, NodeCategory, SyntaxNode, TokenSpan, has_word,
    is_word_in_list,
};

pub(crate) struct CSharp;

static GRAMMAR: Grammar = Grammar::new(
    || tree_sitter_c_sharp::LANGUAGE.into(),
    &[
        (
            NodeCategory::Comment,
            "comment documentation_comment preproc_region preproc_endregion preproc_pragma preproc_nullable",
        ),
        (
            NodeCategory::StringLiteral,
            "string_literal verbatim_string_literal raw_string_literal interpolated_string_expression character_literal",
        ),
        (NodeCategory::Constant, "integer_literal real_literal"),
        (NodeCategory::Name, "identifier predefined_type"),
        (
            NodeCategory::Chain,
            "invocation_expression member_access_expression conditional_access_expression member_binding_expression await_expression generic_name qualified_name",
        ),
        (NodeCategory::Arguments, "argument_list attribute_argument_list"),
        (NodeCategory::TypeArguments, "type_argument_list"),
        (NodeCategory::List, "initializer_expression collection_expression"),
        (NodeCategory::Binding, "variable_declarator assignment_expression"),
        (NodeCategory::Block, "block"),
        (NodeCategory::Function, "method_declaration local_function_statement"),
        (NodeCategory::Closure, "lambda_expression anonymous_method_expression"),
        (NodeCategory::If, "if_statement conditional_expression"),
        (NodeCategory::Operator, "binary_expression"),
        (NodeCategory::Arm, "switch_section switch_expression_arm"),
        (NodeCategory::Loop, "for_statement foreach_statement while_statement"),
        (NodeCategory::Catch, "catch_clause"),
        (NodeCategory::Return, "return_statement"),
        (NodeCategory::Jump, "break_statement continue_statement"),
        (NodeCategory::Throw, "throw_statement"),
        (NodeCategory::Directive, "preproc_if preproc_else preproc_endif"),
    ],
);

impl Language for CSharp {
    fn grammar(&self) -> &Grammar {
        &GRAMMAR
    }

    fn classify_path(&self, path: &FilePath) -> Option<CollectionConfidence> {
        // Runners select tests by project, so no file name excludes a file from the suite.
        (path.is_in_test_directory() || path.stem_ends_with("Test Tests Facts Spec Specs"))
            .then_some(CollectionConfidence::Possible)
    }

    fn parse_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        _suite: &TestSuite<'a>,
        _parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let kind = match node.kind() {
            "class_declaration" | "record_declaration" => DeclarationKind::Group,
            "method_declaration" | "property_declaration" => DeclarationKind::Helper,
            "constructor_declaration" => DeclarationKind::Setup,
            _ => return None,
        };
        let name = node.find_field("name")?.span();
        let mut declaration = Declaration::new(
            kind,
            name,
            node.find_field("body")
                .or(node.find_child("arrow_expression_clause"))
                .or(node.find_field("accessors")),
        );
        for (link, span) in list_attributes(node) {
            apply_attribute(link, span, &mut declaration);
        }
        let has_modifier = |word| {
            node.named_children().any(|child| child.kind() == "modifier" && child.text() == word)
        };
        if kind == DeclarationKind::Group {
            let is_base = || {
                has_modifier("partial")
                    || has_word(name.text(), "Base Abstract")
                    || node.source().text.matches(name.text()).count() > 1
            };
            let lacks_class_attribute = node.text().contains("[TestMethod")
                && !list_attributes(node).any(|attribute| attribute.0.name.contains("TestClass"));
            let is_undiscoverable = has_modifier("abstract")
                || has_modifier("private")
                || !has_modifier("public") && node.text().contains("[Fact");
            if (lacks_class_attribute || is_undiscoverable) && !is_base() {
                declaration
                    .add_marker(MarkerEffect::NotCollected, name.previous().extend_through(name));
            }
        } else if declaration.kind == DeclarationKind::Test
            && !has_modifier("public")
            && !node.text().contains("[Fact")
            && !node.text().contains("[Theory")
        {
            declaration
                .add_marker(MarkerEffect::NotCollected, name.previous().extend_through(name));
        }
        Some(declaration)
    }

    fn parse_skip_call<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
    ) -> Option<TestMarker<'a>> {
        let (span, get_condition) = (node.span(), || chain.last().get_argument(0));
        match chain.link_names()[..] {
            ["Assert", "Ignore" | "Inconclusive" | "Skip"] => {
                TestMarker::from_skip_condition(span, None, true)
            }
            ["Assert", "Pass"] if span.previous().text() == "{" => {
                TestMarker::from_skip_condition(span, None, true)
            }
            ["Assert", "SkipWhen"] | ["Skip", "If"] => {
                TestMarker::from_skip_condition(span, get_condition(), true)
            }
            ["Assert", "SkipUnless"] | ["Skip", "IfNot"] | ["Assume", "That"] => {
                TestMarker::from_skip_condition(span, get_condition(), false)
            }
            _ => None,
        }
    }

    fn classify_line(&self, line: &str) -> Option<BlockKind> {
        classify_member_line(line).filter(|_| !line.contains("partial "))
    }

    fn get_literal_syntax(&self) -> &'static [LiteralSyntax] {
        use LiteralSyntax::{Comment, Raw, SingleLine};
        &[
            Comment("//"),
            Raw("/*", "*/"),
            Raw("\"\"\"", "\"\"\""),
            Raw("@\"", "\""),
            Raw("@$\"", "\""),
            SingleLine("\""),
            SingleLine("'"),
        ]
    }
}

fn list_attributes<'a>(
    node: SyntaxNode<'a>,
) -> impl Iterator<Item = (ChainLink<'a>, TokenSpan<'a>)> {
    let lists = node.named_children().filter(|child| child.kind() == "attribute_list");
    lists
        .flat_map(SyntaxNode::named_children)
        .map(|attribute| (CallChain::from_node(attribute).last(), attribute.span()))
}

fn apply_attribute<'a>(
    link: ChainLink<'a>,
    span: TokenSpan<'a>,
    declaration: &mut Declaration<'a>,
) {
    let name = link.name.trim_end_matches("Attribute");
    let is_table_case = is_word_in_list(name, "InlineData TestCase DataRow Arguments");
    let is_test =
        ["Fact", "Theory", "Test", "TestMethod"].iter().any(|suffix| name.ends_with(suffix))
            || is_word_in_list(name, "TestCase TestCaseSource Property");
    if is_test && declaration.kind == DeclarationKind::Helper {
        declaration.kind = DeclarationKind::Test;
    }
    let skip = link
        .find_named_argument("Skip")
        .or(link.find_named_argument("Ignore"))
        .filter(|value| value.evaluate_constant() != Some(false));
    match name {
        _ if is_table_case => declaration.cases.push(span),
        "Ignore" | "Explicit" | "Skip" => declaration.add_marker(MarkerEffect::Disabled, span),
        "SetUp" | "OneTimeSetUp" | "TestInitialize" | "ClassInitialize" => {
            declaration.kind = DeclarationKind::Setup
        }
        "ExpectedException" => declaration.add_expected_outcome(span),
        _ if link
            .find_named_argument("SkipWhen")
            .or(link.find_named_argument("SkipUnless"))
            .is_some() =>
        {
            declaration.add_marker(MarkerEffect::ConditionalSkip, span)
        }
        _ if skip.is_some()
            || link
                .find_named_argument("Explicit")
                .is_some_and(|value| value.evaluate_constant() == Some(true)) =>
        {
            declaration.add_marker(MarkerEffect::Disabled, span)
        }
        _ if has_word(name, "Platform Conditional Skip Only Requires") => {
            declaration.add_marker(MarkerEffect::ConditionalSkip, span)
        }
        _ => {}
    }
}
