//! Finds hosts in text, and their registrable domains by the public suffix list.

use std::net::IpAddr;

/// Labels that many hosts share, and so tie none to a service.
const COMMON_LABELS: &[&str] =
    &["api", "www", "app", "com", "net", "org", "dev", "test", "mcp", "server", "example", "cloud"];

/// The registrable domain. Where anyone can be a tenant, that is the tenant's own name. An address stays as it is.
pub fn domain(host: &str) -> &str {
    let host = host.trim_end_matches('.');
    let length = psl::domain_str(&host.to_ascii_lowercase()).filter(|_| !is_address(host)).map_or(host.len(), str::len);
    &host[host.len() - length..]
}

/// The name that the host's owner chose for its domain, as `github` in `api.github.com`, if that tells anything.
pub fn owner(host: &str) -> Option<&str> {
    let label = domain(host).split('.').next().filter(|_| !is_address(host))?;
    (label.len() > 2 && !COMMON_LABELS.contains(&label)).then_some(label)
}

pub fn is_address(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok()
}

/// The hosts, email addresses and phone numbers in a text.
pub fn addresses_in(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !".-_+@".contains(c));
    let is_phone =
        |word: &str| word.strip_prefix('+').is_some_and(|digits| digits.len() > 6 && digits.parse::<u64>().is_ok());
    let is_name = |word: &str| {
        let top = word.rsplit_once('.').map_or("", |(_, top)| top);
        (2..=12).contains(&top.len()) && top.bytes().all(|byte| byte.is_ascii_lowercase()) || is_address(word)
    };
    let words = words.map(|word| word.trim_end_matches('.'));
    words.filter(move |word| word.len() < 100 && (is_phone(word) || is_name(word))).map(str::to_lowercase)
}

pub fn hosts_in(text: &str) -> impl Iterator<Item = String> {
    addresses_in(text).filter_map(|word| word.rsplit('@').next().map(String::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_is_what_one_party_registered() {
        for (host, expected) in [
            ("api.github.com", "github.com"),
            ("API.GitHub.com.", "GitHub.com"),
            ("api.github.example", "github.example"),
            ("shop.example.co.uk", "example.co.uk"),
            ("www.example.ne.jp", "example.ne.jp"),
            ("docs.someone.github.io", "someone.github.io"),
            ("someone.s3.amazonaws.com", "someone.s3.amazonaws.com"),
            ("192.0.2.7", "192.0.2.7"),
            ("2001:db8::7", "2001:db8::7"),
            ("intranet", "intranet"),
            ("", ""),
        ] {
            assert_eq!(domain(host), expected);
        }
        assert_eq!(["github.collect.test", "api.test", "192.0.2.7"].map(owner), [Some("collect"), None, None]);
    }
}
