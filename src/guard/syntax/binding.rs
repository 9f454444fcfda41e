//! Resolves names to their definitions within one file.

use rustc_hash::FxHashMap;

use super::span::TokenSpan;
use super::text::has_word;
use super::tree::{NodeCategory, ParsedSource, SyntaxNode};

impl ParsedSource {
    pub(super) fn find_bindings(&self) -> FxHashMap<u64, Vec<u32>> {
        let mut bindings = FxHashMap::<_, Vec<_>>::default();
        for node in
            self.root().descendants().filter(|node| node.category() == NodeCategory::Binding)
        {
            for name in node
                .find_bound_names()
                .into_iter()
                .flat_map(TokenSpan::tokens)
                .filter(|token| token.has_category(NodeCategory::Name))
            {
                bindings.entry(name.hash()).or_default().push(node.index);
            }
        }
        bindings
    }
}

impl<'a> SyntaxNode<'a> {
    /// The name and value of a binding of one name.
    pub(crate) fn as_binding(self) -> Option<(TokenSpan<'a>, TokenSpan<'a>)> {
        let name = self.find_bound_names().filter(|name| name.has_category(NodeCategory::Name))?;
        if self.find_field("alias").is_some() {
            return Some((name, self.find_field("name")?.span()));
        }
        let equals = self.children().find(|child| matches!(child.text(), "=" | ":="))?;
        Some((name, equals.span().next().extend_through(self.named_children().last()?.span())))
    }

    /// The function that holds it.
    pub(crate) fn find_enclosing_function(self) -> Option<Self> {
        self.ancestors()
            .find(|node| matches!(node.category(), NodeCategory::Function | NodeCategory::Closure))
    }

    /// A name's own value in `got, want := f(), 3`.
    fn find_tuple_value(self, name: TokenSpan<'a>) -> Option<TokenSpan<'a>> {
        let names = self.find_field("left")?.span().split(&[","]);
        let values = self.find_field("right")?.span().split(&[","]);
        let index = names.iter().position(|candidate| candidate.hash() == name.hash())?;
        (names.len() > 1 && names.len() == values.len()).then(|| values[index])
    }

    fn find_bound_names(self) -> Option<TokenSpan<'a>> {
        if self.category() != NodeCategory::Binding {
            return None;
        }
        let field =
            ["alias", "left", "pattern", "name"].iter().find_map(|name| self.find_field(name));
        let find_declared_name = || {
            self.find_child("variable_declaration")
                .map(|declaration| declaration.span().token_at(0))
        };
        field
            .map(SyntaxNode::span)
            .or_else(find_declared_name)
            .or_else(|| Some(self.named_children().next()?.span()))
    }
}

impl<'a> TokenSpan<'a> {
    /// The value that this name was last given.
    pub(crate) fn find_definition(self) -> Option<Self> {
        let binding = self.find_binding()?;
        binding.as_binding().map(|(_, value)| value).or_else(|| binding.find_tuple_value(self))
    }

    /// Returns the value of a name that is bound once, and is declared or named as a constant.
    pub(crate) fn find_constant_value(self) -> Option<Self> {
        let binding = self.find_binding()?;
        let is_bound_once = binding.source.bindings.get(&self.hash())?.len() == 1;
        let declared = ["const", "val"].contains(&binding.span().previous().text())
            || binding.span().token_at(0).text() == "val";
        binding
            .as_binding()
            .filter(|_| is_bound_once && (declared || self.is_uppercase()))
            .map(|(_, value)| value)
    }

    /// Whether its name marks it as a constant or an expected value.
    pub(crate) fn is_value_name(self) -> bool {
        self.has_category(NodeCategory::Name)
            && (self.is_uppercase() || has_word(self.text(), "expected want wanted"))
    }

    /// The binding that this name resolves to.
    pub(crate) fn find_binding(self) -> Option<SyntaxNode<'a>> {
        let name = self.enclosing_node().filter(|_| self.has_category(NodeCategory::Name))?;
        if matches!(self.previous().text(), "." | "?." | "->") {
            return None;
        }
        let binding_indices = name.source.bindings.get(&self.hash())?;
        let (earlier, later) =
            binding_indices.split_at(binding_indices.partition_point(|&index| index < name.index));
        // The nearest few, then the first, which is where a file's own constants are.
        let candidates = earlier.iter().rev().take(4).chain(earlier.first()).chain(later.last());
        candidates.map(|&index| name.node_at(index)).find(|binding| {
            !binding.contains(name)
                && binding
                    .find_enclosing_function()
                    .is_none_or(|function| function.contains(name) && binding.index < name.index)
        })
    }

    fn is_uppercase(self) -> bool {
        self.text().len() > 1 && !self.text().contains(|c: char| c.is_lowercase())
    }
}
