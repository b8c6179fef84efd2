//! Requests to one repository of a registry. Only that registry ever gets its token.

use std::cell::RefCell;
use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use oci_client::Reference;
use oci_client::manifest as media;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderValue, LOCATION};
use reqwest::{Certificate, Response, StatusCode, redirect};
use serde_json::Value;
use url::{Host, Url};

use super::credentials::Credentials;
use super::login;
use crate::images::command::Run;
use crate::images::manifest::MAX_DOCUMENT_BYTES;
use crate::images::{Fetcher, ImageError, refused};
use crate::sandbox::children;
use crate::text::shorten;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_REDIRECTS: usize = 10;
const MANIFEST_TYPES: [&str; 4] = [
    media::OCI_IMAGE_INDEX_MEDIA_TYPE,
    media::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    media::OCI_IMAGE_MEDIA_TYPE,
    media::IMAGE_MANIFEST_MEDIA_TYPE,
];

pub struct Connection<'a> {
    pub(super) http: reqwest::Client,
    pub(super) reference: &'a Reference,
    pub(super) credentials: Credentials,
    engine: &'static str,
    /// Its `/v2/`.
    base: Url,
    authorization: RefCell<Option<HeaderValue>>,
}

impl<'a> Connection<'a> {
    pub async fn open(reference: &'a Reference, run: &Run, fetcher: &Fetcher<'_>) -> Result<Self, ImageError> {
        let name = if reference.registry() == "docker.io" { "registry-1.docker.io" } else { reference.registry() };
        let url = |scheme: &str| {
            let invalid =
                |cause| ImageError::new(format!("`{name}` is no registry: {cause}"), "check the image's name");
            Url::parse(&format!("{scheme}://{name}/v2/")).map_err(invalid)
        };
        let base = url("https")?;
        let http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .user_agent(concat!("mcp-behave/", env!("CARGO_PKG_VERSION")))
            .tls_certs_merge(certificates(reference.registry(), fetcher));
        let http = if is_loopback(&base) { http.no_proxy() } else { http }.build().map_err(|cause| {
            ImageError::new(
                format!("cannot make HTTPS requests: {}", causes(cause)),
                "install your system's CA certificates",
            )
        })?;
        // A registry that wants TLS hangs up on plain HTTP, or answers it with 400.
        let is_plain = is_loopback(&base)
            && http.get(url("http")?).send().await.is_ok_and(|response| response.status() != StatusCode::BAD_REQUEST);
        let (base, credentials) =
            (if is_plain { url("http")? } else { base }, Credentials::new(reference, run, fetcher));
        Ok(Self { http, reference, credentials, engine: run.engine, base, authorization: RefCell::default() })
    }

    /// `kind` is `manifests` or `blobs`. It logs in when it is asked to, and so again when a token has expired.
    pub async fn get(&self, kind: &str, name: &str) -> Result<Response, ImageError> {
        let mut url = self.base.clone();
        url.set_path(&format!("/v2/{}/{kind}/{name}", self.reference.repository()));
        let mut response = self.follow(url.clone()).await?;
        if response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == self.base.origin() {
            let authorization = login::answer(self, response.headers()).await?;
            self.authorization.replace(authorization);
            response = self.follow(url).await?;
        }
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(response).await) }
    }

    async fn follow(&self, mut url: Url) -> Result<Response, ImageError> {
        let mut authorization = self.authorization.borrow().clone();
        for _ in 0..=MAX_REDIRECTS {
            authorization = authorization.filter(|_| url.origin() == self.base.origin());
            let request = self.http.get(url.clone()).header(ACCEPT, MANIFEST_TYPES.join(", "));
            let request = authorization.iter().fold(request, |request, value| request.header(AUTHORIZATION, value));
            let response = request.send().await.map_err(|cause| self.unreachable(cause))?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(next) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) else {
                return Ok(response);
            };
            self.check_secure(&next, "redirects to")?;
            url = next;
        }
        refused(format!("{} redirects over {MAX_REDIRECTS} times", self.reference.registry()), "tell its operator")
    }

    /// Plain HTTP is only for a registry on this machine that stays on this machine.
    pub(super) fn check_secure(&self, url: &Url, how: &str) -> Result<(), ImageError> {
        if url.scheme() == "https" || url.scheme() == "http" && is_loopback(url) && is_loopback(&self.base) {
            return Ok(());
        }
        let (registry, place) = (self.reference.registry(), url.origin().ascii_serialization());
        let help = "pull the image with your engine, and then audit it again";
        refused(format!("{registry} {how} {place}, and plain HTTP is used only on localhost"), help)
    }

    /// The body of a reply that is no layer.
    pub async fn read(&self, mut response: Response) -> Result<Vec<u8>, ImageError> {
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|cause| self.unreachable(cause))? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
                return Err(ImageError::damaged(format!("a document of it is over {} MiB", MAX_DOCUMENT_BYTES >> 20)));
            }
        }
        Ok(bytes)
    }

    pub fn unreachable(&self, cause: reqwest::Error) -> ImageError {
        let cause = causes(cause);
        let help = if cause.contains("certificate") {
            "for a private authority, name its certificate with `--ca-cert FILE`"
        } else {
            "check your network and proxy, or audit a saved copy as `docker-archive:FILE`"
        };
        ImageError::new(format!("cannot reach the registry {}: {cause}", self.reference.registry()), help)
    }

    pub(super) async fn refusal(&self, response: Response) -> ImageError {
        let (status, engine, registry) = (response.status(), self.engine, self.reference.registry());
        let body: Value = serde_json::from_slice(&self.read(response).await.unwrap_or_default()).unwrap_or_default();
        let said = body["errors"][0]["message"].as_str().map(|text| format!(": {}", shorten(text, 200)));
        let log_in = format!("log in with `{engine} login {registry}`");
        let (what, help) = match status.as_u16() {
            // Registries answer so for a name that does not exist, too.
            401 | 403 => (
                "refuses",
                format!("check its name; if it is private, {log_in}; if it is built from a Dockerfile, build it first"),
            ),
            404 => ("does not have", "check its name and tag".to_owned()),
            429 => ("limits pulls, and refuses", format!("wait, or {log_in}")),
            _ => ("failed to give", "try again later".to_owned()),
        };
        let (said, login) =
            (said.unwrap_or_default(), self.credentials.problem().map(|problem| format!("; {problem}")));
        ImageError::new(
            format!("the registry {what} {} ({status}{said}){}", self.reference, login.unwrap_or_default()),
            help,
        )
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Without the URL, whose query may be a signature.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

/// Those of `--ca-cert`, and those that the engines trust for this registry.
fn certificates(registry: &str, fetcher: &Fetcher<'_>) -> Vec<Certificate> {
    let own = [".docker", ".config/docker", ".config/containers"].map(|folder| fetcher.host.home.join(folder));
    let folders = own.into_iter().chain(["/etc/docker", "/etc/containers"].map(PathBuf::from));
    let files = folders.flat_map(|folder| children(&folder.join("certs.d").join(registry)));
    let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "crt"));
    let bundles = files.filter_map(|file| Certificate::from_pem_bundle(&std::fs::read(file).ok()?).ok());
    bundles.flatten().chain(fetcher.certificates.iter().cloned()).collect()
}
