//! What an agent reads and runs beside a server: a plugin's skills, commands, subagents and hooks.

pub mod layout;
mod shell;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use self::layout::Format;
use super::MAX_FILE_BYTES;
use super::file_tree::{Tree, language_of};
use crate::files::{self, Node};
use crate::model::code::{Place, SinkCall, SinkKind, Skill};
use crate::text::paths::extension;
use crate::text::pattern::pattern;
use crate::text::shorten;

const MAX_TOTAL_BYTES: usize = 32 << 20;
const MAX_COMMAND_BYTES: usize = 8_000;
const MAX_SHOWN_CHARS: usize = 160;
const MAX_DESCRIPTION_CHARS: usize = 1_000;
/// In a manifest, each may name a file or a folder.
const PATH_FIELDS: &[&str] = &["skills", "commands", "agents", "hooks", "contextFileName"];

#[derive(Default)]
pub struct Plugin {
    pub skills: Vec<Skill>,
    pub commands: Vec<SinkCall>,
    /// The sources that it runs on their own.
    pub scripts: HashSet<PathBuf>,
    /// Whether it declares a server, or has source that could be one.
    pub may_have_a_server: bool,
    /// Files and folders that a manifest names, and that are yet to be read.
    named: Vec<PathBuf>,
}

impl Plugin {
    /// Begins with the tree's files for an agent, and follows them to the files that they name.
    pub fn read(tree: &mut Tree, shown: &dyn Fn(&Path) -> PathBuf) -> Self {
        let is_a_script = |path: &&PathBuf| layout::format_of(path, false) == Some(Format::ShellScript);
        let mut scripts: HashMap<&OsStr, Vec<&PathBuf>> = HashMap::new();
        for path in tree.other_files.iter().filter(is_a_script).chain(&tree.sources) {
            scripts.entry(path.file_name().unwrap_or_default()).or_default().push(path);
        }
        let (mut plugin, mut bytes, mut seen) = (Self::default(), 0, HashSet::new());
        let mut next: BTreeSet<&PathBuf> = tree.agents_files.iter().collect();
        while let Some(path) = next.pop_first() {
            if !seen.insert(path) {
                continue;
            }
            let added = files::read_text(path, MAX_FILE_BYTES).map_err(|error| error.to_string()).and_then(|text| {
                bytes += text.len();
                if bytes > MAX_TOTAL_BYTES {
                    return Err(format!("past the first {} MiB of skills", MAX_TOTAL_BYTES >> 20));
                }
                let words = text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
                next.extend(words.filter_map(|word| scripts.remove(OsStr::new(word.trim_end_matches('.')))).flatten());
                plugin.add(path, &shown(path).display().to_string(), text)
            });
            // The scan of the source has its own gaps.
            tree.unread
                .extend(added.err().filter(|_| language_of(path).is_none()).map(|reason| (path.clone(), reason)));
            for named in std::mem::take(&mut plugin.named) {
                let below: Vec<_> =
                    tree.other_files.range(named.clone()..).take_while(|path| path.starts_with(&named)).collect();
                if below.is_empty() && named.exists() && !tree.agents_files.iter().any(|path| path.starts_with(&named))
                {
                    tree.unread.push((named, "a manifest names it, and it was left out".to_owned()));
                }
                next.extend(below);
            }
        }
        let in_its_folders: HashSet<&PathBuf> = tree.agents_files.iter().collect();
        let is_named_script =
            |path: &PathBuf| plugin.scripts.contains(path) && path.parent().is_some_and(|it| it.ends_with("scripts"));
        plugin.may_have_a_server |=
            tree.sources.iter().any(|path| !in_its_folders.contains(path) && !is_named_script(path));
        plugin
    }

