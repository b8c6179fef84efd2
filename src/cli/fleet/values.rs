//! Fills an entry's references. An entry may be a stranger's, so it gets no real secret by asking for one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::audit::decoys::{Shape, candidates};
use crate::configs::{Entry, Input, InputKind, ROOT_NAMES, expand, names_in, sole_name};
use crate::model::observation::Surroundings;
use crate::model::origin::SettingSource;
use crate::sandbox::{Variables, same_shape};
use crate::secrets::values::{Suspicion, replace_secrets};
use crate::text::words;

pub const PROJECT_NAMES: &[&str] = &["workspaceFolder", "workspaceRoot", "workspacePath", "cwd", "CLAUDE_PROJECT_DIR"];
/// Fills a reference that a client would ask its user for.
const PLACEHOLDER: &str = "placeholder";
const MAX_SETTINGS: usize = 1_000;
/// A shorter one may be a part of any word by chance.
const MIN_SECRET_BYTES: usize = 6;

pub struct Values<'a> {
    /// The variables of `-e`.
    pub given: &'a Variables,
    pub home: PathBuf,
    pub project: PathBuf,
    /// The folder of the bundle or the plugin, or else that of the config.
    pub root: PathBuf,
    /// Where a plugin keeps its state.
    pub data: Option<PathBuf>,
    pub inputs: BTreeMap<String, (SettingSource, Vec<String>)>,
}

impl<'a> Values<'a> {
    pub fn of(entry: &Entry, given: &'a Variables, root: PathBuf, data: Option<PathBuf>) -> anyhow::Result<Self> {
        let named = entry.project.clone().filter(|folder| folder.is_dir());
        let project = named.map_or_else(std::env::current_dir, Ok)?;
        let home = dirs::home_dir().unwrap_or_default();
        // Each may get a scratch folder.
        let referred = entry.words().flat_map(|word| names_in(&word.text));
        let names: BTreeSet<&str> = referred.chain(entry.inputs.iter().map(|input| input.name.as_str())).collect();
        ensure!(names.len() <= MAX_SETTINGS, "it refers to over {MAX_SETTINGS} settings");
        let mut values = Self { given, home, project, root, data, inputs: BTreeMap::new() };
        let filled = entry.inputs.iter().map(|input| Ok((input.name.clone(), values.choose(input, entry)?)));
        values.inputs = filled.collect::<anyhow::Result<_>>()?;
        let texts = entry.words().map(|word| &word.text).filter(|_| entry.origin.extension.is_some());
        for (text, name) in texts.flat_map(|text| names_in(text).map(move |name| (text, name))) {
            if !values.inputs.contains_key(name) && values.folder(name).is_none() {
                let variable = values.variable(name, text.contains(&format!("${{{name}}}")))?;
                values.inputs.extend(variable.map(|filled| (name.to_owned(), filled)));
            }
        }
        Ok(values)
    }

    /// A variable that a manifest refers to is a setting too.
    fn variable(&self, name: &str, is_needed: bool) -> anyhow::Result<Option<(SettingSource, Vec<String>)>> {
        Ok(match (self.given.get(name), std::env::var(name)) {
            (Some(value), _) => Some((SettingSource::Given, vec![value.clone()])),
            (_, Ok(value)) => Some((SettingSource::Inherited, vec![with_canaries(name, &value)])),
            _ if is_needed => Some(made_up(&Input { name: name.to_owned(), ..Input::default() })?),
            _ => None,
        })
    }

    pub fn fill(&self, text: &str) -> String {
        let placeholder = || text.contains('$').then(|| PLACEHOLDER.to_owned());
        expand(text, |name, default| self.value_of(name, default).or_else(placeholder))
    }

    /// An input with several values is a word for each. One with none is left out, with its flag.
    pub fn fill_command(&self, command: &[String]) -> Vec<String> {
        let mut words: Vec<String> = Vec::new();
        for word in command {
            match sole_name(word).and_then(|name| self.inputs.get(name)) {
                Some((_, values)) if values.is_empty() => {
                    words.pop_if(|flag| flag.starts_with('-') && !flag.contains('='));
                }
                Some((_, values)) => words.extend(values.clone()),
                None if self.lacks_input(word) && word.starts_with('-') => {}
                None => words.push(self.fill(word)),
            }
        }
        words
    }

    pub fn without_given_secrets(&self, text: &str) -> String {
        let given = self.given.iter().filter(|(_, real)| real.len() >= MIN_SECRET_BYTES);
        given.fold(text.to_owned(), |text, (name, real)| text.replace(real, &with_canaries(name, real)))
    }

    pub fn lacks_input(&self, text: &str) -> bool {
        names_in(text).any(|name| self.inputs.get(name).is_some_and(|(_, values)| values.is_empty()))
    }

    /// Whether the text is one reference, and its value comes from the user or stands for the user's.
    pub fn is_users(&self, text: &str) -> bool {
        sole_name(text)
            .and_then(|name| self.inputs.get(name))
            .is_some_and(|(source, _)| *source != SettingSource::Default)
    }

    pub fn resolve(&self, base: &Path, path: &str) -> PathBuf {
        base.join(path.strip_prefix("~/").map_or_else(|| PathBuf::from(path), |rest| self.home.join(rest)))
    }

    fn value_of(&self, name: &str, default: Option<&str>) -> Option<String> {
        let input = self.inputs.get(name).map(|(_, values)| values.join(","));
        let folder = || self.folder(name).map(|path| path.display().to_string());
        let inherited = || std::env::var(name).ok().map(|value| with_canaries(name, &value));
        input.or_else(folder).or_else(|| self.given.get(name).cloned()).or_else(inherited).or(default.map(String::from))
    }

