//! Undoes encodings by trying each one wherever it could be. A wrong guess gives noise, which decodes no further.

use std::collections::VecDeque;
use std::io::Read;

use flate2::read::{DeflateDecoder, GzDecoder, ZlibDecoder};

/// For all the layers of one input together.
pub const MOST_BYTES: usize = 12 << 20;
const LARGEST_UNPACKED: u64 = 2 << 20;
const DEEPEST: usize = 5;
const MOST_PACKED_STREAMS: usize = 64;
/// The fewest characters that could hold a mark's window.
const SHORTEST_RUN: usize = 16;

type Layer = (&'static str, Vec<u8>);

/// Calls `visit` with the input and with all that it may encode, shallowest first, and the encodings on the way.
pub fn each(bytes: &[u8], visit: &mut impl FnMut(&[u8], &[&'static str])) {
    let mut budget = MOST_BYTES.saturating_sub(bytes.len());
    let mut pending = VecDeque::from([(bytes.to_vec(), Vec::new())]);
    while let Some((layer, encodings)) = pending.pop_front() {
        visit(&layer, &encodings);
        if encodings.len() == DEEPEST {
            continue;
        }
        let decoded = unpacked(&layer).chain(unescaped(&layer)).chain(from_digits(&layer));
        for (encoding, inner) in decoded.filter(|(_, inner)| inner.len() >= 8) {
            let Some(left) = budget.checked_sub(inner.len()) else { break };
            budget = left;
            pending.push_back((inner, [&encodings[..], &[encoding]].concat()));
        }
    }
}

fn unpacked(bytes: &[u8]) -> impl Iterator<Item = Layer> {
    // What was unpacked before an error counts, since the input may be cut short.
    let read = |stream: &mut dyn Read| {
        let mut inner = Vec::new();
        let _ = stream.take(LARGEST_UNPACKED).read_to_end(&mut inner);
        inner
    };
    // Most layers are a few bytes, for which a searcher takes longer to build than to run.
    let starts = |magic: &'static [u8]| {
        let rests = memchr::memchr_iter(magic[0], bytes).map(|at| &bytes[at..]);
        rests.filter(move |rest| rest.starts_with(magic)).take(MOST_PACKED_STREAMS)
    };
    let gzip = starts(b"\x1f\x8b\x08").map(move |rest| ("gzip", read(&mut GzDecoder::new(rest))));
    let zlib = [&b"\x78\x9c"[..], b"\x78\xda", b"\x78\x01", b"\x78\x5e"].into_iter().flat_map(starts);
    let zlib = zlib.map(move |rest| ("zlib", read(&mut ZlibDecoder::new(rest))));
    let zip = starts(b"PK\x03\x04").filter_map(move |entry| {
        let length = |at: usize| Some(usize::from(u16::from_le_bytes(*entry.get(at..)?.first_chunk()?)));
        Some(("zip", read(&mut DeflateDecoder::new(entry.get(30 + length(26)? + length(28)?..)?))))
    });
    gzip.chain(zlib).chain(zip)
}

fn unescaped(bytes: &[u8]) -> impl Iterator<Item = Layer> {
    let is_text = bytes.iter().take(4096).filter(|byte| !byte.is_ascii()).count() * 4 < bytes.len().min(4096);
    let by_percent = move || percent_encoding::percent_decode(bytes).collect::<Vec<u8>>();
    let url = (is_text && bytes.contains(&b'%')).then(|| ("URL escaping", by_percent()));
    let json = (is_text && bytes.contains(&b'\\')).then(|| ("JSON escaping", without_backslashes(bytes)));
    url.into_iter().chain(json).filter(|(_, inner)| inner.len() < bytes.len())
}

fn without_backslashes(mut rest: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(rest.len());
    let number = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    while let Some(&first) = rest.first() {
        let (byte, used) = match rest {
            [b'\\', b'u', b'0', b'0', digits @ ..] if let Some(byte) = digits.get(..2).and_then(number) => (byte, 6),
            [b'\\', b'x', digits @ ..] if let Some(byte) = digits.get(..2).and_then(number) => (byte, 4),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', other @ (b'\\' | b'"' | b'/'), ..] => (*other, 2),
            _ => (first, 1),
        };
        plain.push(byte);
        rest = &rest[used..];
    }
    plain
}

/// An encoding in which each character is some bits.
struct Digits {
    name: &'static str,
    bits: usize,
    /// After this many characters, they line up with bytes again.
    period: usize,
    value: fn(u8) -> Option<u8>,
}

const DIGITS: [Digits; 3] = [
    Digits { name: "hex", bits: 4, period: 2, value: |byte| (byte as char).to_digit(16).map(|digit| digit as u8) },
    Digits {
        name: "base32",
        bits: 5,
        period: 8,
        value: |byte| match byte.to_ascii_lowercase() {
            letter @ b'a'..=b'z' => Some(letter - b'a'),
            digit @ b'2'..=b'7' => Some(digit - b'2' + 26),
            _ => None,
        },
    },
    Digits {
        name: "base64",
        bits: 6,
        period: 4,
        value: |byte| match byte {
            b'A'..=b'Z' => Some(byte - b'A'),
            b'a'..=b'z' => Some(byte - b'a' + 26),
            b'0'..=b'9' => Some(byte - b'0' + 52),
            b'+' | b'-' => Some(62),
            b'/' | b'_' => Some(63),
            _ => None,
        },
    },
];

/// Each long run of digits, once, read from each alignment. Line breaks and the dots of a host name do not end one.
fn from_digits(bytes: &[u8]) -> impl Iterator<Item = Layer> {
    DIGITS.iter().flat_map(move |digits| {
        let searched = if bytes.len() < SHORTEST_RUN { &[] } else { bytes };
        let runs = searched.split(|byte| (digits.value)(*byte).is_none() && !matches!(byte, b'\r' | b'\n' | b'.'));
        let mut seen = foldhash::HashSet::default();
        let runs = runs.filter(move |run| run.len() >= SHORTEST_RUN && seen.insert(*run));
        runs.flat_map(move |run| (0..digits.period).map(move |skipped| (digits.name, digits.decode(run, skipped))))
    })
}

impl Digits {
    fn decode(&self, run: &[u8], skipped: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(run.len() * self.bits / 8);
        let (mut held, mut count) = (0_u32, 0);
        for value in run.iter().filter_map(|byte| (self.value)(*byte)).skip(skipped) {
            (held, count) = (held << self.bits | u32::from(value), count + self.bits);
            if count >= 8 {
                count -= 8;
                bytes.push((held >> count) as u8);
            }
        }
        bytes
    }
}
