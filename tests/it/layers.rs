//! One crate allows cycles, so only this test keeps the layers of `docs/architecture.md` apart.

use std::path::{Path, PathBuf};

use crate::support::PROJECT;

/// Any module may use those of these that come before it.
const FOUNDATION: [&str; 4] = ["text", "secrets", "model", "files"];

/// What each of the other modules may use besides. `cli` may use all.
const LAYERS: &[(&str, &str)] = &[
    ("analysis", "policy"),
    ("audit", "canary client diff exercise images network packages pins sandbox source trace"),
    ("dashboard", "diff report verdict"),
    ("discovery", "configs"),
    ("guard", "analysis canary client configs diff images network packages pins policy rules sandbox"),
    ("harness", "analysis canary client configs exercise images network packages trace"),
    ("images", "configs sandbox"),
    ("packages", "network sandbox trace"),
    ("pins", "diff"),
    ("sandbox", "network"),
    ("source", "configs"),
    ("rules", "analysis diff policy verdict"),
    ("verdict", "analysis diff"),
    ("watch", "audit configs pins trace"),
];

fn may_use(module: &str, used: &str) -> bool {
    let mut below = FOUNDATION.iter().take_while(|name| **name != module);
    let listed = LAYERS.iter().find(|(name, _)| *name == module).map_or("", |(_, below)| below);
    module == "cli" || used == module || below.any(|name| *name == used) || listed.split(' ').any(|name| name == used)
}

/// What is wrong with the file at this path under `src`. A path to another layer must start with `crate::LAYER`.
fn faults(path: &str, text: &str) -> Vec<String> {
    let module = path.split(['/', '.']).next().unwrap();
    let depth = path.trim_end_matches("/mod.rs").split('/').count();
    let (code, unit_tests) = text.split_once("\nmod tests {").unwrap_or((text, ""));
    let first_name =
        |rest: &str| rest.split(|sign: char| !sign.is_alphanumeric() && sign != '_').next().unwrap().to_owned();
    let used = text.split("crate::").skip(1).map(first_name);
    let mut faults: Vec<String> = used
        .filter(|name| name.is_empty() || !may_use(module, name))
        .map(|name| format!("uses crate::{name}"))
        .collect();
    let rules = [
        (code.contains(&"super::".repeat(depth)), "leaves its layer by `super`"),
        (unit_tests.contains(&"super::".repeat(depth + 1)), "leaves its layer by `super`"),
        (module != "client" && text.contains("rmcp::"), "uses rmcp"),
        (path != "sandbox/sys.rs" && text.contains("unsafe_code"), "allows unsafe"),
    ];
    faults.extend(rules.iter().filter(|(is_broken, _)| *is_broken).map(|(_, fault)| fault.to_string()));
    faults
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn a_module_uses_only_the_layers_below_it() {
    let source = Path::new(PROJECT).join("src");
    for file in files(&source).into_iter().filter(|file| file.extension().is_some_and(|ending| ending == "rs")) {
        let path = file.strip_prefix(&source).unwrap().to_str().unwrap();
        assert_eq!(faults(path, &std::fs::read_to_string(&file).unwrap()), [""; 0], "{path}");
    }
}

#[test]
fn each_way_into_a_higher_layer_is_caught() {
    for (path, text) in [
        ("trace/mod.rs", "use crate::rules::Rule;"),
        ("trace/mod.rs", "use crate::{model::Event, rules::Rule};"),
        ("trace/mod.rs", "use super::rules::Rule;"),
        ("trace/tasks.rs", "fn judge() { super::super::rules::judge() }"),
        ("text/mod.rs", "use crate::model::Event;"),
    ] {
        assert_eq!(faults(path, text).len(), 1, "{text}");
    }
    assert_eq!(faults("trace/tasks.rs", "use super::Line;\nuse crate::model::Event;"), [""; 0]);
}
