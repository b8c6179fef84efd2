//! Makes a server trust the run's certificate authority, wherever its runtime looks for one.

use std::path::{Path, PathBuf};

use super::host_paths::HostPaths;
use crate::sandbox::{Request, children};

pub const BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
pub const OTHER_BUNDLES: &[&str] = &["/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"];
const VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "DENO_CERT",
];

/// `root` is the scratch folder, where the sandbox has no root of its own.
pub fn variables(request: &Request, root: &str) -> impl Iterator<Item = (String, String)> {
    let names = VARIABLES.iter().filter(|_| request.has_own_network());
    names.map(move |name| ((*name).to_owned(), format!("{root}{BUNDLE}")))
}

/// The bundles to cover with the authority's certificate: the system's, and certifi's, which Python loads by path.
pub fn files(request: &Request, needed: &HostPaths, authority: &str, root: &str) -> Vec<(PathBuf, String)> {
    if !request.has_own_network() {
        return Vec::new();
    }
    let prefixes =
        needed.paths.keys().flat_map(|path| children(&path.join("versions")).chain([path.clone(), path.join("local")]));
    let libraries = prefixes.map(|prefix| if prefix.ends_with("lib") { prefix } else { prefix.join("lib") });
    let is_python = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python3"));
    let pythons = libraries.flat_map(|library| children(&library)).filter(is_python);
    let certifi = pythons
        .flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site).join("certifi/cacert.pem")));
    let found = certifi.chain(OTHER_BUNDLES.iter().map(PathBuf::from)).flat_map(|bundle| bundle.canonicalize());
    // A cover placed through a linked folder would replace the link.
    let own = Path::new(BUNDLE).canonicalize().unwrap_or_else(|_| BUNDLE.into());
    let named = (!root.is_empty()).then(|| format!("{root}{BUNDLE}").into());
    found.chain([own]).chain(named).map(|bundle| (bundle, authority.to_owned())).collect()
}
