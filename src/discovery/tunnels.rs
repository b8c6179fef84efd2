//! Programs that make a local port public. The address comes from their arguments, their settings or their log.

use super::processes::RunningProcess;
use super::resolve_in;
use crate::files::{Node, read_start};
use crate::model::origin::Tunnel;
use crate::text::paths::file_name;
use crate::text::pattern::pattern;

const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn of(process: &RunningProcess) -> Vec<Tunnel> {
    let is_a_launcher = |word: &&String| ["node", "npm", "npx", "exec", "-y"].contains(&file_name(word));
    let words =
        &process.command[process.command.iter().take_while(is_a_launcher).count().min(process.command.len() - 1)..];
    let value = |names: &[&str]| {
        let attached = words.iter().filter_map(|word| {
            word.split_once('=').or(word.split_at_checked(2).filter(|(_, rest)| rest.parse::<u16>().is_ok()))
        });
        let apart = words.windows(2).map(|pair| (pair[0].as_str(), pair[1].as_str()));
        attached.chain(apart).find(|(name, _)| names.contains(name)).map(|(_, value)| value)
    };
    let operand = |after: &[&str]| {
        let mut rest = words.iter().skip_while(|word| !after.contains(&word.as_str()));
        rest.find_map(|word| port_of(word).filter(|_| !word.contains('=')))
    };
    let https = |host: &str| if host.contains("://") { host.to_owned() } else { format!("https://{host}") };
    let (program, routes) = match file_name(&words[0]).trim_end_matches(".js") {
        name if name.starts_with("cloudflared") && !words.iter().any(|word| word == "access") => {
            let quick =
                value(&["--url", "-url"]).and_then(port_of).map(|port| (port, value(&["--hostname"]).map(https)));
            ("cloudflared", quick.map_or_else(|| ingress(process, value(&["--config"])), |route| vec![route]))
        }
        "ngrok" => {
            let url = value(&["--url", "--domain", "--hostname"]).map(https);
            let quick = operand(&["http", "tcp", "tls"]).map(|port| vec![(port, url)]);
            ("ngrok", quick.unwrap_or_else(|| ngrok_routes(process, value(&["--config"]))))
        }
        "lt" | "localtunnel" => {
            let host = value(&["--host", "-h"]).map_or("loca.lt", |host| host.rsplit("://").next().unwrap_or(host));
            let url = value(&["--subdomain", "-s"]).map(|name| format!("https://{name}.{host}"));
            ("localtunnel", Vec::from_iter(value(&["--port", "-p"]).and_then(port_of).map(|port| (port, url))))
        }
        "bore" => {
            let remote_port = value(&["--port", "-p"]);
            let url = value(&["--to", "-t"]).zip(remote_port).map(|(host, port)| format!("http://{host}:{port}"));
            let mut operands = words.windows(2).filter(|pair| !pair[0].starts_with('-') || pair[0].contains('='));
            let local = operands.find_map(|pair| pair[1].parse().ok());
            ("bore", Vec::from_iter(local.filter(|_| words.iter().any(|word| word == "local")).map(|port| (port, url))))
        }
        _ => return Vec::new(),
    };
    let tunnel = |(port, url): (u16, Option<String>)| Tunnel {
        program: program.to_owned(),
        pid: process.pid,
        port,
        url: url.or_else(|| logged_url(process, value(&["--logfile", "--log"]))),
    };
    // One that is set up on its provider's site leads to a port that is not known here.
    let is_opaque = routes.is_empty() && words.iter().any(|word| word == "run" || word == "start");
    routes.into_iter().chain(is_opaque.then_some((0, None))).map(tunnel).collect()
}

/// `8000`, `localhost:8000` or `http://localhost:8000/`.
fn port_of(address: &str) -> Option<u16> {
    let host = address.rsplit("://").next()?.rsplit_once(':').map_or("", |(host, _)| host);
    // A name without a dot may be a container of this machine's.
    if host.contains('.') && !host.starts_with("127.") && !["0.0.0.0", "host.docker.internal"].contains(&host) {
        return None;
    }
    address.rsplit(':').next()?.split('/').next()?.parse().ok()
}

/// The file that a flag names, or else the usual one in the home or in `/etc`.
fn settings(process: &RunningProcess, named: Option<&str>, in_home: &str, in_etc: &str) -> Option<Node> {
    let home = dirs::home_dir().unwrap_or_default().join(in_home);
    let mut places = named.into_iter().chain(home.to_str()).chain([in_etc]);
    Node::parse(
        &places.find_map(|path| process.as_owner(|| read_start(&resolve_in(process, path), MAX_FILE_BYTES)))?,
        "yaml",
    )
    .ok()
}

fn ngrok_routes(process: &RunningProcess, named: Option<&str>) -> Vec<(u16, Option<String>)> {
    let Some(settings) = settings(process, named, ".config/ngrok/ngrok.yml", "/etc/ngrok/ngrok.yml") else {
        return Vec::new();
    };
    let old = settings.get("tunnels").fields().iter().map(|(name, route)| (name.as_str(), route));
    let all = old.chain(
        settings.get("endpoints").items().iter().map(|route| (route.get("name").text().unwrap_or_default(), route)),
    );
    let route = |(name, route): (&str, &Node)| {
        let port = port_of(route.get("addr").text().or(route.get("upstream").get("url").text())?)?;
        let host = route.any(&["url", "domain", "hostname"]).text();
        let url = host.map(|host| format!("https://{}", host.trim_start_matches("https://")));
        process.command.iter().any(|word| word == name || word == "--all").then_some((port, url))
    };
    all.filter_map(route).collect()
}

/// The routes of a named Cloudflare tunnel.
fn ingress(process: &RunningProcess, named: Option<&str>) -> Vec<(u16, Option<String>)> {
    let Some(settings) = settings(process, named, ".cloudflared/config.yml", "/etc/cloudflared/config.yml") else {
        return Vec::new();
    };
    let route = |rule: &Node| {
        let url = rule.get("hostname").text().map(|host| format!("https://{host}"));
        Some((
            port_of(rule.any(&["service", "url"]).text().filter(|service| !service.starts_with("http_status"))?)?,
            url,
        ))
    };
    settings.get("ingress").items().iter().chain([&settings]).filter_map(route).collect()
}

/// From its log, or from a file that its output goes to.
fn logged_url(process: &RunningProcess, log: Option<&str>) -> Option<String> {
    pattern!(
        ADDRESS,
        r"(https://[\w-]+\.trycloudflare\.com)|your url is: (https?://[\w.:-]+)|\burl=(\w+://[\w.:-]+)|listening at ([\w.-]+:\d+)"
    );
    let outputs = ["fd/1", "fd/2"].map(|descriptor| process.proc_folder.join(descriptor));
    let files = log.map(|path| resolve_in(process, path)).into_iter().chain(outputs);
    let last_in = |text: String| ADDRESS.find_all(&text).last().map(|found| found.value().to_owned());
    let address = files.filter_map(|path| process.as_owner(|| read_start(&path, MAX_FILE_BYTES))).find_map(last_in)?;
    Some(if address.contains("://") { address } else { format!("http://{address}") })
}
