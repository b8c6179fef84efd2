//! Socket addresses in a server's memory.

use std::net::{IpAddr, SocketAddr};

use rustix::io::Errno;

use super::call::{Call, Result};

/// `None` for a family other than IP's.
pub fn read(call: &Call, at: u64) -> Result<Option<SocketAddr>> {
    let [low, high, port @ ..] = call.read::<4>(at)?;
    let ip: IpAddr = match u16::from_ne_bytes([low, high]).into() {
        libc::AF_INET => call.read::<4>(at.wrapping_add(4))?.into(),
        libc::AF_INET6 => call.read::<16>(at.wrapping_add(8))?.into(),
        _ => return Ok(None),
    };
    Ok(Some(SocketAddr::new(ip, u16::from_be_bytes(port))))
}

pub fn encode(address: SocketAddr) -> Vec<u8> {
    let (family, rest) = match address.ip() {
        IpAddr::V4(ip) => (libc::AF_INET, [&ip.octets()[..], &[0; 8]].concat()),
        IpAddr::V6(ip) => (libc::AF_INET6, [&[0; 4][..], &ip.octets(), &[0; 4]].concat()),
    };
    [&(family as u16).to_ne_bytes()[..], &address.port().to_be_bytes(), &rest].concat()
}

/// Fills a buffer whose size is at `size_at`, and puts the address's own size there.
pub fn write(call: &Call, address: &[u8], at: u64, size_at: u64) -> Result {
    let room = usize::try_from(i32::from_ne_bytes(call.read(size_at)?)).or(Err(Errno::INVAL))?;
    call.write(at, &address[..address.len().min(room)])?;
    call.write(size_at, &(address.len() as u32).to_ne_bytes())
}
