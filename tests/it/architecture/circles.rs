//! Inside a folder, no module may depend on itself through its siblings. A subfolder counts as one
//! module, and a name that a `mod.rs` passes on counts as the module that it comes from.

use std::collections::{BTreeMap, BTreeSet};

use syn::visit::Visit;

use super::sources;

/// From the crate's root.
type ItemPath = Vec<String>;

/// The paths that one file names, as it writes them. Its unit tests are left out.
#[derive(Default)]
struct Mentions {
    imports: Vec<ItemPath>,
    others: Vec<ItemPath>,
    prefix: ItemPath,
}

impl Visit<'_> for Mentions {
    fn visit_use_path(&mut self, path: &syn::UsePath) {
        self.prefix.push(path.ident.to_string());
        self.visit_use_tree(&path.tree);
        self.prefix.pop();
    }

    fn visit_use_name(&mut self, name: &syn::UseName) {
        let mut path = self.prefix.clone();
        if name.ident != "self" {
            path.push(name.ident.to_string());
        }
        self.imports.push(path);
    }

    fn visit_use_rename(&mut self, rename: &syn::UseRename) {
        self.others.push([&self.prefix[..], &[rename.ident.to_string()]].concat());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.others.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

struct Crate {
    modules: BTreeMap<ItemPath, Mentions>,
}

impl Crate {
    fn parse(sources: &[(String, String)]) -> Self {
        let mut modules = BTreeMap::new();
        for (file, text) in sources {
            let mut module: ItemPath =
                file.trim_end_matches(".rs").split('/').map(String::from).collect();
            if ["main", "tests"].contains(&module.last().unwrap().as_str()) {
                continue;
            }
            module.pop_if(|name| name == "mod" || name == "lib");
            let mut mentions = Mentions::default();
            mentions.visit_file(&syn::parse_file(text).unwrap());
            modules.insert(module, mentions);
        }
        Self { modules }
    }

    /// `None` for a path into another crate.
    fn absolute(&self, module: &[String], path: &[String]) -> Option<ItemPath> {
        match path.first()?.as_str() {
            "crate" => Some(path[1..].to_vec()),
            "self" => Some([module, &path[1..]].concat()),
            "super" => {
                let levels = path.iter().take_while(|name| *name == "super").count();
                Some([&module[..module.len().checked_sub(levels)?], &path[levels..]].concat())
            }
            _ if self.modules.contains_key(&[module, &path[..1]].concat()) => {
                Some([module, path].concat())
            }
            _ => None,
        }
    }

    /// Follows imports and re-exports to where the item is defined.
    fn definition(&self, path: ItemPath) -> ItemPath {
        let length = (0..=path.len()).rfind(|end| self.modules.contains_key(&path[..*end]));
        let (module, rest) = path.split_at(length.unwrap_or(0));
        let imports = self.modules.get(module).into_iter().flat_map(|mentions| &mentions.imports);
        let import = imports.into_iter().find(|import| import.last() == rest.first());
        match import.and_then(|import| self.absolute(module, import)) {
            Some(source) if source != path => self.definition(source),
            _ => path,
        }
    }

    /// For each module, the siblings that it or any module below it uses.
    fn sibling_uses(&self) -> BTreeMap<ItemPath, BTreeSet<ItemPath>> {
        let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
        for (module, mentions) in &self.modules {
            let paths = mentions.imports.iter().chain(&mentions.others);
            for path in paths.filter_map(|path| self.absolute(module, path)) {
                let target = self.definition(path);
                let shared = module.iter().zip(&target).take_while(|(a, b)| a == b).count();
                if let (Some(user), Some(used)) = (module.get(..=shared), target.get(..=shared))
                    && self.modules.contains_key(used)
                {
                    uses.entry(user.to_vec()).or_default().insert(used.to_vec());
                }
            }
        }
        uses
    }

    fn modules_in_circles(&self) -> Vec<String> {
        let uses = self.sibling_uses();
        let mut in_circles = Vec::new();
        for (module, direct) in &uses {
            let mut reached = BTreeSet::new();
            let mut waiting = Vec::from_iter(direct);
            while let Some(next) = waiting.pop() {
                if reached.insert(next) {
                    waiting.extend(uses.get(next).into_iter().flatten());
                }
            }
            if reached.contains(module) {
                in_circles.push(module.join("::"));
            }
        }
        in_circles
    }
}

#[test]
fn no_folder_has_an_import_circle() {
    assert_eq!(Crate::parse(&sources()).modules_in_circles(), [""; 0]);
}

#[test]
fn a_circle_is_found_through_a_re_export_and_a_subfolder() {
    let sources = [
        ("a/mod.rs", "pub(crate) use one::One;"),
        ("a/one.rs", "fn f() { super::two::deep::g() }"),
        ("a/two/mod.rs", ""),
        ("a/two/deep.rs", "use crate::a::{One, Other};"),
        ("a/three.rs", "use super::One;"),
    ];
    let sources = sources.map(|(file, text)| (file.to_owned(), text.to_owned()));
    assert_eq!(Crate::parse(&sources).modules_in_circles(), ["a::one", "a::two"]);
}
