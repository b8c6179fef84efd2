//! A `pyproject.toml`, or a script's header, with the workspace and the `[tool.uv.sources]` that apply to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::indexes::absolute_url;
use super::requirement::{Asker, Location, Requirement, normalized};
use crate::files::{MAX_FILE_BYTES, read_text};
use crate::packages::{PackageError, refused};
use crate::sandbox::children;
use crate::text::escape_control;
use crate::text::paths::{file_name, name_matches};

const MAX_WORKSPACE_MEMBERS: usize = 2_000;
const MAX_GROUP_DEPTH: usize = 8;

#[derive(Clone)]
pub struct Manifest {
    pub folder: PathBuf,
    pub table: Value,
    pub asker: Asker,
    /// The root of the workspace that it is a member of.
    root: Option<Box<Manifest>>,
}

impl Manifest {
    /// It is empty if the folder has no `pyproject.toml`.
    pub fn of_folder(folder: &Path, asker: &Asker) -> Result<Self, PackageError> {
        let mut manifest = Self::alone(folder, asker)?;
        let is_reachable = |parent: &&Path| !matches!(asker, Asker::Fetched(top) if !parent.starts_with(top));
        let parents = folder.ancestors().skip(1).take_while(is_reachable).flat_map(|it| Self::alone(it, asker));
        let root = parents.filter(|_| manifest.uv()["workspace"].is_null()).find(|it| !it.uv()["workspace"].is_null());
        manifest.root = root.filter(|root| root.member_folders().iter().any(|it| it == folder)).map(Box::new);
        Ok(manifest)
    }

    fn alone(folder: &Path, asker: &Asker) -> Result<Self, PackageError> {
        let table = read_toml(&folder.join("pyproject.toml"))?;
        Ok(Self { folder: folder.to_owned(), table, asker: asker.clone(), root: None })
    }

    /// `None` unless the file has a header as in PEP 723.
    pub fn of_script(file: &Path, asker: Asker) -> Result<Option<Self>, PackageError> {
        let text = read_named(file)?;
        let mut lines = text.lines().map(str::trim_end).skip_while(|line| *line != "# /// script");
        if lines.next().is_none() {
            return Ok(None);
        }
        let header = lines.take_while(|line| *line != "# ///").map_while(|line| line.strip_prefix('#'));
        let table = parse_toml(&header.collect::<Vec<_>>().join("\n"), file)?;
        Ok(Some(Self { folder: file.parent().unwrap_or(file).to_owned(), table, asker, root: None }))
    }

    /// For `--no-sources`.
    pub fn drop_sources(&mut self, is_dropped: &dyn Fn(&str) -> bool) {
        if let Some(sources) = self.table.pointer_mut("/tool/uv/sources").and_then(Value::as_object_mut) {
            sources.retain(|name, _| !is_dropped(&normalized(name)));
        }
        self.root.iter_mut().for_each(|root| root.drop_sources(is_dropped));
    }

    pub fn uv(&self) -> &Value {
        &self.table["tool"]["uv"]
    }

    pub fn project(&self) -> &Value {
        &self.table["project"]
    }

    pub fn name(&self) -> Option<String> {
        self.project()["name"].as_str().map(normalized)
    }

    pub fn requires_python(&self) -> Option<&str> {
        self.project()["requires-python"].as_str().or(self.table["requires-python"].as_str())
    }

    /// Itself, unless it is a member of a workspace.
    pub fn root(&self) -> &Self {
        self.root.as_deref().unwrap_or(self)
    }

    /// The projects of its workspace, by name.
    pub fn members(&self) -> BTreeMap<String, PathBuf> {
        let root = self.root();
        let folders = root.member_folders().into_iter().chain([root.folder.clone()]);
        folders.filter_map(|folder| Some((Self::alone(&folder, &self.asker).ok()?.name()?, folder))).collect()
    }

    fn member_folders(&self) -> Vec<PathBuf> {
        let matching =
            |key: &str| texts(&self.uv()["workspace"][key]).flat_map(|it| expand(&self.folder, it)).collect();
        let (members, excluded): (Vec<_>, Vec<_>) = (matching("members"), matching("exclude"));
        members.into_iter().filter(|folder| !excluded.contains(folder)).collect()
    }

    pub fn parse(&self, text: &str) -> Result<Requirement, PackageError> {
        Requirement::parse(text, &self.folder, &self.asker)
    }

    /// What `[project]` states, with its extras as markers.
    pub fn declared(&self) -> Result<Vec<Requirement>, PackageError> {
        let always = texts(&self.project()["dependencies"]).map(|text| self.parse(text));
        let optional = entries(&self.project()["optional-dependencies"]).flat_map(|(extra, list)| {
            let marker = format!("extra == '{}'", normalized(extra));
            texts(list).map(move |text| Ok(self.parse(text)?.only_if(&marker)))
        });
        always.chain(optional).collect()
    }

    pub fn script_requirements(&self) -> Result<Vec<Requirement>, PackageError> {
        self.listed(&self.table["dependencies"], None)
    }

