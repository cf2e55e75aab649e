//! Checks what the compiler does not: that no modules of a crate import each other, and that only modules named after
//! an architecture refer to it. Test code is exempt from the first rule.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemUse, UseTree, Visibility};

use crate::shell::workspace;

/// Each architecture's module name, and the crates that are specific to it.
const ARCHITECTURES: &[(&str, &[&str])] = &[("aarch64", &[]), ("x86_64", &["iced_x86"])];

/// A path such as `crate::a::b`, without its `crate`.
type Segments = Vec<String>;

/// What one file refers to. The paths are as written.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    paths: Vec<Segments>,
    /// The names that `pub use` passes on, and aliases of children. Their users depend on the defining module.
    reexports: BTreeMap<String, Segments>,
}

type Crate = BTreeMap<Segments, Module>;

pub fn check() -> Result<()> {
    let mut sources =
        ["profiler-common", "profiler-daemon", "profiler-ebpf", "xtask"].map(|name| workspace().join(name)).to_vec();
    for entry in fs::read_dir(workspace().join("profiler-daemon/crates"))? {
        sources.push(entry?.path());
    }
    let mut faults = BTreeSet::new();
    for source in sources {
        let mut modules = Crate::new();
        read(&source.join("src"), Vec::new(), &mut modules)?;
        let name = source.strip_prefix(workspace())?.display();
        for (arch, _) in ARCHITECTURES {
            choose_architecture(&mut modules, arch);
            faults.extend(cycles(&modules).chain(leaks(&modules)).map(|fault| format!("{name}: {fault}")));
        }
    }
    ensure!(faults.is_empty(), "the layers are broken:\n{}", Vec::from_iter(faults).join("\n"));
    Ok(())
}

/// Points every alias of an architecture's module at that of `arch`.
fn choose_architecture(modules: &mut Crate, arch: &str) {
    for target in modules.values_mut().flat_map(|module| module.reexports.values_mut()) {
        if ARCHITECTURES.iter().any(|(name, _)| *target == [*name]) {
            *target = vec![arch.into()];
        }
    }
}

fn read(source: &Path, name: Segments, modules: &mut Crate) -> Result<()> {
    let base = source.join(name.join("/"));
    let files = [base.join("lib.rs"), base.join("mod.rs"), base.join("main.rs"), base.with_extension("rs")];
    let file = files.iter().find(|file| file.exists()).with_context(|| format!("no file for {}", base.display()))?;
    let module = parse(&fs::read_to_string(file)?).with_context(|| file.display().to_string())?;
    for child in &module.children {
        read(source, [&name[..], std::slice::from_ref(child)].concat(), modules)?;
    }
    modules.insert(name, module);
    Ok(())
}

fn parse(text: &str) -> Result<Module> {
    let mut module = Module::default();
    module.visit_file(&syn::parse_file(text)?);
    Ok(module)
}

fn is_exempt(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        let condition = attribute.meta.require_list().map(|list| list.tokens.to_string()).unwrap_or_default();
        attribute.path().is_ident("path") || attribute.path().is_ident("cfg") && condition.contains("test")
    })
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if is_exempt(&module.attrs) => {}
            Item::Mod(module) if module.content.is_none() => self.children.push(module.ident.to_string()),
            // In an inline module, `super` is the file itself.
            Item::Mod(_) => {}
            Item::Use(import) if is_exempt(&import.attrs) => {}
            Item::Use(import) => self.add_import(import, &import.tree, Vec::new()),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

