//! Checks content against the digest that names it.

use std::io::{self, Write};

use sha2::{Digest, Sha256, Sha512};

use super::ImageError;
use crate::text::sha256;

/// Hashes what is written to it.
pub struct Verifier {
    expected: String,
    hasher: Hasher,
}

enum Hasher {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Verifier {
    /// A digest that this accepts is also safe as a part of a path or a URL.
    pub fn new(digest: &str) -> Result<Self, ImageError> {
        let is_hex = |(_, hash): &(&str, &str)| hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        let hasher = match digest.split_once(':').filter(is_hex).map(|(name, hash)| (name, hash.len())) {
            Some(("sha256", 64)) => Hasher::Sha256(Sha256::new()),
            Some(("sha512", 128)) => Hasher::Sha512(Sha512::new()),
            _ => return Err(ImageError::damaged(format!("`{digest}` is no digest of SHA-256 or SHA-512"))),
        };
        Ok(Self { expected: digest.to_owned(), hasher })
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.hasher {
            Hasher::Sha256(hasher) => hasher.update(bytes),
            Hasher::Sha512(hasher) => hasher.update(bytes),
        }
    }

    pub fn finish(self) -> Result<(), ImageError> {
        let found = match self.hasher {
            Hasher::Sha256(hasher) => format!("sha256:{}", hex::encode(hasher.finalize())),
            Hasher::Sha512(hasher) => format!("sha512:{}", hex::encode(hasher.finalize())),
        };
        match found == self.expected {
            true => Ok(()),
            false => Err(ImageError::damaged(format!("what should have the digest {} has {found}", self.expected))),
        }
    }

    pub fn check(mut self, bytes: &[u8]) -> Result<(), ImageError> {
        self.update(bytes);
        self.finish()
    }
}

impl Write for Verifier {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn of(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}
