//! What must hold of the imitation network and of the guard's proxy, whatever bytes a server sends.

use std::net::SocketAddr;
use std::sync::LazyLock;

use tokio::io::{AsyncWriteExt, BufReader};

use super::{Mocks, Network, Peer, Traffic, database};
use crate::model::traffic::Wire;

pub use super::forward::fuzzing::guard_proxy;

pub(super) static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime can be made")
});

/// The first byte chooses the database. It ends when its client does, and what it cannot read is still recorded.
pub fn databases(bytes: &[u8]) {
    static NETWORK: LazyLock<Network> = LazyLock::new(|| Network::new(Mocks::default()).expect("a key can be made"));
    let Some((choice, bytes)) = bytes.split_first() else { return };
    let wire = [Wire::Postgres, Wire::Mysql, Wire::Redis, Wire::Mongodb][usize::from(choice % 4)];
    let network = NETWORK.for_another_sandbox();
    // Its limit on requests is for one audit.
    network.shared.requests.store(0, std::sync::atomic::Ordering::Relaxed);
    let peer = Peer::new("db.test".to_owned(), Some(SocketAddr::from(([192, 0, 2, 1], 5432))));
    let (mut client, server) = tokio::io::duplex(bytes.len() + 1);
    RUNTIME.block_on(async {
        client.write_all(bytes).await.and(client.shutdown().await).expect("the pipe has room");
        let drain = async { tokio::io::copy(&mut client, &mut tokio::io::sink()).await };
        let _ = tokio::join!(database::serve(&network, peer, BufReader::new(Box::new(server)), wire), drain);
    });
    let Traffic { captured, .. } = network.take_traffic();
    assert!(captured.iter().all(|it| it.request.host == "db.test" && it.body.len() as u64 <= it.request.body_bytes));
}
