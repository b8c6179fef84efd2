//! Gives every name an address of its own, so that a connection can be traced back to a name.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hickory_proto::op::{Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::rdata::SRV;
use hickory_proto::rr::{Name, RData, Record, RecordType};

use super::database::MONGODB_PORT;
use crate::model::probe::LOOPBACK_NAME;

/// In the range reserved for benchmarks (RFC 2544), so no real host has one of these.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const MAX_NAMES: usize = 10_000;
const TIME_TO_LIVE: u32 = 300;

/// Tools that fetch a URL often refuse every reserved IPv4 address. So the host in our own arguments gets one that is
/// global by its form, from a block of IPv6 that has been given to nobody.
const ARGUMENT_HOST: (&str, Ipv6Addr) = ("example.test", Ipv6Addr::new(0x3e00, 0, 0, 0, 0, 0, 0, 1));

#[derive(Default)]
pub struct NameTable {
    by_name: HashMap<String, IpAddr>,
    pub by_address: BTreeMap<IpAddr, String>,
    pub has_ipv6: bool,
}

pub struct Answer {
    pub reply: Vec<u8>,
    /// In the letter case that it was asked in. `None` where the question is not about another host.
    pub host: Option<String>,
}

/// A reply that has no answer yet, the question, and the name that it is about. `None` if it is no DNS query.
pub fn begin_reply(datagram: &[u8]) -> Option<(Message, Query, String)> {
    let request =
        Message::from_vec(datagram).ok().filter(|message| message.metadata.message_type == MessageType::Query)?;
    let query = request.queries.first()?;
    let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
    reply.metadata.recursion_desired = request.metadata.recursion_desired;
    reply.metadata.recursion_available = true;
    reply.add_query(query.clone());
    Some((reply, query.clone(), query.name.to_ascii().trim_end_matches('.').to_owned()))
}

impl NameTable {
    /// `None` if the datagram is no DNS query.
    pub fn answer(&mut self, datagram: &[u8]) -> Option<Answer> {
        let (mut reply, query, asked) = begin_reply(datagram)?;
        let host = asked.to_lowercase();
        let is_reverse = host.ends_with(".in-addr.arpa") || host.ends_with(".ip6.arpa");
        let is_local =
            ["localhost", LOOPBACK_NAME].iter().any(|name| format!(".{host}").ends_with(&format!(".{name}")));
        let address =
            if is_local { Some(Ipv4Addr::LOCALHOST.into()) } else { self.address_of(&host).filter(|_| !is_reverse) };
        let data = match (address, query.query_type) {
            (Some(IpAddr::V4(address)), RecordType::A) => Some(RData::A(address.into())),
            (Some(IpAddr::V6(address)), RecordType::AAAA) => Some(RData::AAAA(address.into())),
            // A `mongodb+srv://` address names its hosts this way.
            (_, RecordType::SRV) if let Some(cluster) = host.strip_prefix("_mongodb._tcp.") => {
                Name::from_ascii(format!("db.{cluster}."))
                    .ok()
                    .map(|target| RData::SRV(SRV::new(0, 0, MONGODB_PORT, target)))
            }
            _ => None,
        };
        reply.add_answers(data.map(|data| Record::from_rdata(query.name.clone(), TIME_TO_LIVE, data)));
        if address.is_none() {
            reply.metadata.response_code = ResponseCode::NXDomain;
        }
        Some(Answer { reply: reply.to_vec().ok()?, host: (!is_reverse && !is_local).then_some(asked) })
    }

    fn address_of(&mut self, host: &str) -> Option<IpAddr> {
        if !self.by_name.contains_key(host) && self.by_name.len() < MAX_NAMES {
            let next = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.by_name.len() as u32);
            let address = if host == ARGUMENT_HOST.0 && self.has_ipv6 { ARGUMENT_HOST.1.into() } else { next.into() };
            self.by_name.insert(host.to_owned(), address);
            self.by_address.insert(address, host.to_owned());
        }
        self.by_name.get(host).copied()
    }
}
