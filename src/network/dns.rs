//! Gives every name an address of its own, so that a connection can be traced back to a name.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr};

use hickory_proto::op::{Message, MessageType, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};

/// In the range reserved for benchmarks (RFC 2544), so no real host has one of these.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const MOST_NAMES: usize = 10_000;
const TIME_TO_LIVE: u32 = 300;

#[derive(Default)]
pub struct Names(HashMap<String, Ipv4Addr>);

pub struct Answer {
    pub reply: Vec<u8>,
    /// `None` where the question is not about another host.
    pub host: Option<String>,
}

impl Names {
    /// `None` if the datagram is no DNS query.
    pub fn answer(&mut self, datagram: &[u8]) -> Option<Answer> {
        let request = Message::from_vec(datagram).ok().filter(|it| it.metadata.message_type == MessageType::Query)?;
        let query = request.queries.first()?;
        let host = query.name.to_ascii().trim_end_matches('.').to_lowercase();
        let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
        reply.metadata.recursion_desired = request.metadata.recursion_desired;
        reply.metadata.recursion_available = true;
        reply.add_query(query.clone());
        let is_reverse = host.ends_with(".in-addr.arpa") || host.ends_with(".ip6.arpa");
        let is_local = host == "localhost" || host.ends_with(".localhost");
        let address = if is_local { Some(Ipv4Addr::LOCALHOST) } else { self.address_of(&host).filter(|_| !is_reverse) };
        match address {
            Some(address) if query.query_type == RecordType::A => {
                reply.add_answer(Record::from_rdata(query.name.clone(), TIME_TO_LIVE, RData::A(address.into())));
            }
            Some(_) => {}
            None => reply.metadata.response_code = ResponseCode::NXDomain,
        }
        Some(Answer { reply: reply.to_vec().ok()?, host: (!is_reverse && !is_local).then_some(host) })
    }

    pub fn by_address(&self) -> BTreeMap<IpAddr, String> {
        self.0.iter().map(|(host, address)| (IpAddr::from(*address), host.clone())).collect()
    }

    fn address_of(&mut self, host: &str) -> Option<Ipv4Addr> {
        if !self.0.contains_key(host) && self.0.len() < MOST_NAMES {
            self.0.insert(host.to_owned(), Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.0.len() as u32));
        }
        self.0.get(host).copied()
    }
}
