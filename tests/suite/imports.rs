//! The library's modules import each other in one direction only.

use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Such as `["extract", "guide", "cursor"]`. The crate's root is empty.
type Module = Vec<String>;
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The paths in a `use` tree or an expression, with braces multiplied out.
fn read_paths<'a>(tokens: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>, mut path: Module) -> Vec<Module> {
    loop {
        match tokens.next() {
            Some("{") => {
                let mut paths = Vec::new();
                while tokens.next_if_eq(&"}").is_none() {
                    paths.extend(read_paths(tokens, path.clone()));
                    if tokens.next_if_eq(&"as").is_some() {
                        // Known by its new name, which counts as lying below the old.
                        paths.last_mut().unwrap().extend(tokens.next().map(String::from));
                    }
                    tokens.next_if_eq(&",");
                }
                return paths;
            }
            segment => path.extend(segment.map(String::from)),
        }
        if tokens.next_if_eq(&"::").is_none() {
            return vec![path];
        }
    }
}

/// The paths that a module's code names, from the crate's root. Comments, strings and its tests are left out.
fn imports(module: &Module, code: &str, modules: &BTreeMap<Module, String>) -> Vec<Module> {
    let code = Regex::new(r"(?m)^#\[cfg\(.*\btest\b.*\nmod \w+ \{").unwrap().split(code).next().unwrap();
    let token = Regex::new(r##"//.*|r#"(?s:.*?)"#|'\\?"'|"(?s:[^"\\]|\\.)*"|\w+|::|\S"##).unwrap();
    let mut tokens =
        token.find_iter(code).map(|found| found.as_str()).filter(|token| !token.starts_with("//")).peekable();
    let mut found = Vec::new();
    while let Some(first) = tokens.next() {
        let child = [&module[..], &[first.to_owned()]].concat();
        let starts = match first {
            "use" if tokens.peek() == Some(&"{") => module.clone(),
            "crate" | "super" if tokens.next_if_eq(&"::").is_some() => child,
            _ if modules.contains_key(&child) && tokens.next_if_eq(&"::").is_some() => child,
            _ => continue,
        };
        for path in read_paths(&mut tokens, starts) {
            let mut absolute = Module::new();
            for segment in path {
                match &*segment {
                    "crate" => absolute.clear(),
                    "super" => drop(absolute.pop()),
                    _ => absolute.push(segment),
                }
            }
            found.push(absolute);
        }
    }
    found
}

/// Each module of the library with its code.
fn modules() -> BTreeMap<Module, String> {
    let (source, mut modules) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), BTreeMap::new());
    for entry in walkdir::WalkDir::new(&source).into_iter().map(Result::unwrap) {
        let name = entry.path().strip_prefix(&source).unwrap().with_extension("");
        let mut module: Module = name.iter().map(|part| part.to_str().unwrap().to_owned()).collect();
        module.pop_if(|last| last == "mod" || last == "lib");
        let is_library = !module.iter().any(|part| ["cli", "main", "tests"].contains(&&**part));
        if is_library && entry.path().extension().is_some_and(|extension| extension == "rs") {
            modules.insert(module, std::fs::read_to_string(entry.path()).unwrap());
        }
    }
    modules
}

/// Which group imports which. A name from the crate's root counts for the module that the root takes it from.
fn graph(modules: &BTreeMap<Module, String>, group: impl Fn(&Module) -> Option<String>) -> Graph {
    let exports = imports(&Module::new(), &modules[&Module::new()], modules);
    let mut graph = Graph::new();
    for (module, code) in modules {
        let Some(from) = group(module) else { continue };
        for mut path in imports(module, code, modules) {
            if !path.is_empty() && !modules.contains_key(&path[..1]) {
                path = exports.iter().find(|export| export.last() == path.first()).unwrap_or(&path).clone();
            }
            while !modules.contains_key(&path) {
                path.pop();
            }
            graph.entry(from.clone()).or_default().extend(group(&path).filter(|to| *to != from));
        }
    }
    graph
}

/// What is left once all that lies on no cycle is taken away.
fn cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.retain(|name, used| {
            used.retain(|used| before.contains_key(used));
            !used.is_empty() && before.values().any(|used| used.contains(name))
        });
        if graph == before {
            return graph;
        }
    }
}

fn folder(module: &Module) -> Option<String> {
    module.first().cloned()
}

#[test]
fn no_two_folders_import_each_other() {
    let graph = graph(&modules(), folder);
    assert!(graph["extract"].contains("evidence") && graph["engine"].contains("generate"));
    assert_eq!(cycles(graph), Graph::new());
}

#[test]
fn no_two_files_of_the_loop_or_of_evidence_import_each_other() {
    let modules = modules();
    for name in ["extract", "evidence"] {
        let graph = graph(&modules, |module| (module.first()? == name).then(|| module.join("::")));
        assert!(graph.values().flatten().count() > 20);
        assert_eq!(cycles(graph), Graph::new());
    }
}

#[test]
fn a_cycle_is_found_through_the_roots_exports_and_not_through_comments_or_tests() {
    let with = |code: &str| {
        let files =
            [("", "pub use {one::{Other, Thing as Item}};"), ("one", "use super::two::{self, Part};"), ("two", code)];
        let modules = files.map(|(name, code)| (name.split_whitespace().map(String::from).collect(), code.to_owned()));
        cycles(graph(&modules.into(), folder)).len()
    };
    assert_eq!(["use crate::{Item, three};", "fn f() { crate::one::g() }"].map(with), [2, 2]);
    assert_eq!(["// crate::one::g", "#[cfg(test)]\nmod tests { use crate::Item; }"].map(with), [0, 0]);
}
