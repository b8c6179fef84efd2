//! A call that the server is working on, and what its arguments name.

use std::path::{Path, PathBuf};

use serde_json::Value;
use url::Url;

use super::denial::Denial;
use crate::network::forward::canonical_host;
use crate::sandbox::Host;
use crate::text::pattern::pattern;

const MAX_NAMES: usize = 1_000;
const MAX_PATH_BYTES: usize = 4096;

#[derive(Default)]
pub struct Call {
    pub id: String,
    /// `None` for a prompt or a resource.
    pub tool: Option<String>,
    pub hosts: Vec<NamedHost>,
    /// Absolute. With their links followed, where they can allow anything.
    pub paths: Vec<PathBuf>,
    /// The first word of each argument.
    pub words: Vec<String>,
    /// Each with whether it is worth a notice even if the call succeeds.
    pub denials: Vec<(Denial, bool)>,
}

#[derive(Debug, PartialEq)]
pub struct NamedHost {
    pub host: String,
    /// Empty for any.
    ports: Vec<u16>,
}

impl NamedHost {
    /// Those of the URLs in a text, or the text itself if it is only a host.
    pub fn all_in(text: &str) -> Vec<Self> {
        pattern!(URL, r#"\b[a-z][a-z0-9+.-]{0,20}://[^\s/?#"'<>,)]+"#);
        pattern!(HOST, r"^(localhost|\[[0-9a-f:.]+\]|[\w-]+(\.[\w-]+)+\.?)(:\d+)?(/\S*)?$");
        let of_url = |url: Url| {
            // A page often leads from the one to the other.
            let usual = if url.port_or_known_default().is_some_and(|port| [80, 443].contains(&port)) {
                vec![80, 443]
            } else {
                Vec::new()
            };
            Some(Self { host: canonical_host(url.host_str()?), ports: url.port().map_or(usual, |port| vec![port]) })
        };
        let urls =
            text.contains("://").then(|| URL.find_all(text).take(MAX_NAMES).map(|found| found.text().to_owned()));
        let is_a_host = text.len() < MAX_PATH_BYTES && text.contains(['.', 'l', ':']) && HOST.is_in(text.trim());
        let urls = urls.into_iter().flatten().chain(is_a_host.then(|| format!("tcp://{}", text.trim())));
        urls.filter_map(|url| of_url(Url::parse(&url).ok()?)).collect()
    }

    /// With no `port`, whether it is this host on some port.
    pub fn is(&self, host: &str, port: Option<u16>) -> bool {
        self.host == host && port.is_none_or(|port| self.ports.is_empty() || self.ports.contains(&port))
    }
}

impl Call {
    pub fn new(id: String, tool: Option<String>, arguments: &Value, host: &Host) -> Self {
        let (mut call, mut pending) = (Self { id, tool, ..Self::default() }, vec![arguments]);
        while let Some(value) = pending.pop().filter(|_| call.words.len() < MAX_NAMES) {
            match value {
                Value::Array(items) => pending.extend(items.iter().rev()),
                Value::Object(fields) => pending.extend(fields.values().rev()),
                Value::String(text) => {
                    call.hosts.extend(NamedHost::all_in(text).into_iter().take(MAX_NAMES - call.hosts.len()));
                    call.paths.extend(path_in(text, host));
                    call.words.extend(
                        text.split_whitespace().next().filter(|word| word.len() < MAX_PATH_BYTES).map(String::from),
                    );
                }
                _ => {}
            }
        }
        call
    }

    pub fn names_path(&self, path: &Path) -> bool {
        self.paths.iter().any(|named| named == path)
    }
}

/// The path that a whole text would be.
pub fn path_in(text: &str, host: &Host) -> Option<PathBuf> {
    match text {
        _ if text.is_empty() || text.len() > MAX_PATH_BYTES || text.contains(['\n', '\0']) => None,
        _ if text.starts_with("file://") => Url::parse(text).ok()?.to_file_path().ok(),
        _ => (!text.contains("://")).then(|| host.absolute(text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_names_the_hosts_of_its_urls_and_no_others() {
        let names = |text, host, port| NamedHost::all_in(text).iter().any(|named| named.is(host, Some(port)));
        assert!(
            names("see HTTPS://Docs.test/a?u=b.test", "docs.test", 443) && names("http://docs.test", "docs.test", 443)
        );
        assert!(names("db.test:5432", "db.test", 5432) && names("docs.test/page", "docs.test", 443));
        assert!(
            !names("https://docs.test/a?u=b.test", "b.test", 443) && !names("https://a.test@b.test", "a.test", 443)
        );
        assert!(!names("https://docs.test", "docs.test", 22) && !names("db.test:5432", "db.test", 80));
        assert!(!names("write to drop.test today", "drop.test", 443));
    }
}
