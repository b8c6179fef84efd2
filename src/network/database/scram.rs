//! SCRAM-SHA-256, in which a server must prove that it knows the password too. So each likely one is tried.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const SALT: &[u8] = b"0123456789abcdef";
/// The fewest that clients accept.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
const MAX_PASSWORDS: usize = 64;

/// The first two messages.
pub struct Exchange(String);

fn sign(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
}

impl Exchange {
    /// Also returns the server's first message.
    pub fn begin(client_first: &str) -> Option<(Self, String)> {
        let (bare, (_, nonce)) = (client_first.splitn(3, ',').nth(2)?, client_first.rsplit_once(",r=")?);
        let reply = format!("r={nonce}x,s={},i={ITERATIONS}", BASE64_STANDARD.encode(SALT));
        Some((Self(format!("{bare},{reply}")), reply))
    }

    /// The client's password, and the server's last message.
    pub fn finish<'p>(&self, client_final: &str, passwords: &'p [String]) -> Option<(&'p str, String)> {
        let (without_proof, proof) = client_final.rsplit_once(",p=")?;
        let (transcript, proof) = (format!("{},{without_proof}", self.0), BASE64_STANDARD.decode(proof).ok()?);
        passwords.iter().take(MAX_PASSWORDS).find_map(|password| {
            let mut salted = [0; 32];
            pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, SALT, password.as_bytes(), &mut salted);
            let key = sign(&salted, "Client Key");
            let signature = sign(digest::digest(&digest::SHA256, key.as_ref()).as_ref(), &transcript);
            let expected = key.as_ref().iter().zip(signature.as_ref()).map(|(one, other)| one ^ other);
            let own = || BASE64_STANDARD.encode(sign(sign(&salted, "Server Key").as_ref(), &transcript));
            expected.eq(proof.iter().copied()).then(|| (password.as_str(), format!("v={}", own())))
        })
    }
}
