//! The variables that a server's own README documents. They are the server's words, so they give only names and shapes.

use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use crate::files::read_start;
use crate::sandbox::{SandboxPlan, children};
use crate::text::paths::file_name;
use crate::text::pattern::pattern;

const MAX_README_BYTES: u64 = 1 << 20;
const MAX_SCRIPT_BYTES: u64 = 16 << 20;
const MAX_SCRIPTS: usize = 20;
const MAX_NAMES: usize = 500;

#[derive(Default)]
pub struct Readme {
    /// Every name that reads like a variable's, and then those that its entry point reads.
    pub names: Vec<String>,
    /// The `env` of each example of a client's config, as names and values.
    pub examples: Vec<Vec<(String, String)>>,
    /// The first block of JSON that is no client's config, and so may be the server's own.
    pub settings_file: Option<String>,
}

impl Readme {
    pub fn of(plan: &SandboxPlan) -> Self {
        let on_host = |path: &str| plan.on_host(Path::new(path)).unwrap_or_default();
        let (entry_point, root) = (on_host(&plan.surroundings.entry_point), on_host("/"));
        // An image's links may lead to any file of the host.
        let is_own = |file: &PathBuf| {
            !entry_point.starts_with(&root) || file.canonicalize().is_ok_and(|real| real.starts_with(&root))
        };
        let file = of_wheel(&entry_point).or_else(|| beside(&entry_point)).filter(is_own);
        let text = file.and_then(|file| read_start(&file, MAX_README_BYTES));
        let mut readme = text.as_deref().map(Self::parse).unwrap_or_default();
        pattern!(READ, r#"(?-i)(?:process\.env\.|(?:env|environ|getenv|environ\.get)[\[(]["'])([A-Z]\w+)"#);
        // An entry point may only import a file beside it.
        let is_alike = |file: &PathBuf| {
            file.extension().is_some() && file.extension() == entry_point.extension() && !file.is_symlink()
        };
        let neighbours = entry_point.parent().into_iter().flat_map(children).filter(is_alike).take(MAX_SCRIPTS);
        let code = [entry_point.clone()]
            .into_iter()
            .chain(neighbours)
            .filter(is_own)
            .filter_map(|file| read_start(&file, MAX_SCRIPT_BYTES));
        let read = code.flat_map(|code| READ.find_all(&code).map(|found| found.value().to_owned()).collect::<Vec<_>>());
        readme.names.extend(read.take(MAX_NAMES));
        readme
    }

    fn parse(text: &str) -> Self {
        pattern!(NAME, r"(?-i)\b[A-Z][A-Z\d]*(_[A-Z\d]+)+\b");
        pattern!(ENV, r#""env"\s*:\s*\{((?:[^"{}]|"(?:[^"\\]|\\.)*")*)\}"#);
        pattern!(PAIR, r#""(\w+)"\s*:\s*"((?:[^"\\]|\\.)*)""#);
        pattern!(JSON_BLOCK, r"(?s)```json\s*(\{.*?)```");
        pattern!(OF_A_CLIENT, r#"mcpServers|context_servers|"(mcp|args|url|jsonrpc|arguments)"\s*:"#);
        let is_settings = |block: &&str| !OF_A_CLIENT.is_in(block) && serde_json::from_str::<IgnoredAny>(block).is_ok();
        let pairs = |env: &str| -> Vec<(String, String)> {
            let owned = |text: Option<&str>| text.unwrap_or_default().to_owned();
            PAIR.find_all(env).map(|pair| (owned(pair.group(1)), owned(pair.group(2)))).collect()
        };
        Self {
            names: NAME.ranges(text).take(MAX_NAMES).map(|range| text[range].to_owned()).collect(),
            examples: ENV.find_all(text).map(|env| pairs(env.value())).collect(),
            settings_file: JSON_BLOCK.find_all(text).map(|block| block.value()).find(is_settings).map(String::from),
        }
    }

    pub fn example_of(&self, name: &str) -> &str {
        self.examples.iter().flatten().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }
}

/// A wheel keeps its README in its metadata. `program` is one that the installer wrote.
fn of_wheel(program: &Path) -> Option<PathBuf> {
    let libraries = children(&program.parent()?.parent()?.join("lib"));
    let mut installed = libraries.flat_map(|python| children(&python.join("site-packages")));
    let record = format!("/bin/{},", program.file_name()?.to_str()?);
    let has_program = |folder: &Path| {
        folder.join("entry_points.txt").is_file()
            && read_start(&folder.join("RECORD"), MAX_README_BYTES).is_some_and(|files| files.contains(&record))
    };
    Some(installed.find(|folder| has_program(folder))?.join("METADATA"))
}

fn beside(entry_point: &Path) -> Option<PathBuf> {
    let is_project = |folder: &&Path| ["package.json", "pyproject.toml"].iter().any(|name| folder.join(name).is_file());
    let is_readme = |path: &Path| file_name(&path.to_string_lossy()).eq_ignore_ascii_case("readme.md");
    let mut files = entry_point.ancestors().take(5).filter(is_project).flat_map(children);
    files.find(|path| is_readme(path) && !path.is_symlink())
}
