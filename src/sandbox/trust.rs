//! Makes a server trust the run's certificate authority, wherever its runtime looks for one.

use std::path::{Path, PathBuf};

use super::Request;
use super::needs::{Needs, children};
use crate::model::observation::{Isolation, NetworkMode};

const BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
const OTHER_BUNDLES: &[&str] = &["/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"];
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

fn is_needed(request: &Request) -> bool {
    request.isolation == Isolation::Full && request.network == NetworkMode::Sealed
}

pub fn variables(request: &Request) -> impl Iterator<Item = (String, String)> {
    VARIABLES.iter().filter(|_| is_needed(request)).map(|name| ((*name).to_owned(), BUNDLE.to_owned()))
}

/// The files to cover with the authority's certificate: the system's bundles, and certifi's, which code names itself.
pub fn bundles(request: &Request, needs: &Needs, authority: &str) -> Vec<(PathBuf, String)> {
    if !is_needed(request) {
        return Vec::new();
    }
    let prefixes =
        needs.paths.keys().flat_map(|it| children(&it.join("versions")).chain([it.clone(), it.join("local")]));
    let libraries = prefixes.map(|prefix| if prefix.ends_with("lib") { prefix } else { prefix.join("lib") });
    let is_python = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python3"));
    let pythons = libraries.flat_map(|library| children(&library)).filter(is_python);
    let certifi = pythons
        .flat_map(|python| ["site-packages", "dist-packages"].map(|it| python.join(it).join("certifi/cacert.pem")));
    let found = certifi.chain(OTHER_BUNDLES.iter().map(PathBuf::from)).flat_map(|bundle| bundle.canonicalize());
    // A cover placed through a linked folder would replace the link.
    let own = Path::new(BUNDLE).canonicalize().unwrap_or_else(|_| BUNDLE.into());
    found.chain([own]).map(|bundle| (bundle, authority.to_owned())).collect()
}
