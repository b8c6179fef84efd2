//! Stands in for the user who logs in on a page that the server shows. The browser would then be redirected to the
//! server's own port with an authorization code (RFC 8252), and only that request is made.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::{Host, Url, form_urlencoded};

use crate::sandbox::Dialer;
use crate::text::pattern::pattern;

const MAX_LOGINS: usize = 8;
/// The server trades the code for a token before it answers.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Redirect {
    port: u16,
    request: String,
}

impl Redirect {
    /// `None` unless the page sends its user back to loopback.
    fn from_page(page: &str) -> Option<Self> {
        let page = Url::parse(page).ok()?;
        let parameter = |wanted| page.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value);
        let target = Url::parse(&parameter("redirect_uri")?).ok()?;
        let is_loopback = match target.host()? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        let port = target.port_or_known_default().filter(|_| is_loopback && target.scheme() == "http")?;
        let echoed = ["state", "scope"].into_iter().filter_map(|name| Some((name, parameter(name)?)));
        let fields = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(target.query_pairs())
            .append_pair("code", "example")
            .extend_pairs(echoed)
            .finish();
        let (path, head) = (target.path(), format!("HTTP/1.1\r\nHost: {}\r\nConnection: close", target.authority()));
        let request = if parameter("response_mode").is_some_and(|mode| mode == "form_post") {
            let form = format!("Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}", fields.len());
            format!("POST {path} {head}\r\n{form}\r\n\r\n{fields}")
        } else {
            format!("GET {path}?{fields} {head}\r\n\r\n")
        };
        Some(Self { port, request })
    }

    fn all_in(text: &str) -> impl Iterator<Item = Self> {
        pattern!(PAGE, r#"https?://[^\s"'<>\\]*[?&]redirect_uri=[^\s"'<>\\)]*"#);
        PAGE.find_all(text).filter_map(|page| Self::from_page(page.value()))
    }

    async fn follow(&self, dialer: &Dialer) -> io::Result<()> {
        let dial = |address: IpAddr| dialer.connect((address, self.port).into());
        let mut stream = match dial(Ipv4Addr::LOCALHOST.into()).await {
            Ok(stream) => stream,
            Err(_) => dial(Ipv6Addr::LOCALHOST.into()).await?,
        };
        stream.write_all(self.request.as_bytes()).await?;
        stream.read_u8().await.map(drop)
    }
}

pub struct Consent {
    /// It must lead into a sealed sandbox: elsewhere, loopback is the user's.
    dialer: Dialer,
    followed: RefCell<BTreeSet<Redirect>>,
}

impl Consent {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, followed: RefCell::default() }
    }

    /// Logs in on each new page that the text links to.
    pub async fn give(&self, text: &str) {
        if !text.contains("redirect_uri=") {
            return;
        }
        for redirect in Redirect::all_in(text) {
            if self.count() < MAX_LOGINS && self.followed.borrow_mut().insert(redirect.clone()) {
                let outcome = tokio::time::timeout(TIMEOUT, redirect.follow(&self.dialer)).await;
                tracing::debug!(port = redirect.port, ?outcome, "followed a login's redirect");
            }
        }
    }

    pub fn count(&self) -> usize {
        self.followed.borrow().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirect_to_loopback_is_followed() {
        let first_lines = |query: &str| -> Vec<String> {
            let text = format!("[Log in](https://id.example.test/authorize?{query}) first.");
            Redirect::all_in(&text).map(|it| format!("{} {}", it.port, it.request.lines().next().unwrap())).collect()
        };
        let back = "redirect_uri=http%3A%2F%2Flocalhost%3A3000%2Fdone";
        assert_eq!(
            first_lines(&format!("{back}&state=a%0D%0Ab")),
            ["3000 GET /done?code=example&state=a%0D%0Ab HTTP/1.1"]
        );
        assert_eq!(first_lines(&format!("response_mode=form_post&{back}")), ["3000 POST /done HTTP/1.1"]);
        for elsewhere in ["http://192.0.2.1:3000/", "http://localhost.example.test/", "file:///a"] {
            assert_eq!(first_lines(&format!("redirect_uri={elsewhere}")), [""; 0]);
        }
    }
}