    /// The requirements in a list of the file, each from its source.
    pub fn listed(&self, list: &Value, group: Option<&str>) -> Result<Vec<Requirement>, PackageError> {
        let each = texts(list).map(|text| self.sourced(self.parse(text)?, group));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// One of `[dependency-groups]`, with those that it includes.
    pub fn group(&self, name: &str, depth: usize) -> Result<Vec<Requirement>, PackageError> {
        let (list, legacy) = (find(&self.table["dependency-groups"], name), &self.uv()["dev-dependencies"]);
        let mut requirements = self.listed(list, Some(name))?;
        requirements.extend(self.listed(if name == "dev" { legacy } else { &Value::Null }, Some(name))?);
        for included in items(list).filter_map(|item| item["include-group"].as_str()) {
            if depth == MAX_GROUP_DEPTH {
                return refused(format!("the group `{}` includes itself", escape_control(name)), "fix pyproject.toml");
            }
            requirements.extend(self.group(&normalized(included), depth + 1)?);
        }
        Ok(requirements)
    }

    /// The requirement as `[tool.uv.sources]` redirects it, once for each marker there.
    pub fn sourced(&self, requirement: Requirement, group: Option<&str>) -> Result<Vec<Requirement>, PackageError> {
        let mut owners = [self, self.root()].into_iter().map(|it| (it, find(&it.uv()["sources"], &requirement.name)));
        let Some((owner, sources)) = owners.find(|(_, sources)| !sources.is_null()) else {
            return Ok(vec![requirement]);
        };
        let sources = sources.as_array().map_or(std::slice::from_ref(sources), Vec::as_slice);
        let mut all = Vec::new();
        for source in sources.iter().filter(|it| it["group"].is_null() || it["group"].as_str() == group) {
            let extra = source["extra"].as_str().map(|extra| format!("extra == '{}'", normalized(extra)));
            let (location, asker) = (Some(self.location(&requirement.name, source, owner)?), self.asker.clone());
            let redirected = Requirement { location, asker, ..requirement.clone() };
            all.push(redirected.only_if(source["marker"].as_str().unwrap_or("")).only_if(&extra.unwrap_or_default()));
        }
        // Where no marker holds, it comes from the indexes.
        if all.iter().all(|redirected| redirected.marker != requirement.marker) {
            all.push(requirement);
        }
        Ok(all)
    }

    fn location(&self, name: &str, source: &Value, owner: &Self) -> Result<Location, PackageError> {
        let text = |key: &str| source[key].as_str().map(String::from);
        let subdirectory = text("subdirectory").unwrap_or_default();
        let index = [self, self.root()].into_iter().find_map(|manifest| {
            let is_named = |index: &&Value| index["name"] == source["index"] && index["name"].is_string();
            Some(absolute_url(items(&manifest.uv()["index"]).find(is_named)?["url"].as_str()?, &manifest.folder))
        });
        Ok(if let Some(url) = text("git") {
            let reference = text("rev").or(text("tag")).or(text("branch"));
            Location::Git { url: url.trim_start_matches("git+").to_owned(), reference, subdirectory }
        } else if let Some(url) = text("url") {
            Location::Url { url, sha256: None, subdirectory }
        } else if let Some(path) = text("path") {
            let is_editable = source["editable"] == true || source["package"] == false;
            Location::Path { path: owner.folder.join(path), is_editable }
        } else if let Some(url) = index {
            Location::Index(url)
        } else if let Some(path) = self.members().remove(name).filter(|_| source["workspace"] == true) {
            Location::Path { path, is_editable: true }
        } else {
            let problem = format!("the source of {name} in [tool.uv.sources] names no known index, member or place");
            return refused(problem, "fix that entry; `uv lock` says what is wrong with it");
        })
    }
}

/// The folders that a pattern such as `packages/*` matches.
fn expand(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let found = pattern.split('/').fold(vec![base.to_owned()], |folders, part| {
        if !part.contains('*') {
            return folders.iter().map(|folder| folder.join(part)).collect();
        }
        let is_match = |path: &PathBuf| name_matches(&part.replace("**", "*"), file_name(&path.to_string_lossy()));
        folders.iter().flat_map(|folder| children(folder)).filter(is_match).take(MAX_WORKSPACE_MEMBERS).collect()
    });
    found.iter().flat_map(|folder| folder.canonicalize()).collect()
}

/// A file that the user or a project named, with `\n` after each line.
pub fn read_named(file: &Path) -> Result<String, PackageError> {
    let text =
        if file.is_file() { read_text(file, MAX_FILE_BYTES) } else { Err(std::io::Error::other("no such file")) };
    text.map(|text| text.replace("\r\n", "\n").replace('\r', "\n")).or_else(|error| {
        refused(escape_control(&format!("cannot read {}: {error}", file.display())), "check its path and its content")
    })
}

/// Null if there is no such file.
pub fn read_toml(file: &Path) -> Result<Value, PackageError> {
    if file.is_file() { parse_toml(&read_named(file)?, file) } else { Ok(Value::Null) }
}

fn parse_toml(text: &str, file: &Path) -> Result<Value, PackageError> {
    toml::from_str(text).or_else(|error: toml::de::Error| {
        let line = text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count();
        let problem = format!("{} is not valid: {}, in line {} of its TOML", file.display(), error.message(), line + 1);
        refused(escape_control(&problem), "fix its syntax")
    })
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}

pub fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// By a normalized name.
pub fn find<'a>(table: &'a Value, name: &str) -> &'a Value {
    entries(table).find(|(key, _)| normalized(key) == name).map_or(&Value::Null, |(_, value)| value)
}
