//! Go: `testing` with its subtests, testify and Ginkgo.

use super::block_kind::BlockKind;
use super::file_path::{CollectionConfidence, FilePath};
use super::interface::Language;
use crate::guard::suite::{Declaration, DeclarationKind, MarkerEffect, TestMarker, TestSuite};
use crate::guard::syntax::{
    CallChain, Grammar, LiteralSyntax, NodeCategory, ParsedSource, SyntaxNode, hash_str,
    is_word_in_list,
};

pub(crate) struct Go;

static GRAMMAR: Grammar = Grammar::new(
    || tree_sitter_go::LANGUAGE.into(),
    &[
        (NodeCategory::Comment, "comment"),
        (NodeCategory::StringLiteral, "interpreted_string_literal raw_string_literal rune_literal"),
        (NodeCategory::Constant, "int_literal float_literal"),
        (NodeCategory::Name, "identifier field_identifier type_identifier package_identifier"),
        (NodeCategory::Chain, "call_expression selector_expression"),
        (NodeCategory::Arguments, "argument_list"),
        (NodeCategory::TypeArguments, "type_arguments"),
        (NodeCategory::List, "literal_value"),
        (NodeCategory::Binding, "short_var_declaration var_spec const_spec assignment_statement"),
        (NodeCategory::Block, "block statement_list"),
        (NodeCategory::Function, "function_declaration method_declaration"),
        (NodeCategory::Closure, "func_literal"),
        (NodeCategory::If, "if_statement"),
        (NodeCategory::Operator, "binary_expression"),
        (NodeCategory::Arm, "expression_case default_case type_case communication_case"),
        (NodeCategory::Loop, "for_statement"),
        (NodeCategory::Return, "return_statement"),
        (NodeCategory::Jump, "break_statement continue_statement"),
    ],
);

/// File name suffixes that restrict a file to one platform.
const PLATFORM_SUFFIXES: &str = "aix android darwin dragonfly freebsd illumos ios js linux netbsd openbsd plan9 solaris wasip1 windows 386 amd64 arm arm64 mips ppc64 riscv64 s390x wasm";

impl Language for Go {
    fn grammar(&self) -> &Grammar {
        &GRAMMAR
    }

    fn classify_path(&self, path: &FilePath) -> Option<CollectionConfidence> {
        let is_hidden =
            path.directory.split('/').chain([path.stem]).any(|name| name.starts_with(['_', '.']));
        path.stem.ends_with("_test").then_some(if is_hidden {
            CollectionConfidence::Possible
        } else {
            CollectionConfidence::ByName
        })
    }