    fn add(&mut self, file: &Path, path: &str, text: String) -> Result<(), String> {
        // A command in these forms runs before the model sees the text.
        pattern!(INLINE, r"(?:^|\s)!`([^`\n]+)`|```!([^`]+)```");
        // Beside other line ends, a lone carriage return hides text.
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
        match layout::format_of(file, true) {
            Some(Format::Markdown) => {
                let header = front_matter(&text);
                self.add_settings(path, &header, false)?;
                let (mut line, mut counted) = (1, 0);
                for found in INLINE.find_all(&text) {
                    // The match may begin with the end of the line before.
                    let start = text.ceil_char_boundary(found.range().start + 1);
                    line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
                    self.add_script(found.value(), "a command", path, line)?;
                }
                self.add_skill(path, 1, &header, text);
            }
            Some(Format::Settings) => match Node::parse(&text, &extension(path).to_lowercase()) {
                Ok(root) => {
                    self.may_have_a_server |= path.ends_with("mcp.json") || !root.get("mcpServers").is_null();
                    self.add_settings(path, &root, path.ends_with("hooks.json"))?;
                    let fields = PATH_FIELDS.iter().map(|field| root.get(field));
                    let named = fields.flat_map(|field| field.items().iter().chain([field])).filter_map(Node::text);
                    let beside =
                        |name: &str| Some(layout::root_of_manifest(file)?.join(name).components().collect::<PathBuf>());
                    self.named.extend(named.filter_map(beside));
                }
                Err(error) if ["hooks", "prompt", "mcp"].iter().any(|word| text.contains(word)) => {
                    return Err(error.to_string());
                }
                // Other data is no concern of ours, valid or not.
                Err(_) => {}
            },
            Some(Format::ShellScript) => self.add_script(&text, "a shell script", path, 1)?,
            None => drop(self.scripts.insert(file.to_owned())),
        }
        Ok(())
    }

    fn add_settings(&mut self, path: &str, node: &Node, is_in_hooks: bool) -> Result<(), String> {
        node.items().iter().try_for_each(|item| self.add_settings(path, item, is_in_hooks))?;
        let prompt = node.get("prompt");
        if let Some(text) = prompt.text().filter(|_| is_in_hooks || path.ends_with(".toml")) {
            self.add_skill(path, prompt.line, node, text.to_owned());
        }
        node.fields().iter().try_for_each(|(name, field)| match (name.as_str(), field.text()) {
            ("command" | "bash", Some(script)) if is_in_hooks => self.add_script(script, "a hook", path, field.line),
            _ => self.add_settings(path, field, is_in_hooks || name == "hooks"),
        })
    }

    fn add_skill(&mut self, path: &str, line: usize, fields: &Node, text: String) {
        let description = shorten(fields.get("description").text().unwrap_or_default(), MAX_DESCRIPTION_CHARS);
        self.skills.push(Skill { path: path.to_owned(), line, description, text });
    }

    fn add_script(&mut self, script: &str, api: &str, path: &str, first_line: usize) -> Result<(), String> {
        let (commands, too_long): (Vec<_>, Vec<_>) =
            shell::commands_in(script).into_iter().partition(|(_, command)| command.len() <= MAX_COMMAND_BYTES);
        self.commands.extend(commands.into_iter().map(|(before, command)| {
            let text = shell::without_secrets(&command);
            let place =
                Place { path: path.to_owned(), line: first_line + before, text: shorten(&text, MAX_SHOWN_CHARS) };
            SinkCall { api: api.to_owned(), text, place, ..SinkCall::of(SinkKind::Shell) }
        }));
        too_long.first().map_or(Ok(()), |(before, _)| {
            Err(format!("the command on line {} is over {MAX_COMMAND_BYTES} bytes", first_line + before))
        })
    }
}

/// The YAML between two `---` at the start. One that is not valid is still judged as text.
fn front_matter(text: &str) -> Node {
    let header = text.strip_prefix("---").and_then(|rest| Some(rest.split_once("\n---")?.0));
    header.and_then(|header| Node::parse(header, "yaml").ok()).unwrap_or(Node::NULL.clone())
}
