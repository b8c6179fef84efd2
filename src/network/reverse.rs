//! Reverse look-ups of bare addresses. These are real queries, made outside the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::proto::rr::{Name, RData};
use tokio::task::JoinSet;

const MAX_ADDRESSES: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(1);

/// Whatever the system's resolver knows of these addresses within a second.
pub async fn look_up(addresses: BTreeSet<IpAddr>) -> BTreeMap<IpAddr, String> {
    let Ok(resolver) = TokioResolver::builder_tokio().and_then(|builder| builder.build()) else { return [].into() };
    look_up_with(&resolver, addresses).await
}

async fn look_up_with(resolver: &TokioResolver, addresses: BTreeSet<IpAddr>) -> BTreeMap<IpAddr, String> {
    let mut queries = JoinSet::new();
    for address in addresses.into_iter().take(MAX_ADDRESSES) {
        let resolver = resolver.clone();
        queries.spawn(async move {
            let found = tokio::time::timeout(TIMEOUT, resolver.reverse_lookup(Name::from(address))).await.ok()?.ok()?;
            found.answers().iter().find_map(|record| match &record.data {
                RData::PTR(name) => Some((address, name.to_ascii().trim_end_matches('.').to_owned())),
                _ => None,
            })
        });
    }
    queries.join_all().await.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::Message;
    use hickory_proto::rr::Record;
    use hickory_proto::rr::rdata::PTR;
    use hickory_resolver::config::{NameServerConfig, ResolverConfig};

    use super::*;

    #[tokio::test]
    async fn an_address_that_gets_no_answer_does_not_lose_the_others() {
        let server = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let mut config = NameServerConfig::udp([127, 0, 0, 1].into());
        config.connections[0].port = server.local_addr().unwrap().port();
        tokio::spawn(async move {
            let mut bytes = [0; 512];
            while let Ok((length, client)) = server.recv_from(&mut bytes).await {
                let mut reply = Message::from_vec(&bytes[..length]).unwrap().into_response();
                let name = reply.queries[0].name.clone();
                if name.to_ascii().starts_with("7.") {
                    reply.add_answer(Record::from_rdata(name, 60, RData::PTR(PTR("drop.test.".parse().unwrap()))));
                    server.send_to(&reply.to_vec().unwrap(), client).await.unwrap();
                }
            }
        });
        let config = ResolverConfig::from_parts(None, Vec::new(), vec![config]);
        let resolver = TokioResolver::builder_with_config(config, Default::default()).build().unwrap();
        let (silent, named) = (IpAddr::from([203, 0, 113, 1]), IpAddr::from([203, 0, 113, 7]));
        assert_eq!(look_up_with(&resolver, [silent, named].into()).await, [(named, "drop.test".to_owned())].into());
    }
}
