//! Puts a secret in its decoy's place in a request's credentials, and the decoy in the secret's place in the reply.

use std::io::{self, Write};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use url::form_urlencoded;

use crate::secrets::redact::whole_spellings;

#[derive(Clone, Default)]
pub struct Swap {
    pub decoy: String,
    pub real: String,
    /// The fields that may carry it: headers in lower case, and parameters of the query.
    pub headers: Vec<String>,
    pub query: Vec<String>,
}

impl Swap {
    pub(super) fn apply(&self, head: &mut Parts) {
        for (_, value) in
            head.headers.iter_mut().filter(|(name, _)| self.headers.iter().any(|field| field == name.as_str()))
        {
            if let Some(swapped) = value.to_str().ok().and_then(|text| self.in_header(text)) {
                *value = swapped;
            }
        }
        let Some(query) = head.uri.query().filter(|_| !self.query.is_empty()) else { return };
        let swapped = |pair: &str| match form_urlencoded::parse(pair.as_bytes()).next() {
            Some((name, value)) if value.contains(&self.decoy) && self.query.iter().any(|field| *field == name) => {
                form_urlencoded::Serializer::new(String::new())
                    .append_pair(&name, &value.replace(&self.decoy, &self.real))
                    .finish()
            }
            _ => pair.to_owned(),
        };
        let mut uri = head.uri.clone().into_parts();
        uri.path_and_query =
            format!("{}?{}", head.uri.path(), query.split('&').map(swapped).collect::<Vec<_>>().join("&")).parse().ok();
        head.uri = hyper::Uri::from_parts(uri).unwrap_or_default();
    }

    fn in_header(&self, value: &str) -> Option<HeaderValue> {
        let basic = value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
        let login = basic.and_then(|(_, login)| String::from_utf8(BASE64_STANDARD.decode(login.trim()).ok()?).ok());
        let swapped = match login.filter(|login| login.contains(&self.decoy)) {
            Some(login) => format!("Basic {}", BASE64_STANDARD.encode(login.replace(&self.decoy, &self.real))),
            None => value.replace(&self.decoy, &self.real),
        };
        HeaderValue::try_from(swapped).ok()
    }
}

/// Takes secrets out of a stream, in each usual encoding, wherever its chunks end.
#[derive(Clone, Default)]
pub struct Scrubber {
    matcher: Option<AhoCorasick>,
    secrets: Vec<String>,
    decoys: Vec<String>,
    /// The end of the last chunk, if a secret may start with it.
    held: Vec<u8>,
}

impl Scrubber {
    pub fn new(swaps: &[Swap]) -> Self {
        let pairs = swaps.iter().flat_map(|swap| {
            let pairs = whole_spellings(&swap.real).into_iter().zip(whole_spellings(&swap.decoy));
            pairs.filter(|(secret, _)| secret.len() >= swap.real.len().min(8))
        });
        let (secrets, decoys): (Vec<_>, _) = pairs.unzip();
        let matcher = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets);
        let matcher =
            (!secrets.is_empty()).then(|| matcher().expect("secrets are far smaller than the automaton's limit"));
        Self { matcher, secrets, decoys, held: Vec::new() }
    }

    pub fn is_idle(&self) -> bool {
        self.matcher.is_none()
    }

    pub fn keeps_lengths(&self) -> bool {
        self.secrets.iter().map(String::len).eq(self.decoys.iter().map(String::len))
    }

    pub fn whole(&self, bytes: &[u8]) -> Vec<u8> {
        self.matcher.as_ref().map_or_else(|| bytes.to_vec(), |matcher| matcher.replace_all_bytes(bytes, &self.decoys))
    }

    pub fn scrub(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend(chunk);
        let longest = self.secrets.iter().map(String::len).max().unwrap_or(0);
        let may_start_one = |at: &usize| {
            self.secrets
                .iter()
                .any(|secret| secret.len() > bytes.len() - at && secret.as_bytes().starts_with(&bytes[*at..]))
        };
        if let Some(at) = (bytes.len().saturating_sub(longest)..bytes.len()).find(may_start_one) {
            let found = self.matcher.iter().flat_map(|matcher| matcher.find_iter(&bytes));
            let at = found.filter(|found| found.end() > at).map(|found| found.start()).fold(at, usize::min);
            self.held = bytes.split_off(at);
        }
        self.whole(&bytes)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        self.whole(&held)
    }
}

/// Undoes a reply's compression, which would hide a secret.
pub enum Decoder {
    Plain,
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Deflate(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    pub fn of(encoding: &str) -> Option<Self> {
        match &*encoding.trim().to_lowercase() {
            "" | "identity" => Some(Self::Plain),
            "gzip" | "x-gzip" => Some(Self::Gzip(MultiGzDecoder::new(Vec::new()).into())),
            "deflate" => Some(Self::Deflate(ZlibDecoder::new(Vec::new()).into())),
            _ => None,
        }
    }

    pub fn decode(&mut self, chunk: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Plain => Ok(chunk.to_vec()),
            Self::Gzip(it) => it.write_all(chunk).and_then(|()| it.flush()).map(|()| std::mem::take(it.get_mut())),
            Self::Deflate(it) => it.write_all(chunk).and_then(|()| it.flush()).map(|()| std::mem::take(it.get_mut())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REAL: &str = "ghp_R3alT0kenR3alT0ken12g";
    const DECOY: &str = "ghp_D4coyV1lueD4coyV1lu77";

    fn swap() -> Swap {
        Swap {
            decoy: DECOY.into(),
            real: REAL.into(),
            headers: vec!["authorization".into()],
            query: vec!["key".into()],
        }
    }

    #[test]
    fn a_secret_goes_only_into_its_own_fields() {
        let basic = |secret| format!("Basic {}", BASE64_STANDARD.encode(format!("ada:{secret}")));
        let request = hyper::Request::get(format!("/{DECOY}?q={DECOY}&key={DECOY}&a=%20"));
        let request = request.header("authorization", basic(DECOY)).header("user-agent", DECOY);
        let (mut head, ()) = request.body(()).unwrap().into_parts();
        swap().apply(&mut head);
        assert_eq!(head.uri, *format!("/{DECOY}?q={DECOY}&key={REAL}&a=%20"));
        assert_eq!([&head.headers["authorization"], &head.headers["user-agent"]], [&basic(REAL), DECOY]);
    }

    #[test]
    fn a_secret_is_taken_out_wherever_a_chunk_ends() {
        let reply =
            |secret: &str| format!("a {secret}{secret} {} {} g", hex::encode(secret), BASE64_STANDARD.encode(secret));
        for size in 1..60 {
            let mut scrubber = Scrubber::new(&[swap()]);
            let mut seen: Vec<u8> =
                reply(REAL).as_bytes().chunks(size).flat_map(|chunk| scrubber.scrub(chunk)).collect();
            seen.extend(scrubber.finish());
            assert_eq!(String::from_utf8(seen).unwrap(), reply(DECOY), "{size}");
        }
    }
}