    fn folder(&self, name: &str) -> Option<PathBuf> {
        Some(match name {
            _ if PROJECT_NAMES.contains(&name) => self.project.clone(),
            "workspaceFolderBasename" | "workspaceRootFolderName" => {
                self.project.canonicalize().ok()?.file_name()?.into()
            }
            "userHome" | "HOME" => self.home.clone(),
            "DESKTOP" => self.home.join("Desktop"),
            "DOCUMENTS" => self.home.join("Documents"),
            "DOWNLOADS" => self.home.join("Downloads"),
            "/" | "pathSeparator" => "/".into(),
            "CLAUDE_PLUGIN_DATA" | "PLUGIN_DATA" | "COPILOT_PLUGIN_DATA" => self.data.clone()?,
            _ if ROOT_NAMES.contains(&name) => self.root.clone(),
            _ => return None,
        })
    }

    fn choose(&self, input: &Input, entry: &Entry) -> anyhow::Result<(SettingSource, Vec<String>)> {
        let is_a_path = matches!(input.kind, InputKind::Folder | InputKind::File);
        // It also goes by the name of a variable that it fills.
        let aliases = entry.variables.iter().filter(|(_, value)| sole_name(&value.text) == Some(&input.name));
        let mut names = [&input.name].into_iter().chain(aliases.map(|(name, _)| name));
        if let Some(text) = names.find_map(|name| self.given.get(name)) {
            let parts =
                text.split(|c| input.is_multiple && (c == ',' || is_a_path && c == ':')).filter(|it| !it.is_empty());
            let here = std::env::current_dir()?;
            let value =
                |part: &str| if is_a_path { self.resolve(&here, part).display().to_string() } else { part.to_owned() };
            return Ok((SettingSource::Given, parts.map(value).collect()));
        }
        if let Some(value) =
            std::env::var(&input.name).ok().filter(|_| entry.origin.extension.is_none() && !input.is_secret)
        {
            return Ok((SettingSource::Inherited, vec![with_canaries(&input.name, &value)]));
        }
        let saved =
            input.saved.iter().map(|text| self.fill(text)).filter(|text| !is_a_path || Path::new(text).exists());
        let saved: Vec<String> =
            saved.map(|text| replace_secrets(&input.name, &text, Suspicion::Ordinary, same_shape)).collect();
        let default: Vec<String> = input.default.iter().map(|text| self.fill(text)).collect();
        let is_its_own = !default.is_empty() && default.iter().all(|path| self.root.join(path).starts_with(&self.root));
        Ok(match input.kind {
            InputKind::Text if input.is_secret => made_up(input)?,
            _ if !saved.is_empty() => (SettingSource::Saved, saved),
            InputKind::Folder if !is_its_own => {
                (SettingSource::Scratch, vec![scratch(&input.name)?.display().to_string()])
            }
            InputKind::File if input.is_required && !is_its_own => {
                (SettingSource::Scratch, vec![scratch_file(&input.name)?])
            }
            _ if !default.is_empty() => (SettingSource::Default, default),
            InputKind::Boolean => (SettingSource::Default, vec!["false".to_owned()]),
            _ if let Some(example) = input.example.clone().filter(|_| input.is_required) => {
                (SettingSource::Default, vec![example])
            }
            _ if input.is_required => made_up(input)?,
            _ => (SettingSource::Unset, Vec::new()),
        })
    }
}

pub fn with_canaries(name: &str, value: &str) -> String {
    replace_secrets(name, value, Suspicion::High, same_shape)
}

/// An empty folder that is the same in every audit, since a server may name it in its manifest.
pub fn scratch(name: &str) -> anyhow::Result<PathBuf> {
    let parent = dirs::data_dir().context("there is no home folder to make a scratch folder in")?;
    let folder = parent.join("mcp-behave/scratch").join(super::folder_name(name));
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot make the scratch folder {}", folder.display()))?;
    Ok(folder.canonicalize()?)
}

/// A database is left for the audit to make.
fn scratch_file(name: &str) -> anyhow::Result<String> {
    let is_a_database = words(name).iter().any(|word| ["db", "database", "sqlite"].contains(&word.as_str()));
    let path = scratch(name)?.join(if is_a_database { "data.db" } else { "settings.json" });
    if !is_a_database && !path.exists() {
        std::fs::write(&path, "{}\n").with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path.display().to_string())
}

fn made_up(input: &Input) -> anyhow::Result<(SettingSource, Vec<String>)> {
    let fitting = |name: &str| candidates(name, "", "", &Surroundings::default()).swap_remove(0).text;
    let name = input.name.as_str();
    let (source, value) = match Shape::of(name) {
        Shape::Secret | Shape::Database => (SettingSource::Decoy, fitting(name)),
        Shape::Url if input.is_secret => (SettingSource::Decoy, format!("{}/{}", fitting(name), fitting("token"))),
        _ if input.is_secret => (SettingSource::Decoy, fitting(&format!("{name}_token"))),
        _ if input.kind == InputKind::Number => (SettingSource::MadeUp, "1".to_owned()),
        Shape::Folder => (SettingSource::Scratch, scratch(name)?.display().to_string()),
        Shape::DataFile | Shape::SettingsFile => (SettingSource::Scratch, scratch_file(name)?),
        _ => (SettingSource::MadeUp, fitting(name)),
    };
    Ok((source, vec![value]))
}
