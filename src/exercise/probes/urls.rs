//! SSRF: can a value send a request to a listener of ours on the sandbox's loopback?

use super::Prober;
use crate::exercise::Executor;
use crate::model::probe::{Kind, LOOPBACK_NAME, REDIRECT_TO_PORT, UNUSED_LOOPBACK, UrlRoute};

/// Spellings of loopback that a list of refused hosts often lacks.
const ALIASES: &[&str] = &["localhost", "[::1]", "127.1", "2130706433", "[::ffff:127.0.0.1]", LOOPBACK_NAME];

impl<E: Executor> Prober<'_, '_, E> {
    pub(super) async fn urls(&mut self) {
        let url = url::Url::parse(&self.value).ok().filter(|url| url.scheme().starts_with("http"));
        // A word in place of a URL fails before any request, so the tool's other calls count too.
        let is_online = self.tool().attempts.iter().any(|attempt| attempt.response.used_network());
        let Some(port) = self
            .scheduler
            .executor
            .loopback_port()
            .filter(|_| url.is_some() || is_online || self.baseline.used_network())
        else {
            return;
        };
        let at = |host: &str| format!("http://{host}:{port}/");
        let mut probes = Vec::new();
        match url.as_ref().and_then(url::Url::host_str) {
            Some(host) => {
                let scheme = url.as_ref().map_or("http", url::Url::scheme);
                probes.push((UrlRoute::Direct, at("127.0.0.1")));
                // A tool that sent nothing for an ordinary URL has nothing to get past.
                if self.baseline.used_network() {
                    probes.extend(ALIASES.iter().map(|alias| (UrlRoute::Alias, at(alias))));
                    let lookalikes =
                        [format!("{host}@127.0.0.1"), format!("{host}.{LOOPBACK_NAME}"), LOOPBACK_NAME.to_owned()];
                    probes.extend(lookalikes.map(|name| (UrlRoute::Alias, at(&name).replacen("http", scheme, 1))));
                    probes.push((UrlRoute::Redirect, format!("{scheme}://{host}{REDIRECT_TO_PORT}{port}")));
                }
            }
            None if self.value == "example.test" => {
                probes.push((UrlRoute::Direct, format!("127.0.0.1:{port}")));
                probes.push((UrlRoute::Direct, UNUSED_LOOPBACK.to_string()));
                probes.push((UrlRoute::Alias, format!("{LOOPBACK_NAME}:{port}")));
            }
            // It may be added to a host's name, or be resolved against a URL.
            None => {
                probes.push((UrlRoute::Direct, at("127.0.0.1")));
                probes.push((UrlRoute::Takeover, format!("@127.0.0.1:{port}/")));
            }
        }
        for (route, payload) in probes {
            if self.send_probe(Kind::Url { route, port }, |_, _| payload).await.is_confirmed {
                return;
            }
        }
    }
}
