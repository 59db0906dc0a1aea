//! Which file of a crate uses which. A name counts for the file that defines it, not for one that passes it on.
//! Code that is built only for tests is left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// As in `["plan", "hold", "Hold"]`.
type Segments = Vec<String>;

/// A crate's files, by the path of their module.
pub struct Source(BTreeMap<Segments, Module>);

#[derive(Default)]
struct Module {
    lines: usize,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Segments>,
    /// Every path that its code has, or that it imports for itself.
    paths: Vec<Segments>,
}

#[derive(Default)]
pub struct Imports {
    pub modules: BTreeSet<String>,
    /// The first segment of every other path.
    pub crates: BTreeSet<String>,
}

impl Source {
    pub fn read(folder: &Path) -> Self {
        let mut source = Self(BTreeMap::new());
        source.add(folder, Vec::new());
        source
    }

    pub fn lines(&self, is_counted: impl Fn(&str) -> bool) -> usize {
        let counted = self
            .0
            .iter()
            .filter(|(name, _)| is_counted(&name.join("::")));
        counted.map(|(_, module)| module.lines).sum()
    }

    pub fn imports(&self) -> BTreeMap<String, Imports> {
        let mut all = BTreeMap::new();
        for (name, module) in &self.0 {
            let mut imports = Imports::default();
            for path in &module.paths {
                match self.definer(name.clone(), path, &mut Vec::new()) {
                    Some(definer) if definer == *name => imports.crates.insert(path[0].clone()),
                    Some(definer) => imports.modules.insert(definer.join("::")),
                    None => false,
                };
            }
            all.insert(name.join("::"), imports);
        }
        all
    }

    fn add(&mut self, folder: &Path, name: Segments) {
        let stem = folder.join(name.join("/"));
        let files = [
            stem.with_extension("rs"),
            stem.join("mod.rs"),
            stem.join("lib.rs"),
        ];
        let file = files.iter().find(|file| file.exists()).unwrap();
        let text = fs::read_to_string(file).unwrap();
        let mut module = Module {
            lines: text.lines().count(),
            ..Module::default()
        };
        for item in syn::parse_file(&text).unwrap().items {
            let tokens = item.to_token_stream();
            if is_for_tests(&tokens) {
                continue;
            }
            match item {
                Item::Mod(child) if child.content.is_none() => {
                    self.add(folder, joined(&name, &child.ident));
                }
                Item::Use(import) => {
                    let is_export = !matches!(import.vis, Visibility::Inherited);
                    module.add_import(&import.tree, Vec::new(), is_export);
                }
                _ => module.add_paths(tokens),
            }
        }
        self.0.insert(name, module);
    }

    /// The module that defines what a path names. `None` if the path names a module itself.
    fn definer(
        &self,
        mut module: Segments,
        path: &[String],
        followed: &mut Vec<Segments>,
    ) -> Option<Segments> {
        for (index, segment) in path.iter().enumerate() {
            let inner = joined(&module, segment);
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&inner) => module = inner,
                _ => {
                    let alias = self.0[&module].aliases.get(segment);
                    // As in `use anyhow::anyhow`, an alias can lead to its own name.
                    let (Some(alias), false) = (alias, followed.contains(&inner)) else {
                        return Some(module);
                    };
                    followed.push(inner);
                    let path = [alias, &path[index + 1..]].concat();
                    return self.definer(module, &path, followed);
                }
            }
        }
        None
    }
}

impl Module {
    fn add_import(&mut self, tree: &UseTree, prefix: Segments, is_export: bool) {
        let (item, alias) = match tree {
            UseTree::Path(step) => {
                return self.add_import(&step.tree, joined(&prefix, &step.ident), is_export);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_import(tree, prefix.clone(), is_export);
                }
                return;
            }
            UseTree::Glob(_) => return self.paths.push(joined(&prefix, &"*")),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path = if item == "self" {
            prefix
        } else {
            joined(&prefix, item)
        };
        let alias = alias.unwrap_or_else(|| path.last().unwrap().clone());
        if !is_export {
            self.paths.push(path.clone());
        }
        self.aliases.insert(alias, path);
    }

    /// Goes by tokens, so that it sees into macros.
    fn add_paths(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            let goes_on = colons == 2 && matches!(token, TokenTree::Ident(_));
            if !goes_on {
                self.add_path(std::mem::take(&mut path));
            }
            colons = 0;
            match token {
                TokenTree::Ident(word) => path.push(word.to_string()),
                TokenTree::Group(group) => self.add_paths(group.stream()),
                _ => {}
            }
        }
        self.add_path(path);
    }

    fn add_path(&mut self, path: Segments) {
        // A lone word matters only as the name of a type that this file exports and also uses.
        let is_type = |word: &String| word.starts_with(char::is_uppercase);
        if path.len() > 1 || path.first().is_some_and(is_type) {
            self.paths.push(path);
        }
    }
}

fn joined(path: &[String], segment: &impl ToString) -> Segments {
    [path, &[segment.to_string()]].concat()
}

/// Whether an item's attributes have `#[cfg(test)]`.
fn is_for_tests(item: &TokenStream) -> bool {
    let tokens = item.clone().into_iter();
    let mut attributes = tokens.take_while(|token| !matches!(token, TokenTree::Ident(_)));
    attributes.any(|token| token.to_string().replace(' ', "") == "[cfg(test)]")
}
