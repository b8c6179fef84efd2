//! A TLS proxy on loopback that gives each connection to the next of several instances.

use std::sync::Arc;

use tokio_rustls::rustls;

pub const PUBLIC_HOST: &str = "audits.example.test";

pub struct Proxy {
    runtime: tokio::runtime::Runtime,
    listener: std::net::TcpListener,
    pub origin: String,
}

impl Proxy {
    pub fn bind() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let origin = format!("https://{PUBLIC_HOST}:{}", listener.local_addr().unwrap().port());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { runtime, listener, origin }
    }

    pub fn serve(&self, origins: Vec<String>) {
        let identity = rcgen::generate_simple_self_signed([PUBLIC_HOST.to_owned()]).unwrap();
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key.into());
        let (acceptor, listener) =
            (tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap())), self.listener.try_clone().unwrap());
        self.runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            for origin in origins.into_iter().cycle() {
                let handshake = acceptor.accept(listener.accept().await.unwrap().0);
                tokio::spawn(async move {
                    let mut instance = tokio::net::TcpStream::connect(origin.trim_start_matches("http://")).await?;
                    tokio::io::copy_bidirectional(&mut handshake.await?, &mut instance).await
                });
            }
        });
    }
}
