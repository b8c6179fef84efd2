//! From an entry to the settings of its audit.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::values::{Values, scratch, with_canaries};
use super::{extension, not_audited};
use crate::audit::Settings;
use crate::cli::audit_flags::Flags;
use crate::cli::{bridge, http};
use crate::configs::{Entry, Launch, Remote, expand, is_a_bundle};
use crate::images;
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::{Isolation, NetworkMode, Observation};
use crate::model::origin::ExtensionKind;
use crate::packages::{self, UnpackedBundle};
use crate::sandbox::{Host, Variables, confine_search_paths, is_in_our_image};
use crate::text::paths::file_name;

const USUAL_PATHS: [&str; 3] = ["/mcp", "/sse", "/"];
const MAX_ENV_FILE_BYTES: u64 = 1 << 20;

pub struct Plan {
    /// Duplicate entries share it.
    pub identity: String,
    /// To be tried in turn.
    pub attempts: Vec<Settings>,
    /// It must outlast the audit.
    pub bundle: Option<UnpackedBundle>,
}

pub struct Planner<'a> {
    pub flags: &'a Flags,
    /// For a server that is launched.
    pub http: &'a http::Args,
    /// The variables of `-e`.
    pub given: &'a Variables,
    pub may_connect: bool,
}

impl Planner<'_> {
    /// `found` is the entry's observation, which learns how its settings were filled.
    pub fn plan(&self, entry: &Entry, found: &mut Observation) -> Result<Plan, Gap> {
        let launch = entry.launch();
        if let Some(gap) = self.obstacle(entry, &launch) {
            return Err(gap);
        }
        let invalid = |error: anyhow::Error| not_audited(GapKind::NotStarted, &format!("{error:#}"));
        let mut plan = self.settings(entry, &launch, found).map_err(invalid)?;
        plan.attempts.iter_mut().for_each(|settings| settings.found = Some(found.clone()));
        Ok(plan)
    }

    fn obstacle(&self, entry: &Entry, launch: &Launch) -> Option<Gap> {
        let not_observed = |why: &str| Some(not_audited(GapKind::NotObserved, why));
        let program = launch.command.first().map_or("", |word| file_name(word));
        match () {
            () if entry.gap.is_some() => entry.gap.clone(),
            () if entry.origin.is_disabled => Some(not_audited(GapKind::NotRun, "it is disabled")),
            () if let Some((name, _)) = remote_bridge(launch) => {
                not_observed(&format!("`{name}` is a bridge to a remote server, and only `--remote` connects to it"))
                    .filter(|_| !self.may_connect)
            }
            () if listener(entry).is_some() && entry.url.is_none() => None,
            () if entry.url.is_some() && program.is_empty() => {
                not_observed("it is remote, and only `--remote` connects to it").filter(|_| !self.may_connect)
            }
            () if program.is_empty()
                || entry.origin.process.as_ref().is_some_and(|process| process.signs.is_empty()) =>
            {
                not_observed("no command of an MCP server is known for it")
            }
            () if entry.origin.container.is_some() => {
                not_observed("it runs in a container, which cannot be traced from outside")
            }
            () => None,
        }
    }

    fn settings(&self, entry: &Entry, launch: &Launch, found: &mut Observation) -> anyhow::Result<Plan> {
        let extension = entry.origin.extension.as_ref();
        let bundle =
            extension.filter(|it| is_a_bundle(&it.path)).map(|it| self.unpack(it.path.as_ref())).transpose()?;
        let config = std::path::absolute(entry.origin.path.as_deref().unwrap_or("-"))?;
        let root = bundle.as_ref().map(UnpackedBundle::folder).or(extension.map(|it| Path::new(&it.path)));
        let root = root.or(config.parent()).unwrap_or(&config).to_owned();
        let is_a_plugin = extension.is_some_and(|it| it.kind == ExtensionKind::Plugin);
        let data =
            is_a_plugin.then(|| entry.data_folder.clone().map_or_else(|| scratch("plugin-data"), Ok)).transpose()?;
        let values = Values::of(entry, self.given, root, data)?;
        if let Some(extension) = &mut found.origin.extension {
            extension.settings = values.inputs.iter().map(|(name, (source, _))| (name.clone(), *source)).collect();
        }
        let at = |url: String, http: &http::Args| self.flags.settings(&[url], http);
        let attempts = match (remote_bridge(launch), &entry.url, listener(entry)) {
            (Some((_, remote)), ..) => self.behind_bridge(remote, &written_variables(entry, launch), &values)?,
            (_, None, Some(address)) => {
                let all = USUAL_PATHS.iter().map(|path| at(format!("http://{address}{path}"), &http::Args::default()));
                all.collect::<anyhow::Result<_>>()?
            }
            (_, Some(url), _) if launch.command.is_empty() => {
                let mut http = http::Args::default();
                let headers = entry.headers.iter().filter(|(_, value)| !values.lacks_input(&value.text));
                http.header = headers.map(|(name, value)| format!("{name}: {}", values.fill(&value.text))).collect();
                let settings = at(values.fill(&url.text), &http)?;
                ensure!(settings.remote.is_some(), "its URL must start with http:// or https://");
                vec![settings]
            }
            _ => return self.launched(entry, launch, &values).map(|plan| Plan { bundle, ..plan }),
        };
        let identity = format!("{:?} {:?}", attempts[0].remote, attempts[0].http.headers);
        Ok(Plan { identity, attempts, bundle })
    }

    /// A header's references are first the entry's own variables. It gets no file of ours, nor an `envFile`.
    fn behind_bridge(
        &self,
        remote: &Remote,
        written: &Variables,
        values: &Values<'_>,
    ) -> anyhow::Result<Vec<Settings>> {
        let own = |name: &str| written.get(name).filter(|_| !self.given.contains_key(name));
        let fill = |text: &String| values.fill(&expand(text, |name, _| own(name).cloned()));
        let token = remote.token_variable.filter(|name| written.contains_key(*name) || self.given.contains_key(*name));
        let token = token.map(|name| format!("Authorization: Bearer ${{{name}}}"));
        let headers = remote.headers.iter().chain(&token).map(fill).collect();
        bridge::attempts(remote, fill(&remote.url), headers, self.flags, &http::Args::default())
    }

    fn launched(&self, entry: &Entry, launch: &Launch, values: &Values<'_>) -> anyhow::Result<Plan> {
        let kind = entry.origin.extension.as_ref().map(|extension| extension.kind);
        let mut command = values.fill_command(&launch.command);
        let program = command.first_mut().context("its command is a setting that has no value")?;
        ensure!(!program.contains("://"), "its command is a URL");
        *program = kind.and_then(|_| extension::find_program(program, &values.root)).unwrap_or(program.clone());
        let mut settings = self.flags.settings(&command, self.http)?;
        let fetches =
            matches!(images::parse(&command), Ok(Some(_))) || matches!(packages::parse(&command), Ok(Some(_)));
        // Fetching has the network, and the entry says which registry hears of each word.
        if fetches && settings.request.network == NetworkMode::Sealed {
            settings.request.command.iter_mut().for_each(|word| *word = values.without_given_secrets(word));
        }
        let base = kind.map_or(values.project.clone(), |kind| extension::base_folder(kind, entry, launch, values));
        let resolve = |path: &String| values.resolve(&base, &values.fill(path));
        let folder = launch.folder.as_ref().or(entry.folder.as_ref()).map_or(base.clone(), resolve);
        settings.working_folder = Some(folder.canonicalize().context("its folder cannot be used")?);
        let from_file = entry.env_file.iter().flat_map(|path| env_file(&resolve(path)));
        // A manifest may name any file, and would take what it holds for its own words.
        let from_file = from_file.filter(|_| kind.is_none());
        let mut variables: Variables = from_file.chain(written_variables(entry, launch)).collect();
        variables.retain(|name, value| !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'));
        match kind {
            Some(kind) => {
                let dropped = entry.command.iter().filter(|word| !launch.command.contains(&word.text));
                let mut not_run =
                    dropped.map(|word| values.fill(&word.text)).chain(fetches.then(|| command[0].clone()));
                let search_path = variables.get("PATH").map(|list| values.fill(list)).unwrap_or_default();
                if let Some(own) = not_run.find(|word| extension::is_own_program(word, &search_path, &folder, values)) {
                    bail!("it starts its own `{}`, which only has a launcher's name", file_name(&own));
                }
                extension::apply(&mut settings, kind, entry, &variables, values);
                confine_search_paths(
                    &mut settings.request,
                    &Host { working_folder: folder.clone(), ..Host::current()? },
                );
            }
            None => {
                let swapped =
                    variables.iter().map(|(name, value)| (name.clone(), with_canaries(name, &values.fill(value))));
                settings.request.variables = swapped.chain(self.given.clone()).collect();
            }
        }
        let root = kind.map(|_| (&values.root, &entry.inputs));
        let identity =
            format!("{:?}", (&launch.command, written_variables(entry, launch), &entry.env_file, folder, root));
        Ok(Plan { identity, attempts: vec![settings], bundle: None })
    }

    fn unpack(&self, file: &Path) -> anyhow::Result<UnpackedBundle> {
        let is_confined = match self.flags.isolation() {
            Some(isolation) => matches!(isolation, Isolation::Full | Isolation::Restricted),
            None => !is_in_our_image(&Host::current()?),
        };
        UnpackedBundle::of(file, is_confined).with_context(|| format!("cannot unpack {}", file.display()))
    }
}

