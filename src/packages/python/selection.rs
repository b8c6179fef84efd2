//! Which of a workspace's members, extras and groups `uv run` installs.

use std::collections::BTreeSet;

use super::flags::Invocation;
use super::installer::Installer;
use super::manifest::{Manifest, entries, texts};
use super::requirement::{Asker, Location, Requirement, is_name, normalized};
use crate::packages::{PackageError, refused};
use crate::text::{escape_control, listed};

/// The one that the command is run in comes first.
pub fn members(project: &Manifest, installer: &Installer<'_>) -> Result<Vec<Manifest>, PackageError> {
    let (run, members) = (installer.run, project.members());
    let named: Vec<String> = run.values("--package").map(normalized).collect();
    check_known("workspace member", &named, &members.keys().cloned().collect())?;
    // A root that is no project stands for all its members.
    let wants_all = run.has("--all-packages") || project.name().is_none() && named.is_empty();
    let others =
        members.iter().filter(|(name, folder)| wants_all && **folder != project.folder || named.contains(name));
    let others = others.map(|(_, folder)| installer.manifest(folder, &Asker::LocalFile));
    named.is_empty().then(|| Ok(project.clone())).into_iter().chain(others).collect()
}

pub fn requirements(members: &[Manifest], run: &Invocation) -> Result<Vec<Requirement>, PackageError> {
    let given = |names| run.values(names).flat_map(|list| list.split(',')).map(normalized).collect::<Vec<_>>();
    let (extras, groups) = (given("--extra"), given("--group --only-group"));
    check_known("extra", &extras, &members.iter().flat_map(extras_of).collect())?;
    check_known("group", &groups, &members.iter().flat_map(groups_of).chain(["dev".to_owned()]).collect())?;
    let has_only_groups = run.has("--only-group --only-dev");
    let mut requirements = Vec::new();
    for member in members {
        let is_wanted =
            |extra: &String| extras.contains(extra) || run.has("--all-extras") && !given("--no-extra").contains(extra);
        if let Some(name) = member.name().filter(|name| is_name(name) && !has_only_groups) {
            let location = Some(Location::Path { path: member.folder.clone(), is_editable: true });
            let extras = extras_of(member).filter(is_wanted).collect();
            requirements.push(Requirement {
                name,
                extras,
                location,
                asker: Asker::LocalFile,
                ..Requirement::default()
            });
        }
        let defaults = &member.uv()["default-groups"];
        let is_default = |group: &str| {
            *defaults == "all"
                || texts(defaults).any(|it| normalized(it) == group)
                || defaults.is_null() && group == "dev"
        };
        for group in groups_of(member) {
            let is_wanted = groups.contains(&group)
                || run.has("--all-groups")
                || group == "dev" && run.has("--only-dev")
                || is_default(&group) && !has_only_groups && !run.has("--no-default-groups");
            if is_wanted && !(given("--no-group").contains(&group) || group == "dev" && run.has("--no-dev")) {
                requirements.extend(member.group(&group, 0)?);
            }
        }
    }
    Ok(requirements)
}

fn extras_of(member: &Manifest) -> impl Iterator<Item = String> {
    entries(&member.project()["optional-dependencies"]).filter(|(name, _)| is_name(name)).map(|(it, _)| normalized(it))
}

fn groups_of(member: &Manifest) -> BTreeSet<String> {
    let legacy = member.uv()["dev-dependencies"].is_array().then(|| "dev".to_owned());
    entries(&member.table["dependency-groups"]).map(|(name, _)| normalized(name)).chain(legacy).collect()
}

fn check_known(kind: &str, wanted: &[String], known: &BTreeSet<String>) -> Result<(), PackageError> {
    let Some(unknown) = wanted.iter().find(|name| !known.contains(*name)) else { return Ok(()) };
    let help =
        if known.is_empty() { "leave that flag out".to_owned() } else { format!("it has: {}", listed(known, 8)) };
    refused(escape_control(&format!("the project has no {kind} `{unknown}`")), escape_control(&help))
}
