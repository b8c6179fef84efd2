//! From an entry to the settings of its audit. An entry may be a stranger's, so it gets no real secret by asking for one.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use super::{Args, not_audited};
use crate::audit::Settings;
use crate::cli::http;
use crate::configs::{Entry, expand};
use crate::model::gap::{Gap, GapKind};
use crate::sandbox::{Variables, same_shape};
use crate::secrets::values::{Suspicion, replace_secrets};
use crate::text::paths::file_name;

const USUAL_PATHS: [&str; 3] = ["/mcp", "/sse", "/"];
const MAX_ENV_FILE_BYTES: u64 = 1 << 20;
/// Fills a reference that a client would ask its user for.
const PLACEHOLDER: &str = "placeholder";

/// The server's identity, which duplicate entries share, and the settings to try. `given` are the variables of `-e`.
pub fn of(entry: &Entry, args: &Args, given: &Variables) -> Result<(String, Vec<Settings>), Gap> {
    let not_observed = |why: &str| Err(not_audited(GapKind::NotObserved, why));
    let invalid = |error: anyhow::Error| not_audited(GapKind::NotStarted, &format!("{error:#}"));
    let home = dirs::home_dir().unwrap_or_default();
    let named = entry.project.clone().filter(|folder| folder.is_dir());
    let project = named.unwrap_or_else(|| std::env::current_dir().unwrap_or_default());
    let value_of = |name: &str, default: Option<&str>| match name {
        "workspaceFolder" | "workspaceRoot" | "cwd" => Some(project.display().to_string()),
        "userHome" => Some(home.display().to_string()),
        _ if given.contains_key(name) => given.get(name).cloned(),
        _ => std::env::var(name).ok().map(|value| with_canaries(name, &value)).or(default.map(String::from)),
    };
    let placeholder = |text: &str| text.contains(['$']).then(|| PLACEHOLDER.to_owned());
    let fill = |text: &str| expand(text, |name, default| value_of(name, default).or_else(|| placeholder(text)));
    let launch = entry.launch();
    let program = launch.command.first().map_or("", |word| file_name(word));

    if entry.origin.is_disabled {
        return Err(not_audited(GapKind::NotRun, "it is disabled"));
    } else if let Some(address) = listener(entry).filter(|_| entry.url.is_none()) {
        let urls =
            USUAL_PATHS.map(|path| args.flags.settings(&[format!("http://{address}{path}")], &http::Args::default()));
        return Ok((address.to_string(), urls.into_iter().collect::<Result<_, _>>().map_err(invalid)?));
    } else if let Some(url) = entry.url.as_ref().filter(|_| program.is_empty()) {
        if !args.remote {
            return not_observed("it is remote, and only `--remote` connects to it");
        }
        let mut http = http::Args::default();
        http.header = entry.headers.iter().map(|(name, value)| format!("{name}: {}", fill(&value.text))).collect();
        let settings = args.flags.settings(&[fill(&url.text)], &http).map_err(invalid)?;
        return match settings.remote {
            Some(_) => Ok((format!("{} {:?}", url.text, http.header), vec![settings])),
            None => Err(invalid(anyhow::anyhow!("its URL must start with http:// or https://"))),
        };
    } else if program.is_empty() || entry.origin.process.as_ref().is_some_and(|process| process.signs.is_empty()) {
        return not_observed("no command of an MCP server is known for it");
    } else if ["docker", "podman", "nerdctl"].contains(&program) || entry.origin.container.is_some() {
        return not_observed("it runs in a container, which cannot be traced from outside");
    } else if launch.command[0].contains("://") {
        return Err(invalid(anyhow::anyhow!("its command is a URL")));
    }

    let command: Vec<String> = launch.command.iter().map(|word| fill(word)).collect();
    let mut settings = args.flags.settings(&command, &http::Args::default()).map_err(invalid)?;
    let resolve =
        |path: &str| project.join(path.strip_prefix("~/").map_or_else(|| PathBuf::from(path), |rest| home.join(rest)));
    let folder =
        launch.folder.as_ref().or(entry.folder.as_ref()).map_or(project.clone(), |folder| resolve(&fill(folder)));
    settings.working_folder =
        Some(folder.canonicalize().map_err(|error| invalid(anyhow::anyhow!("its folder cannot be used: {error}")))?);
    let from_file = entry.env_file.iter().flat_map(|path| env_file(&resolve(&fill(path))));
    let written = entry.variables.iter().map(|(name, value)| (name.clone(), value.text.clone()));
    let variables: Variables = from_file.chain(written).chain(launch.variables.clone()).collect();
    let is_usable =
        |(name, value): &(&String, &String)| !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
    let swapped =
        variables.iter().filter(is_usable).map(|(name, value)| (name.clone(), with_canaries(name, &fill(value))));
    settings.request.variables = swapped.chain(given.clone()).collect();
    // The servers already share the cores.
    settings.sandboxes = settings.sandboxes.or(Some(1));
    Ok((format!("{:?} {variables:?} {}", launch.command, folder.display()), vec![settings]))
}

fn with_canaries(name: &str, value: &str) -> String {
    replace_secrets(name, value, Suspicion::High, same_shape)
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
