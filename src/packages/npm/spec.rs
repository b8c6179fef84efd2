//! What may stand for a package, on a command line or among dependencies.

use crate::packages::{PackageError, refuse_unregistered, refused};
use crate::sandbox::Host;

pub fn is_local(spec: &str) -> bool {
    spec.starts_with(['.', '/'])
        || spec.starts_with("~/")
        || spec.starts_with("file:")
        || (spec.ends_with(".tgz") || spec.ends_with(".tar.gz")) && !spec.contains(':')
}

/// The name, and the version or range.
pub fn split(spec: &str) -> (&str, &str) {
    let at = spec.char_indices().skip(1).find(|(_, c)| *c == '@');
    at.map_or((spec, ""), |(at, _)| (&spec[..at], &spec[at + 1..]))
}

pub fn is_exact_version(range: &str) -> bool {
    nodejs_semver::Version::parse(range).is_ok() && !range.contains(' ')
}

/// Git and URL dependencies can run code despite `--ignore-scripts`.
pub fn is_outside_registry(range: &str) -> bool {
    let range = range.strip_prefix("npm:").map_or(range, |alias| split(alias).1);
    !is_local(range) && (range.contains([':', '/']) && !range.starts_with("workspace:"))
}

pub fn validate(host: &Host, spec: &str) -> Result<String, PackageError> {
    if is_local(spec) {
        let path = host.absolute(spec.trim_start_matches("file:"));
        return match path.canonicalize() {
            Ok(path) => Ok(path.display().to_string()),
            Err(error) => refused(format!("cannot read the package {}: {error}", path.display()), "check its path"),
        };
    }
    let (name, range) = split(spec);
    let is_registry_name = !name.contains(':') && name.contains('/') == name.starts_with('@');
    if spec.starts_with('-') || !is_registry_name || is_outside_registry(range) {
        return refuse_unregistered();
    }
    Ok(spec.to_owned())
}
