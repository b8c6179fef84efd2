//! What may stand for a package, on a command line or among dependencies.

use super::remote::Remote;
use crate::packages::{PackageError, refused};
use crate::sandbox::Host;
use crate::secrets::values::redact_url;
use crate::text::escape_control;
use crate::text::pattern::pattern;

pub fn is_local(spec: &str) -> bool {
    pattern!(PATH, r"^(\.|/|~/|file:)|^[^:]*\.(tgz|tar|tar\.gz)$|^[^@:#/]+/[^:#/]*/[^:#]*$");
    PATH.is_in(spec)
}

/// The name, and the version, range or URL. A repository or a URL may come without a name.
pub fn split(spec: &str) -> (&str, &str) {
    if !is_local(spec) && Remote::parse(spec).is_some() {
        return ("", spec);
    }
    let at = spec.char_indices().skip(1).find(|(_, c)| *c == '@');
    at.map_or((spec, ""), |(at, _)| (&spec[..at], &spec[at + 1..]))
}

pub fn is_exact_version(range: &str) -> bool {
    nodejs_semver::Version::parse(range).is_ok() && !range.contains([' ', '/'])
}

/// What `range` names, if that is neither a registry's release nor a path.
pub fn remote(range: &str) -> Option<Remote> {
    Remote::parse(range).filter(|_| !is_local(range))
}

pub fn shown(spec: &str) -> String {
    escape_control(&redact_url(spec.split('?').next().unwrap_or(spec))).into_owned()
}

/// With a path made absolute.
pub fn validate(host: &Host, spec: &str) -> Result<String, PackageError> {
    if is_local(spec) {
        let path = host.absolute(spec.trim_start_matches("file:"));
        return match path.canonicalize() {
            Ok(path) => Ok(path.display().to_string()),
            Err(error) => refused(format!("cannot read the package {}: {error}", path.display()), "check its path"),
        };
    }
    pattern!(NAME, r"^(@[^@/:\s]+/)?[^@/:\s-][^@/:\s]*$");
    let (name, range) = split(spec);
    let is_plain = |range: &str| !range.contains([':', '/']);
    let is_alias =
        range.strip_prefix("npm:").map(split).is_some_and(|(name, range)| NAME.is_in(name) && is_plain(range));
    if NAME.is_in(name) && (is_plain(range) || is_alias) || remote(range).is_some() && !spec.starts_with('-') {
        return Ok(spec.to_owned());
    }
    let help = "name it as `name@version`, `github:owner/repository`, `git+https://…`, a tarball's URL or a path";
    refused(format!("`{}` is no package of npm", shown(spec)), help)
}
