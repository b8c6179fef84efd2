//! Whom the guard trusts upstream, and whom its server is told to trust.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use crate::network::Stream;
use crate::network::tls::Authority;

const SYSTEM_BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const BUNDLE_VARIABLES: &[&str] =
    &["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"];

pub struct Trust {
    pub(super) authority: Authority,
    /// The system's and the user's, in PEM form.
    roots: String,
    /// Made at the first connection, since most servers make none.
    config: OnceLock<Result<ClientConfig, String>>,
}

/// Also accepts a certificate that is itself trusted, as OpenSSL does. People make those for hosts of their own.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl Trust {
    pub fn from_environment() -> io::Result<Self> {
        let system = SYSTEM_BUNDLES.iter().map(PathBuf::from).find(|bundle| bundle.is_file());
        let named = BUNDLE_VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from);
        let folders = std::env::var_os("SSL_CERT_DIR").unwrap_or_default();
        let in_folders = std::env::split_paths(&folders).flat_map(std::fs::read_dir).flatten().flatten();
        let files = system.into_iter().chain(named).chain(in_folders.map(|entry| entry.path()));
        let files: BTreeSet<PathBuf> = files.flat_map(std::fs::canonicalize).filter(|file| file.is_file()).collect();
        let roots = files.iter().flat_map(std::fs::read_to_string).map(|text| certificates_in(&text)).collect();
        let authority = Authority::new("mcp-behave guard").map_err(io::Error::other)?;
        Ok(Self { authority, roots, config: OnceLock::new() })
    }

    /// For the server, which meets the real certificates wherever its TLS is not opened.
    pub fn bundle(&self) -> String {
        format!("{}{}", self.authority.certificate, self.roots)
    }

    pub(super) async fn connect(
        &self,
        name: &str,
        protocol: &str,
        stream: Box<dyn Stream>,
    ) -> io::Result<impl Stream + use<>> {
        let config = self.config.get_or_init(|| client_config(&self.roots).map_err(|error| error.to_string()));
        let mut config = config.clone().map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        config.alpn_protocols = vec![protocol.into()];
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(config)).connect(name, stream).await
    }
}

/// A file of certificates may also hold their keys, which the server must not get.
fn certificates_in(text: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    text.split(BEGIN)
        .skip(1)
        .filter_map(|rest| rest.split_once(END))
        .flat_map(|(body, _)| [BEGIN, body, END, "\n"])
        .collect()
}

fn client_config(roots: &str) -> anyhow::Result<ClientConfig> {
    let trusted: Vec<_> = CertificateDer::pem_slice_iter(roots.as_bytes()).flatten().collect();
    let (mut store, provider) = (RootCertStore::empty(), Arc::new(aws_lc_rs::default_provider()));
    store.add_parsable_certificates(trusted.clone());
    let chains = WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone()).build()?;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { chains, trusted }))
        .with_no_client_auth())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(own, chain, name, ocsp, now) {
            // It is marked as an authority. Its dates are checked before that, and give errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if self.trusted.contains(own) => {
                verify_server_name(&ParsedCertificate::try_from(own)?, name).map(|()| ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