    fn parse_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        _suite: &TestSuite<'a>,
        _parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let name =
            node.find_field("name").filter(|_| node.category() == NodeCategory::Function)?.span();
        let has_prefix = |prefix| {
            name.text()
                .strip_prefix(prefix)
                .is_some_and(|rest: &str| !rest.starts_with(char::is_lowercase))
        };
        let has_output_comment =
            || node.text().contains("// Output:") || node.text().contains("// Unordered output:");
        if name.text() == "TestMain" && never_runs_tests(node) {
            return Some(Declaration::from_markers(
                name,
                [TestMarker::new(MarkerEffect::NotCollected, name)],
            ));
        }
        if name.text() == "TestMain"
            && let Some(exit) =
                find_only_exit(node).filter(|statement| statement.text() == "os.Exit(0)")
        {
            return Some(Declaration::from_markers(
                name,
                [TestMarker::new(MarkerEffect::Disabled, exit.span())],
            ));
        }
        let kind = match name.text() {
            "SetupTest" | "SetupSuite" | "TestMain" => DeclarationKind::Helper,
            _ if has_prefix("Test")
                || has_prefix("Fuzz")
                || has_prefix("Example") && has_output_comment() =>
            {
                DeclarationKind::Test
            }
            _ => DeclarationKind::Helper,
        };
        Some(Declaration::new(kind, name, node.find_field("body")))
    }

    fn parse_call_declaration<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
        _suite: &TestSuite<'a>,
        _parent_index: usize,
    ) -> Option<Declaration<'a>> {
        let last = chain.last();
        let base_name = last.name.strip_prefix(['F', 'P', 'X']).unwrap_or(last.name);
        let kind = match base_name {
            "Run"
                if last.name == base_name && chain.links.len() > 1 && chain.first().name != "b" =>
            {
                DeclarationKind::Test
            }
            "It" | "Specify" | "Entry" => DeclarationKind::Test,
            "Describe" | "Context" | "When" | "DescribeTable" => DeclarationKind::Group,
            "BeforeEach" => {
                return Some(Declaration::new(
                    DeclarationKind::Setup,
                    last.node.span(),
                    last.get_argument(0)?.enclosing_node(),
                ));
            }
            _ => return None,
        };
        let (title, items) = (last.get_argument(0)?, last.list_arguments());
        let closure = items
            .last()
            .filter(|argument| argument.is_closure() && base_name != "DescribeTable")
            .and_then(|argument| argument.enclosing_node());
        let is_subtest = items.len() == 2
            && (closure.is_some_and(|closure_node| {
                closure_node.span().contains_token("testing")
                    || title.has_category(NodeCategory::StringLiteral)
            }) || chain.first().name == "t");
        if if base_name == "Run" {
            !is_subtest || !title.has_category(NodeCategory::StringLiteral)
        } else {
            !title.has_category(NodeCategory::StringLiteral)
                || chain.links.len() > 1 && chain.first().name != "ginkgo"
        } {
            return None;
        }
        let mut declaration = Declaration::new(kind, title, closure.or(last.arguments));
        let has_argument = |word| items.iter().any(|argument| argument.text() == word);
        if base_name != last.name && last.name.starts_with('F') || has_argument("Focus") {
            declaration.add_marker(MarkerEffect::Focus, node.span().token_at(0));
        } else if base_name != last.name || has_argument("Pending") {
            declaration.add_marker(MarkerEffect::Disabled, node.span().token_at(0));
        }
        Some(declaration)
    }

    fn parse_skip_call<'a>(
        &self,
        node: SyntaxNode<'a>,
        chain: &CallChain<'a>,
    ) -> Option<TestMarker<'a>> {
        let is_exit =
            chain.link_names() == ["os", "Exit"] && chain.last().get_argument(0)?.text() == "0";
        let is_skip = matches!(chain.last().name, "Skip" | "Skipf" | "SkipNow")
            && !chain
                .last()
                .get_argument(0)
                .is_some_and(|argument| argument.has_category(NodeCategory::Constant));
        (node.is_statement() && (is_skip || is_exit))
            .then(|| TestMarker::new(MarkerEffect::Disabled, node.span()))
    }

    fn collect_file_markers<'a>(
        &self,
        path: &'a str,
        source: &'a ParsedSource,
    ) -> Vec<TestMarker<'a>> {
        let mut markers = Vec::new();
        for comment in source.comments().take_while(|comment| comment.line < source.root().line()) {
            let Some(tags) =
                comment.text.strip_prefix("//go:build").or(comment.text.strip_prefix("// +build"))
            else {
                continue;
            };
            let is_never_built = !tags.contains("||")
                && tags
                    .split("&&")
                    .any(|tag| is_word_in_list(tag.trim(), "ignore never false skip disabled"));
            let marker = TestMarker::from_comment(
                if is_never_built { MarkerEffect::Disabled } else { MarkerEffect::ConditionalSkip },
                &comment,
            );
            markers.push(TestMarker { key: hash_str(tags.trim()), ..marker });
        }
        let platform = FilePath::new(path)
            .stem
            .trim_end_matches("_test")
            .rsplit_once('_')
            .map(|name_and_suffix| name_and_suffix.1);
        let platform = platform.filter(|suffix| is_word_in_list(suffix, PLATFORM_SUFFIXES));
        markers.extend(platform.map(|text| TestMarker {
            effect: MarkerEffect::ConditionalSkip,
            text,
            line: 1,
            key: hash_str(text),
        }));
        markers
    }

    fn classify_line(&self, line: &str) -> Option<BlockKind> {
        let Some(rest) = line.strip_prefix("func ") else {
            return (line.starts_with("t.Run(\"") && line.ends_with(") {"))
                .then_some(BlockKind::Test);
        };
        if rest.starts_with("Example") || rest.starts_with("TestMain(") {
            None
        } else if rest.starts_with("Test") || rest.contains(") Test") {
            Some(BlockKind::Parent)
        } else {
            Some(BlockKind::Function)
        }
    }

    fn get_literal_syntax(&self) -> &'static [LiteralSyntax] {
        use LiteralSyntax::{Comment, Raw, SingleLine};
        &[Comment("//"), Raw("/*", "*/"), Raw("`", "`"), SingleLine("\""), SingleLine("'")]
    }
}

/// Returns the last statement of `TestMain` if no earlier statement can end the process.
fn find_only_exit(main: SyntaxNode) -> Option<SyntaxNode> {
    let exit_tokens = main
        .span()
        .tokens()
        .filter(|token| is_word_in_list(token.text(), "Exit Fatal Fatalf panic return"));
    let last = main.find_field("body")?.named_children().last()?.named_children().last();
    last.filter(|_| exit_tokens.count() == 1)
}

/// Whether `TestMain` never uses the `*testing.M` that runs the tests.
fn never_runs_tests(main: SyntaxNode) -> bool {
    main.find_field("parameters").zip(main.find_field("body")).is_some_and(|(parameters, body)| {
        parameters.span().contains_token("M")
            && !body.span().contains_token(parameters.span().token_at(1).text())
    })
}
