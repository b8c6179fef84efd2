//! All that is to be installed in one environment, from a command line and the lists that it names.

use std::path::Path;

use serde_json::json;

use super::flags::Invocation;
use super::indexes::ProjectIndexes;
use super::manifest::{Manifest, read_named};
use super::requirement::{Asker, Requirement, split_list};
use crate::packages::{PackageError, refused};
use crate::sandbox::Host;
use crate::text::escape_control;
use crate::text::pattern::pattern;

const MAX_INCLUDED_LISTS: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub requirements: Vec<Requirement>,
    pub constraints: Vec<Requirement>,
    pub overrides: Vec<Requirement>,
    pub build_constraints: Vec<Requirement>,
    /// What `uv.lock` holds.
    pub locked: Vec<Requirement>,
    pub indexes: ProjectIndexes,
}

impl Needs {
    pub fn add_flags(&mut self, run: &Invocation, host: &Host) -> Result<(), PackageError> {
        for item in run.values("-w --with").flat_map(split_list) {
            self.requirements.push(typed(item, host)?);
        }
        for item in run.values("--with-editable").flat_map(split_list) {
            let path = if item.contains(['/', ':']) { item.to_owned() } else { format!("./{item}") };
            self.requirements.push(typed(&path, host)?.editable());
        }
        for file in run.values("--with-requirements").flat_map(split_list) {
            let listed = self.read_list(&host.absolute(file), &mut 0)?;
            self.requirements.extend(listed);
        }
        let mut read = |names| {
            let lists = run.values(names).map(|file| self.read_list(&host.absolute(file), &mut 0));
            lists.collect::<Result<Vec<_>, _>>().map(|lists| lists.concat())
        };
        let (constraints, overrides) = (read("-c --constraints --constraint")?, read("--overrides --override")?);
        let build_constraints = read("-b --build-constraints --build-constraint")?;
        self.constraints.extend(constraints);
        self.overrides.extend(overrides);
        self.build_constraints.extend(build_constraints);
        Ok(())
    }

    /// A `requirements.txt`, or a script's header. No installer reads one itself, since `-e` would make it build.
    fn read_list(&mut self, file: &Path, included: &mut usize) -> Result<Vec<Requirement>, PackageError> {
        pattern!(OPTION, r"^(--[a-z-]+|-[a-z])[\s=]*(.*)$");
        *included += 1;
        if *included > MAX_INCLUDED_LISTS {
            return refused(format!("{} includes itself, or too many lists", file.display()), "check its `-r` lines");
        } else if file.extension().is_some_and(|extension| extension == "py") {
            let Some(script) = Manifest::of_script(file, Asker::LocalFile)? else { return Ok(Vec::new()) };
            self.indexes.add(script.uv(), &script.folder);
            return script.script_requirements();
        }
        let (folder, mut listed) = (file.parent().unwrap_or(file), Vec::new());
        let parse = |text: &str| Requirement::parse(text, folder, &Asker::LocalFile);
        let text = read_named(file)?.replace("\\\n", " ").replace('\t', " ");
        let lines = text.lines().map(|line| line.split(" #").next().unwrap_or(line).trim());
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let Some((name, value)) = OPTION.find(line).and_then(|found| found.group(1).zip(found.group(2))) else {
                let mut parts = line.split(" --hash").map(|part| part.trim_matches([' ', '=']));
                let requirement = parse(parts.next().unwrap_or_default())?;
                listed.push(Requirement { hashes: parts.map(String::from).collect(), ..requirement });
                continue;
            };
            match name {
                "-r" | "--requirement" => listed.extend(self.read_list(&folder.join(value), included)?),
                "-c" | "--constraint" => {
                    let constraints = self.read_list(&folder.join(value), included)?;
                    self.constraints.extend(constraints);
                }
                "-e" | "--editable" => listed.push(parse(value)?.editable()),
                "-i" | "--index-url" => self.indexes.add(&json!({"index-url": value}), folder),
                "--extra-index-url" => self.indexes.add(&json!({"extra-index-url": [value]}), folder),
                "-f" | "--find-links" => self.indexes.add(&json!({"find-links": [value]}), folder),
                "--no-index" => self.indexes.add(&json!({"no-index": true}), folder),
                "--pre" | "--prefer-binary" | "--only-binary" | "--trusted-host" | "--require-hashes" => {}
                _ => {
                    let problem = format!("`{}` in {} is not understood", escape_control(name), file.display());
                    return refused(problem, "leave that line out");
                }
            }
        }
        Ok(listed)
    }
}

/// A requirement on the command line.
pub fn typed(text: &str, host: &Host) -> Result<Requirement, PackageError> {
    let text = if text.starts_with('~') { &host.absolute(text).display().to_string() } else { text };
    Requirement::parse(text, &host.working_folder, &Asker::User)
}
