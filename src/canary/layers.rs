//! Undoes encodings by trying each one wherever it could be. A wrong guess gives noise, which decodes no further.

use std::collections::VecDeque;
use std::io::Read;

use flate2::read::{DeflateDecoder, GzDecoder, ZlibDecoder};
use hex::FromHex;

/// For all the layers of one input together.
pub const MAX_BYTES: usize = 12 << 20;
const MAX_UNPACKED_BYTES: u64 = 2 << 20;
const MAX_DEPTH: usize = 5;
const MAX_PACKED_STREAMS: usize = 64;
/// The fewest characters that could encode one window of a canary.
const MIN_RUN_CHARS: usize = 16;
const GZIP: &[u8] = b"\x1f\x8b\x08";
const ZLIB: [&[u8]; 4] = [b"\x78\x9c", b"\x78\xda", b"\x78\x01", b"\x78\x5e"];
const ZIP: &[u8] = b"PK\x03\x04";

/// Takes a decoded layer with the name of its encoding. Returns `None` once the budget is used up.
trait Keep: FnMut(&'static str, Vec<u8>) -> Option<()> {}
impl<F: FnMut(&'static str, Vec<u8>) -> Option<()>> Keep for F {}

/// Calls `visit` with the input and with all that it may encode, shallowest first, and the encodings on the way.
pub fn each(bytes: &[u8], visit: &mut impl FnMut(&[u8], &[&'static str])) {
    let mut budget = MAX_BYTES.saturating_sub(bytes.len());
    let mut seen_runs = SeenRuns::default();
    let mut pending = VecDeque::from([(bytes.to_vec(), [""; MAX_DEPTH], 0)]);
    while let Some((layer, mut encodings, depth)) = pending.pop_front() {
        visit(&layer, &encodings[..depth]);
        if depth == MAX_DEPTH {
            continue;
        }
        let keep = &mut |encoding, inner: Vec<u8>| {
            if inner.len() >= 8 {
                budget = budget.checked_sub(inner.len())?;
                encodings[depth] = encoding;
                pending.push_back((inner, encodings, depth + 1));
            }
            Some(())
        };
        unpack(&layer, keep)
            .and_then(|()| unescape(&layer, keep))
            .and_then(|()| decode_runs(&layer, &mut seen_runs, keep));
    }
}

fn unpack(bytes: &[u8], keep: &mut impl Keep) -> Option<()> {
    // What was unpacked before an error counts, since the input may be cut short.
    let read = |stream: &mut dyn Read| {
        let mut inner = Vec::new();
        let _ = stream.take(MAX_UNPACKED_BYTES).read_to_end(&mut inner);
        inner
    };
    // Most layers are a few bytes, for which a searcher takes longer to build than to run.
    let Some(first) = memchr::memchr3(GZIP[0], ZLIB[0][0], ZIP[0], bytes) else { return Some(()) };
    let starts = |magic: &'static [u8]| {
        let rests = memchr::memchr_iter(magic[0], &bytes[first..]).map(|at| &bytes[first + at..]);
        rests.filter(move |rest| rest.starts_with(magic)).take(MAX_PACKED_STREAMS)
    };
    starts(GZIP).try_for_each(|rest| keep("gzip", read(&mut GzDecoder::new(rest))))?;
    ZLIB.into_iter().flat_map(starts).try_for_each(|rest| keep("zlib", read(&mut ZlibDecoder::new(rest))))?;
    let mut entries = starts(ZIP).filter_map(|entry| {
        let length = |at: usize| Some(usize::from(u16::from_le_bytes(*entry.get(at..)?.first_chunk()?)));
        entry.get(30 + length(26)? + length(28)?..)
    });
    entries.try_for_each(|rest| keep("zip", read(&mut DeflateDecoder::new(rest))))
}

fn unescape(bytes: &[u8], keep: &mut impl Keep) -> Option<()> {
    let is_text = || bytes.iter().take(4096).filter(|byte| !byte.is_ascii()).count() * 4 < bytes.len().min(4096);
    let mut undo = |encoding, sign, undone: fn(&[u8]) -> Vec<u8>| {
        let inner = (bytes.contains(&sign) && is_text()).then(|| undone(bytes));
        inner.filter(|inner| inner.len() < bytes.len()).map_or(Some(()), |inner| keep(encoding, inner))
    };
    undo("URL escaping", b'%', |bytes| percent_encoding::percent_decode(bytes).collect())?;
    undo("JSON escaping", b'\\', without_backslashes)
}

fn without_backslashes(mut rest: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(rest.len());
    let number = |digits: &[u8]| <[u8; 1]>::from_hex(digits).ok().map(|[byte]| byte);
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

/// An encoding in which each character stands for a fixed number of bits. Unlike the `hex` and `base64` crates, it must
/// decode a run that is cut off at either end.
struct Alphabet {
    name: &'static str,
    bits: usize,
    /// After this many characters, they line up with bytes again.
    period: usize,
    /// For each byte, its value, `SKIPPED` or `NO_DIGIT`.
    values: [u8; 256],
}

const SKIPPED: u8 = 254;
const NO_DIGIT: u8 = 255;

static HEX: Alphabet = Alphabet::new("hex", 4, 2, [b"0123456789abcdef", b"0123456789ABCDEF"]);
static BASE32: Alphabet =
    Alphabet::new("base32", 5, 8, [b"abcdefghijklmnopqrstuvwxyz234567", b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"]);
static BASE64: Alphabet = Alphabet::new(
    "base64",
    6,
    4,
    [
        b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
        b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
    ],
);

/// Undoing an escape leaves most runs as they were, and reading one again would show nothing new.
type SeenRuns = foldhash::HashSet<Vec<u8>>;

/// Each long run of digits, once, read from each alignment.
fn decode_runs(bytes: &[u8], seen_runs: &mut SeenRuns, keep: &mut impl Keep) -> Option<()> {
    // The base64 alphabet contains the other two.
    let is_new = |run: &&[u8]| !seen_runs.contains(*run) && seen_runs.insert(run.to_vec());
    let widest: Vec<&[u8]> = BASE64.runs(bytes).filter(is_new).collect();
    for alphabet in [&HEX, &BASE32, &BASE64] {
        let mut seen = foldhash::HashSet::default();
        for run in widest.iter().flat_map(|run| alphabet.runs(run)).filter(|run| seen.insert(*run)) {
            let values = run.iter().map(|byte| alphabet.values[usize::from(*byte)]);
            let values: Vec<u8> = values.filter(|value| *value != SKIPPED).collect();
            (0..alphabet.period.min(values.len()))
                .try_for_each(|at| keep(alphabet.name, alphabet.decode(&values[at..])))?;
        }
    }
    Some(())
}

impl Alphabet {
    const fn new(name: &'static str, bits: usize, period: usize, alphabets: [&[u8]; 2]) -> Self {
        let mut values = [NO_DIGIT; 256];
        // Line breaks and the dots of a host name do not end a run.
        values[b'\r' as usize] = SKIPPED;
        values[b'\n' as usize] = SKIPPED;
        values[b'.' as usize] = SKIPPED;
        let mut value = 0;
        while value < 1 << bits {
            values[alphabets[0][value] as usize] = value as u8;
            values[alphabets[1][value] as usize] = value as u8;
            value += 1;
        }
        Self { name, bits, period, values }
    }

    fn runs<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        bytes.split(|byte| self.values[usize::from(*byte)] == NO_DIGIT).filter(|run| run.len() >= MIN_RUN_CHARS)
    }

    fn decode(&self, values: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(values.len() * self.bits / 8);
        let (mut held, mut count) = (0_u32, 0);
        for value in values {
            (held, count) = (held << self.bits | u32::from(*value), count + self.bits);
            if count >= 8 {
                count -= 8;
                bytes.push((held >> count) as u8);
            }
        }
        bytes
    }
}
