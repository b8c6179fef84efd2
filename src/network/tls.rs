//! A certificate authority made for one run, and TLS under it for any name.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use tokio::io::BufReader;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::Acceptor;

use super::connection::BufferedStream;
use super::{Network, Peer};
use crate::model::traffic::Wire;

const MAX_KEPT_CONFIGS: usize = 256;

pub struct Authority {
    pub certificate: String,
    issuer: Issuer<'static, KeyPair>,
    /// Shared by every name's certificate.
    key: KeyPair,
    /// By host and protocols. Signing takes longer than a handshake, and many clients connect for each call.
    configs: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn new(name: &str) -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { certificate, issuer: Issuer::new(params, key), key: KeyPair::generate()?, configs: Mutex::default() })
    }

    /// `protocols` are offered by ALPN, the best first.
    pub fn config_for(&self, host: &str, protocols: &[&str]) -> Option<Arc<ServerConfig>> {
        let (mut configs, key) = (self.configs.lock(), format!("{host} {protocols:?}"));
        if !configs.contains_key(&key) {
            if configs.len() == MAX_KEPT_CONFIGS {
                configs.clear();
            }
            configs.insert(key.clone(), self.new_config(host, protocols)?);
        }
        configs.get(&key).cloned()
    }

    fn new_config(&self, host: &str, protocols: &[&str]) -> Option<Arc<ServerConfig>> {
        let mut params = CertificateParams::new([host.to_owned()]).ok()?;
        // Strict clients, Python 3.13 among them, want both.
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.signed_by(&self.key, &self.issuer).ok()?.der().clone();
        let key = PrivateKeyDer::Pkcs8(self.key.serialize_der().into());
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
        let mut config = builder.ok()?.with_no_client_auth().with_single_cert(vec![certificate], key).ok()?;
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
        Some(Arc::new(config))
    }
}

impl Network {
    /// A client that refuses the authority has still named its host, which is recorded.
    pub(super) async fn accept_tls(&self, peer: &Peer, stream: BufferedStream) -> Option<BufferedStream> {
        let handshake = async {
            let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await.ok()?;
            let named = start.client_hello().server_name().map(str::to_lowercase);
            let config = self
                .shared
                .authority
                .config_for(named.as_deref().unwrap_or(&peer.host), &["http/1.1", "h2", "postgresql"])?;
            start.into_stream(config).await.ok()
        };
        let Some(stream) = handshake.await else {
            self.record(peer, Wire::RefusedTls, |_| {});
            return None;
        };
        Some(BufReader::new(Box::new(stream)))
    }
}
