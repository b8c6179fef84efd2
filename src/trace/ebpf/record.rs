//! One record of the probes, as `record.h` lays it out.

use std::net::{IpAddr, SocketAddr};

const HEADER_BYTES: usize = 80;
/// The position of the fields that are about no argument.
pub const RESULT: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Call(i64),
    Spawn,
    Exec,
    End,
    /// A call of another architecture.
    ForeignCall,
    Input,
    Output,
    Sent,
    Received,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Bytes,
    Path,
    Inode,
    Address,
}

pub struct Record<'a> {
    /// In nanoseconds of the monotonic clock.
    pub time: u64,
    pub arguments: [u64; 6],
    pub result: i64,
    pub tree: u32,
    pub thread: u32,
    pub process: u32,
    pub kind: Kind,
    fields: &'a [u8],
}

/// A file's device, as the kernel numbers it, and its inode.
pub type FileId = [u64; 2];

pub struct Inode {
    pub id: FileId,
    pub file_type: u32,
    pub is_a_stream: bool,
    pub local_port: u16,
    /// Of a connected socket of IP.
    pub peer: Option<SocketAddr>,
}

fn at<const N: usize>(bytes: &[u8], start: usize) -> Option<[u8; N]> {
    bytes.get(start..)?.first_chunk().copied()
}

impl<'a> Record<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        use Kind::*;
        let (header, fields) = bytes.split_at_checked(HEADER_BYTES)?;
        let wide = |index: usize| at(header, index * 8).map_or(0, u64::from_le_bytes);
        let [tree, thread, process, kind] =
            [64, 68, 72, 76].map(|start| at(header, start).map_or(0, u32::from_le_bytes));
        let kind = match kind.checked_sub(1024) {
            Some(index) => *[Spawn, Exec, End, ForeignCall, Input, Output, Sent, Received].get(index as usize)?,
            None => Call(kind.into()),
        };
        let arguments = std::array::from_fn(|index| wide(index + 1));
        Some(Self { time: wide(0), arguments, result: wide(7) as i64, tree, thread, process, kind, fields })
    }

    /// Each field at this position, in order.
    pub fn fields(&self, position: usize) -> impl Iterator<Item = (Content, &'a [u8])> + use<'a> {
        let mut rest = self.fields;
        let all = std::iter::from_fn(move || {
            let ([content, position, low, high], after) = rest.split_first_chunk()?;
            let bytes;
            (bytes, rest) = after.split_at_checked(u16::from_le_bytes([*low, *high]).into())?;
            let contents = [Content::Bytes, Content::Path, Content::Inode, Content::Address];
            Some((usize::from(*position), *contents.get(usize::from(*content))?, bytes))
        });
        all.filter(move |(own, ..)| *own == position).map(|(_, content, bytes)| (content, bytes))
    }

    pub fn field(&self, position: usize, wanted: Content) -> Option<&'a [u8]> {
        self.fields(position).find(|(content, _)| *content == wanted).map(|(_, bytes)| bytes)
    }

    /// The names in the path of the file at this position, from the root down.
    pub fn path(&self, position: usize) -> Option<impl Iterator<Item = &'a [u8]>> {
        Some(self.field(position, Content::Path)?.rsplit(|byte| *byte == 0).skip(1))
    }

    pub fn inode(&self, position: usize) -> Option<Inode> {
        let bytes = self.field(position, Content::Inode)?;
        let [mode, family, kind, local_port] =
            [12, 14, 16, 18].map(|start| at(bytes, start).map_or(0, u16::from_le_bytes));
        let port = u16::from_be_bytes(at(bytes, 20)?);
        let peer = match i32::from(family) {
            libc::AF_INET if port != 0 => Some(IpAddr::from(at::<4>(bytes, 24)?)),
            libc::AF_INET6 if port != 0 => Some(IpAddr::from(at::<16>(bytes, 24)?).to_canonical()),
            _ => None,
        };
        Some(Inode {
            id: [u32::from_le_bytes(at(bytes, 8)?).into(), u64::from_le_bytes(at(bytes, 0)?)],
            file_type: u32::from(mode) & libc::S_IFMT,
            is_a_stream: i32::from(kind) == libc::SOCK_STREAM,
            local_port,
            peer: peer.map(|address| (address, port).into()),
        })
    }
}

/// The address of IP in a `sockaddr`.
pub fn internet_address(bytes: &[u8]) -> Option<SocketAddr> {
    let address = match u16::from_le_bytes(at(bytes, 0)?).into() {
        libc::AF_INET => IpAddr::from(at::<4>(bytes, 4)?),
        libc::AF_INET6 => IpAddr::from(at::<16>(bytes, 8)?),
        _ => return None,
    };
    Some((address, u16::from_be_bytes(at(bytes, 2)?)).into())
}