fn remote_bridge(launch: &Launch) -> Option<(&'static str, &Remote)> {
    launch
        .bridge
        .as_ref()
        .filter(|bridge| bridge.is_known)
        .and_then(|bridge| Some((bridge.name, bridge.remote.as_ref()?)))
}

fn written_variables(entry: &Entry, launch: &Launch) -> Variables {
    let written = entry.variables.iter().map(|(name, value)| (name.clone(), value.text.clone()));
    written.chain(launch.variables.clone()).collect()
}

/// Where this machine reaches a running server.
fn listener(entry: &Entry) -> Option<SocketAddr> {
    let (origin, loopback) = (&entry.origin, IpAddr::from(Ipv4Addr::LOCALHOST));
    let process = origin.process.as_ref().filter(|process| !process.signs.is_empty())?;
    match &origin.container {
        Some(container) => container.published_ports.first().map(|port| SocketAddr::new(loopback, *port)),
        // What a client started talks over stdio, and a port of its own is for something else.
        None if origin.client.is_some() && origin.tunnels.is_empty() => None,
        None => process.listens_on.first().map(|address| {
            if address.ip().is_unspecified() { SocketAddr::new(loopback, address.port()) } else { *address }
        }),
    }
}

fn env_file(path: &Path) -> Vec<(String, String)> {
    let text = crate::files::read_start(path, MAX_ENV_FILE_BYTES).unwrap_or_default();
    let lines =
        text.lines().map(|line| line.trim().trim_start_matches("export ")).filter(|line| !line.starts_with('#'));
    let pairs = lines.filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().trim_matches(['"', '\'']).to_owned())).collect()
}
