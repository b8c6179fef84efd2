use std::path::{Path, PathBuf};

use crate::support::PROJECT;

/// What each module may use besides `model`. One crate allows cycles, so nothing else would stop them.
const LAYERS: &[(&str, &[&str])] = &[
    (
        "cli",
        &[
            "audit",
            "sandbox",
            "client",
            "network",
            "exercise",
            "rules",
            "pins",
            "report",
            "configs",
            "dashboard",
            "discovery",
            "source",
            "llm",
            "policy",
            "scanners",
            "files",
        ],
    ),
    ("discovery", &["configs", "files"]),
    ("configs", &["files"]),
    ("dashboard", &["report", "files"]),
    ("audit", &["sandbox", "network", "trace", "client", "exercise", "marks", "packages", "pins", "files", "source"]),
    ("source", &["files"]),
    ("harness", &["client", "configs", "exercise", "marks", "packages", "trace"]),
    ("rules", &["policy"]),
    ("policy", &["files"]),
    ("scanners", &["files"]),
    ("packages", &["sandbox"]),
];

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn a_module_uses_only_the_layers_below_it() {
    let source = Path::new(PROJECT).join("src");
    for file in files(&source).into_iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let text = std::fs::read_to_string(&file).unwrap();
        let module = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        let allowed = LAYERS.iter().find(|(name, _)| *name == module).map_or(&[][..], |(_, below)| below);
        for used in
            text.split("crate::").skip(1).map(|rest| rest.split(|it: char| !it.is_alphanumeric()).next().unwrap())
        {
            assert!(["", "model", module].contains(&used) || allowed.contains(&used), "{} uses {used}", file.display());
        }
        assert!(module == "client" || !text.contains("rmcp::"), "{} uses rmcp", file.display());
        assert!(file.ends_with("sandbox/sys.rs") || !text.contains("unsafe_code"), "{} allows unsafe", file.display());
    }
}