impl Module {
    fn add_import(&mut self, import: &ItemUse, tree: &UseTree, mut path: Segments) {
        let name = match tree {
            UseTree::Path(next) => {
                path.push(next.ident.to_string());
                return self.add_import(import, &next.tree, path);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.add_import(import, it, path.clone()));
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        path.push(name.0.to_string());
        let is_alias = path.len() == 1;
        match import.vis {
            Visibility::Inherited if !is_alias => self.paths.push(path),
            _ => _ = self.reexports.insert(name.1.to_string(), path),
        }
    }
}

/// The module that defines what `path` means in the module `from`, if that is in this crate.
fn resolve(modules: &Crate, from: &Segments, path: &[String]) -> Option<Segments> {
    let mut at = from.clone();
    for (index, segment) in path.iter().enumerate() {
        let module = modules.get(&at)?;
        match segment.as_str() {
            "crate" => at.clear(),
            "super" => _ = at.pop(),
            "self" => {}
            _ if module.children.contains(segment) => at.push(segment.clone()),
            _ => match module.reexports.get(segment).filter(|target| target.first() != Some(segment)) {
                Some(target) => return resolve(modules, &at, &[target, &path[index + 1..]].concat()),
                None => return (index > 0).then_some(at),
            },
        }
    }
    Some(at)
}

/// The imports that are part of a cycle. A folder counts as one module towards its siblings.
fn cycles(modules: &Crate) -> impl Iterator<Item = String> {
    let mut edges: BTreeMap<(Segments, Segments), String> = BTreeMap::new();
    for (from, module) in modules {
        for path in &module.paths {
            let Some(to) = resolve(modules, from, path).filter(|to| to != from) else { continue };
            let depth = from.iter().zip(&to).take_while(|(a, b)| a == b).count() + 1;
            let lift = |name: &Segments| name.iter().take(depth).cloned().collect();
            let fault = format!("an import cycle: `{}` uses `{}`", from.join("::"), path.join("::"));
            edges.entry((lift(from), lift(&to))).or_insert(fault);
        }
    }
    let reaches = |start: &Segments, goal: &Segments| {
        // Only edges among the same siblings and their parent count.
        let depth = start.len().max(goal.len());
        let (mut seen, mut next) = (BTreeSet::from([start]), vec![start]);
        while let Some(at) = next.pop() {
            let steps = edges.keys().filter(|(from, to)| from == at && from.len().max(to.len()) == depth);
            next.extend(steps.map(|(_, to)| to).filter(|to| seen.insert(to)));
        }
        seen.contains(goal)
    };
    let faults = edges.iter().filter(|((from, to), _)| reaches(to, from)).map(|(_, fault)| fault.clone());
    faults.collect::<Vec<_>>().into_iter()
}

/// The uses of an architecture outside its modules. Others reach it by an alias: `pub use x86_64 as arch`.
fn leaks(modules: &Crate) -> impl Iterator<Item = String> {
    modules.iter().flat_map(|(name, module)| {
        let is_leak = |path: &&Segments| {
            ARCHITECTURES.iter().any(|(own, crates)| {
                !name.iter().any(|it| it == own) && path.iter().any(|it| it == own || crates.contains(&it.as_str()))
            })
        };
        let fault =
            |path: &Segments| format!("`{}` is not architecture code, and uses `{}`", name.join("::"), path.join("::"));
        module.paths.iter().filter(is_leak).map(fault).collect::<Vec<_>>()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(files: &[(&str, &str)]) -> Vec<String> {
        let name = |name: &str| name.split_terminator("::").map(String::from).collect();
        let modules = files.iter().map(|(path, text)| (name(path), parse(text).expect("Rust"))).collect();
        cycles(&modules).chain(leaks(&modules)).collect()
    }

    #[test]
    fn a_cycle_is_found_through_a_reexport_and_between_folders() {
        let root = ("", "mod a; mod b; pub use b::B;");
        let files = [root, ("a", "mod c;"), ("a::c", "use crate::B;"), ("b", "fn f() { super::a::g() }")];
        assert_eq!(
            faults(&files),
            ["an import cycle: `a::c` uses `crate::B`", "an import cycle: `b` uses `super::a::g`"]
        );
    }

    #[test]
    fn reexports_and_tests_make_no_cycle() {
        let root = ("", "mod a; mod b; pub use a::A; pub use b::B;");
        assert!(faults(&[root, ("a", "use crate::B;"), ("b", "#[cfg(test)] use crate::A;")]).is_empty());
    }

    #[test]
    fn only_an_architectures_module_may_name_it() {
        let root = ("", "mod a; mod x86_64; pub use x86_64 as arch;");
        let files = [root, ("a", "use crate::arch::A; use iced_x86::B;"), ("x86_64", "use iced_x86::B;")];
        assert_eq!(faults(&files), ["`a` is not architecture code, and uses `iced_x86::B`"]);
    }
}
