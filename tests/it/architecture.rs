//! The layering rules of docs/architecture.md, checked against the source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tree_sitter::{Node, Parser};

/// A module or item path without the leading `crate`.
type ItemPath = Vec<String>;

#[derive(Default)]
struct Module {
    /// Every path that the non-test code of the module's file names, apart from re-exports.
    imports: BTreeSet<ItemPath>,
    /// The target of each `pub use`, by exported name.
    reexports: BTreeMap<String, ItemPath>,
    /// In declaration order.
    submodules: Vec<String>,
}

struct ModuleTree(BTreeMap<ItemPath, Module>);

#[test]
fn modules_import_only_from_earlier_layers() {
    let tree = ModuleTree::load();
    let layers = &tree.0[&Vec::new()].submodules;
    let find_layer = |path: &ItemPath| layers.iter().position(|layer| Some(layer) == path.first());
    let mut violations = Vec::new();
    for (path, imports) in tree.build_import_graph().iter().filter(|(path, _)| !path.is_empty()) {
        let later = imports.iter().filter(|import| find_layer(import) > find_layer(path));
        violations.extend(later.map(|import| format_chain([path, import])));
    }
    assert!(violations.is_empty(), "imports against the order of lib.rs: {violations:#?}");
}

#[test]
fn files_have_no_import_cycle() {
    let graph = ModuleTree::load().build_import_graph();
    assert!(graph.values().flatten().count() > graph.len(), "too few imports were recognised");
    let (mut finished, mut cycles) = (BTreeSet::new(), Vec::new());
    for path in graph.keys() {
        collect_cycles(&graph, &mut vec![path], &mut finished, &mut cycles);
    }
    assert!(cycles.is_empty(), "import cycles: {cycles:#?}");
}

#[test]
fn pure_modules_import_no_io_modules() {
    let graph = ModuleTree::load().build_import_graph();
    let io_modules = ["git", "process", "http", "ledger", "executor", "forge", "branch"];
    let mut violations = Vec::new();
    for (path, imports) in &graph {
        if path.first().is_some_and(|layer| ["model", "unit", "scheduler"].contains(&&**layer)) {
            let io_imports = imports.iter().filter(|import| io_modules.contains(&&*import[0]));
            violations.extend(io_imports.map(|import| format_chain([path, import])));
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

fn collect_cycles<'a>(
    graph: &'a BTreeMap<ItemPath, BTreeSet<ItemPath>>,
    stack: &mut Vec<&'a ItemPath>,
    finished: &mut BTreeSet<&'a ItemPath>,
    cycles: &mut Vec<String>,
) {
    let current = stack[stack.len() - 1];
    if finished.contains(current) {
        return;
    }
    for import in &graph[current] {
        if let Some(start) = stack.iter().position(|path| *path == import) {
            cycles.push(format_chain(stack[start..].iter().copied().chain([import])));
        } else {
            stack.push(import);
            collect_cycles(graph, stack, finished, cycles);
            stack.pop();
        }
    }
    finished.insert(current);
}

fn format_chain<'a>(paths: impl IntoIterator<Item = &'a ItemPath>) -> String {
    paths.into_iter().map(|path| path.join("::")).collect::<Vec<_>>().join(" -> ")
}

impl ModuleTree {
    fn load() -> Self {
        let mut tree = Self(BTreeMap::new());
        tree.load_module(Vec::new(), Path::new("src/lib.rs"));
        tree
    }

    fn load_module(&mut self, path: ItemPath, file: &Path) {
        let source = std::fs::read_to_string(file).unwrap();
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_rust::LANGUAGE.into()).unwrap();
        let syntax_tree = parser.parse(&source, None).unwrap();
        let mut module = Module::default();
        module.collect_paths(syntax_tree.root_node(), &source);

        let directory = PathBuf::from("src").join(path.join("/"));
        for name in &module.submodules {
            let candidates = [format!("{name}.rs"), format!("{name}/mod.rs")];
            let file =
                candidates.iter().map(|file| directory.join(file)).find(|file| file.exists());
            let file = file.unwrap_or_else(|| panic!("no file for module {name} of {path:?}"));
            self.load_module([path.as_slice(), std::slice::from_ref(name)].concat(), &file);
        }
        self.0.insert(path, module);
    }

    /// Maps each module to the other modules that define what it imports.
    fn build_import_graph(&self) -> BTreeMap<ItemPath, BTreeSet<ItemPath>> {
        let resolve_imports = |(path, module): (&ItemPath, &Module)| {
            let targets =
                module.imports.iter().filter_map(|import| self.resolve_path(path, import));
            (path.clone(), targets.filter(|target| target != path && !target.is_empty()).collect())
        };
        self.0.iter().map(resolve_imports).collect()
    }

    /// Returns the module that defines `import`, as written in `importer`, or `None` for another crate.
    fn resolve_path(&self, importer: &ItemPath, import: &ItemPath) -> Option<ItemPath> {
        let mut current = importer.clone();
        for (index, segment) in import.iter().enumerate() {
            let module = &self.0[&current];
            match segment.as_str() {
                "crate" => current.clear(),
                "super" => drop(current.pop()),
                "self" => {}
                _ if module.submodules.contains(segment) => current.push(segment.clone()),
                _ if let Some(target) = module.reexports.get(segment) => {
                    return self.resolve_path(&current, target);
                }
                _ => return (index > 0).then_some(current),
            }
        }
        Some(current)
    }
}

impl Module {
    fn collect_paths(&mut self, node: Node, source: &str) {
        let get_text = |node: Node| &source[node.byte_range()];
        let is_test_only =
            node.prev_sibling().is_some_and(|previous| get_text(previous) == "#[cfg(test)]");
        match node.kind() {
            _ if is_test_only => {}
            "mod_item" if node.child_by_field_name("body").is_none() => {
                self.submodules.push(get_text(node.child_by_field_name("name").unwrap()).into());
            }
            "use_declaration" => {
                let paths = expand_use_tree(node.child_by_field_name("argument").unwrap(), source);
                if get_text(node).starts_with("pub") {
                    let named = paths.into_iter().map(|path| (path[path.len() - 1].clone(), path));
                    self.reexports.extend(named);
                } else {
                    self.imports.extend(paths);
                }
            }
            "scoped_identifier" | "scoped_type_identifier" => {
                self.imports.insert(split_path(get_text(node)));
            }
            _ => {
                node.children(&mut node.walk()).for_each(|child| self.collect_paths(child, source))
            }
        }
    }
}

fn expand_use_tree(node: Node, source: &str) -> Vec<ItemPath> {
    let expand_field = |name| expand_use_tree(node.child_by_field_name(name).unwrap(), source);
    match node.kind() {
        "use_as_clause" => expand_field("path"),
        "use_list" => node
            .named_children(&mut node.walk())
            .flat_map(|child| expand_use_tree(child, source))
            .collect(),
        "scoped_use_list" => {
            let prefix = expand_field("path").concat();
            expand_field("list").into_iter().map(|path| [prefix.clone(), path].concat()).collect()
        }
        _ => vec![split_path(&source[node.byte_range()])],
    }
}

fn split_path(path: &str) -> ItemPath {
    path.split("::").map(String::from).collect()
}
