//! Packages of npm, also for `pnpm dlx`, `yarn dlx` and `bunx`.
//!
//! `flags` reads the command, and `settings` and `npmrc` say where packages come from. `install` fetches them through
//! the `client`, and through the `resolver` each `source` in Git or at a URL, with its `build_tree`. `engines` finds a
//! `node` that fits, and `scripts` are what then runs before the server.

mod build_tree;
mod client;
mod engines;
pub mod flags;
mod install;
mod node;
mod npmrc;
mod programs;
mod project;
mod remote;
mod resolver;
mod scripts;
mod settings;
mod source;
mod spec;
mod tree;

use std::path::{Path, PathBuf};

use self::client::Client;
use self::flags::{Invocation, Runner};
use self::install::{Install, install};
use self::node::Node;
use self::npmrc::Npmrc;
use self::settings::Settings;
use super::{Downloader, PackageError, PreparedCommand, refused};
use crate::text::escape_control;

pub async fn prepare(run: &Invocation, downloader: &Downloader<'_>) -> Result<PreparedCommand, PackageError> {
    let host = downloader.host;
    let project = run.prefix.as_ref().map_or_else(|| project::folder(host), |prefix| host.absolute(prefix));
    let users = Client { downloader, settings: Settings::of_user(host, &run.options)? };
    let node = match &run.node {
        Some(range) => Some(Node::fetch_as_asked(range, &users).await?),
        None => None,
    };
    let (first, arguments) = (&run.command[0], &run.command[1..]);
    let looks_around = run.packages.is_empty() && matches!(run.runner, Runner::Npm | Runner::Bun);
    let found = looks_around.then(|| project::program(&project, first, host)).flatten();
    let is_on_path = run.is_call || run.node.is_some() && host.find_program(first, host.path()).is_some();
    let Some(start) = found.or((run.packages.is_empty() && is_on_path).then(|| vec![first.clone()])) else {
        return fetch(run, &project, node, &users).await;
    };
    let beside = Path::new(&start[0]).parent().filter(|folder| folder.ends_with(".bin"));
    let bin = beside.map_or_else(|| project.join("node_modules/.bin"), Path::to_owned);
    Ok(start_with(run, [&start, arguments].concat(), bin, node, downloader))
}

async fn fetch(
    run: &Invocation,
    project: &Path,
    asked: Option<Node>,
    users: &Client<'_>,
) -> Result<PreparedCommand, PackageError> {
    let (downloader, host) = (users.downloader, users.downloader.host);
    let wanted = if run.packages.is_empty() { &run.command[..1] } else { &run.packages };
    let specs = wanted.iter().map(|spec| spec::validate(host, spec)).collect::<Result<Vec<_>, _>>()?;
    let npmrc = Npmrc::read(project, &users.settings, host)?;
    specs.iter().try_for_each(|spec| npmrc.check(spec::split(spec).0))?;
    let npm = Client { downloader, settings: npmrc.added_to(&users.settings, host) };
    let installed = match asked {
        Some(node) => install(&specs, &npm).await.map(|installed| (installed, node)),
        None => engines::install_newest(&specs, &npm, users).await,
    };
    let (installed, node) = installed.map_err(|error| npmrc.explain(error))?;
    let program = if run.packages.is_empty() { default_program(&installed)? } else { run.command[0].clone() };
    let Install { entry, summary } = engines::with_bun(installed, &program, &specs, &npm).await?;
    let compiles = summary.scripts.iter().any(|script| script.needs_headers);
    let node = if compiles { engines::with_headers(node, users).await } else { node };
    summary.unseen.iter().for_each(|unseen| downloader.note(unseen.clone(), None));
    npmrc.note(&summary.scopes, downloader);
    npmrc::note_other_files(run.runner, project, downloader);
    if run.wants_bun {
        downloader.note("a run on Bun, for a program whose first line names Node".to_owned(), None);
    }

    let scripts = summary.scripts.iter().map(|script| (script.label(), script.to_script(&entry.path, host, &node)));
    let install_scripts = scripts.collect();
    let builds: Vec<usize> = (0..summary.scripts.len()).filter(|index| summary.scripts[*index].is_build).collect();
    // Those in a system folder are shown anyway.
    let headers = node.prefix_with_headers().filter(|prefix| !builds.is_empty() && !prefix.starts_with("/usr"));
    let code = [entry.path.clone()].into_iter().chain(headers.map(|prefix| prefix.join("include/node"))).collect();
    let command = [&[program], &run.command[1..]].concat();
    let prepared = start_with(run, command, entry.path.join("node_modules/.bin"), Some(node), downloader);
    let (package, _cache_entry) = (Some(summary.package), Some(entry));
    Ok(PreparedCommand { install_scripts, builds, code, package, _cache_entry, ..prepared })
}

fn default_program(Install { entry, summary }: &Install) -> Result<String, PackageError> {
    let program = summary.programs.chosen()?;
    if entry.path.join("node_modules/.bin").join(program).exists() {
        return Ok(program.to_owned());
    }
    let problem = format!("{} lacks the file of its program {program}", summary.package.name);
    refused(escape_control(&problem), "audit a release of it; or clone and build it, and audit that with `npx FOLDER`")
}

/// `bin` has the programs of its packages.
fn start_with(
    run: &Invocation,
    command: Vec<String>,
    bin: PathBuf,
    node: Option<Node>,
    downloader: &Downloader<'_>,
) -> PreparedCommand {
    let path = ("PATH".to_owned(), node::search_path([bin], node.as_ref(), downloader.host));
    let options = run.node_options.clone().map(|options| ("NODE_OPTIONS".to_owned(), options));
    let _runtime_entry = node.and_then(|node| node.entry);
    PreparedCommand {
        command,
        variables: options.into_iter().chain([path]).collect(),
        _runtime_entry,
        ..Default::default()
    }
}
