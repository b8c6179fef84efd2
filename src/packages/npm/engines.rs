//! Picks the release and the Node. Left to itself, npm takes an older release in silence if the newest needs a newer
//! Node, and installs dependencies that need one with only a warning.

use nodejs_semver::{Range, Version};
use serde_json::{Value, json};

use super::client::Client;
use super::install::{Install, install};
use super::node::{self, Node, Requirement};
use super::spec;
use super::tree::text;
use crate::model::observation::Package;
use crate::packages::PackageError;
use crate::text::pattern::pattern;

struct Release {
    version: Version,
    requirement: Requirement,
}

/// Installs the newest release that `specs` allow, and finds a Node for it.
/// The Node comes through `users`, so that no project chooses where it is from.
pub async fn install_newest(
    specs: &[String],
    npm: &Client<'_>,
    users: &Client<'_>,
) -> Result<(Install, Node), PackageError> {
    let (installed, newest) = tokio::join!(install(specs, npm), newest(&specs[0], npm));
    let (mut installed, own) = (installed?, Node::installed(npm.downloader).await?);
    let mut instead = String::new();
    let chosen = installed.summary.package.version.clone();
    if let Some(Release { version, requirement }) = newest
        && Version::parse(&chosen).is_ok_and(|chosen| chosen < version)
        && let Some(floor) = requirement.first_fit_after(&own.version)
    {
        let name = spec::split(&specs[0]).0;
        let specs = [&[format!("{name}@{version}")], &specs[1..]].concat();
        let upgrade = async {
            Node::fetch_at_least(&floor, users).await?;
            install(&specs, npm).await
        };
        match upgrade.await {
            Ok(newest) => (installed, instead) = (newest, format!(", where `npx` takes version {chosen}")),
            Err(error) => {
                let Requirement { package, range } = requirement;
                let unseen = format!(
                    "{package}, which needs Node {range}: npm took version {chosen} for this machine's Node {}, and {}",
                    own.version,
                    headline(&error)
                );
                npm.downloader.note(unseen, Some(how_to_get(&floor)));
                return Ok((installed, own));
            }
        }
    }
    let node = fitting_node(&installed.summary.requirements, own, &instead, users).await;
    Ok((installed, node))
}

async fn fitting_node(requirements: &[Requirement], own: Node, instead: &str, npm: &Client<'_>) -> Node {
    let unmet = requirements.iter().filter_map(|it| Some((it.first_fit_after(&own.version)?, it)));
    let Some((floor, Requirement { package, range })) = unmet.max_by_key(|(floor, _)| floor.clone()) else {
        return own;
    };
    match Node::fetch_at_least(&floor, npm).await {
        Ok(fetched) => {
            let unseen = format!(
                "a run on this machine's Node {}{instead}: {package} needs Node {range}, so Node {} was fetched ({})",
                own.version,
                fetched.version,
                node::PACKAGE
            );
            npm.downloader.note(unseen, None);
            fetched
        }
        Err(error) => {
            let cause = headline(&error);
            let unseen = format!("a run on Node {range}, which {package} needs: this is {}, and {cause}", own.version);
            npm.downloader.note(unseen, Some(how_to_get(&floor)));
            own
        }
    }
}

/// Some systems install Node without the headers that a native module is compiled with. A release has them.
pub async fn with_headers(own: Node, npm: &Client<'_>) -> Node {
    if own.prefix_with_headers().is_some() {
        return own;
    }
    match Node::fetch_at_least(&own.version, npm).await {
        Ok(fetched) => {
            let unseen = format!(
                "a run on this machine's Node {}: it has no headers to compile with, so Node {} was fetched ({})",
                own.version,
                fetched.version,
                node::PACKAGE
            );
            npm.downloader.note(unseen, None);
            fetched
        }
        Err(error) => {
            let unseen = format!("its native modules: Node {} has no headers, and {}", own.version, headline(&error));
            let help = "install Node's headers, which a package such as `libnode-dev` or `nodejs-devel` has";
            npm.downloader.note(unseen, Some(help.to_owned()));
            own
        }
    }
}

/// Adds Bun for a program that is written for it, unless the machine or the install has it.
pub async fn with_bun(
    installed: Install,
    program: &str,
    specs: &[String],
    npm: &Client<'_>,
) -> Result<Install, PackageError> {
    pattern!(FOR_BUN, r"^#!\S*/env (-S )?bun\b");
    let (host, bin) = (npm.downloader.host, installed.entry.path.join("node_modules/.bin"));
    let is_for_bun = crate::files::read_start(&bin.join(program), 64).is_some_and(|start| FOR_BUN.is_in(&start));
    if !is_for_bun || bin.join("bun").exists() || host.find_program("bun", host.path()).is_some() {
        return Ok(installed);
    }
    npm.downloader.note("a run on your own Bun: there is none, so the package bun was added".to_owned(), None);
    let Package { name, version, .. } = &installed.summary.package;
    // The same release again, which need not be the one that npm would take.
    let is_named = spec::split(&specs[0]).0 == name && !spec::split(&specs[0]).1.contains([':', '/']);
    let first = if is_named { format!("{name}@{version}") } else { specs[0].clone() };
    install(&[&[first], &specs[1..], &["bun".to_owned()]].concat(), npm).await
}

fn headline(error: &PackageError) -> String {
    error.to_string().lines().next().unwrap_or_default().replace("the package:", "another:")
}

fn how_to_get(floor: &Version) -> String {
    format!("install Node {floor} or later, and put it first on your PATH")
}

/// `None` where npm has no choice, as for a tag, or where the newest release names no Node.
async fn newest(spec: &str, npm: &Client<'_>) -> Option<Release> {
    let range = spec::split(spec).1;
    let is_open = range.is_empty() || (!spec::is_exact_version(range) && Range::parse(range).is_ok());
    let folder = (is_open && !spec::is_local(spec)).then(|| npm.downloader.cache.begin().ok())??;
    let words = [spec, "name", "version", "engines.node", "deprecated", "dist-tags.latest"].map(String::from);
    let answer = npm.attempt(&folder.path, &["view", "--json"], &words).await.ok()?.stdout;
    let releases = match serde_json::from_str(&answer).ok()? {
        Value::Array(all) => all,
        only => vec![only],
    };
    let current = releases.iter().filter(|release| release["deprecated"].is_null());
    let versions = current.filter_map(|release| Some((Version::parse(text(&release["version"])).ok()?, release)));
    let (version, release) = versions
        .max_by_key(|(version, release)| (release["version"] == release["dist-tags.latest"], version.clone()))?;
    let manifest =
        json!({"name": release["name"], "version": release["version"], "engines": {"node": release["engines.node"]}});
    Some(Release { version, requirement: Requirement::of(&manifest)? })
}
