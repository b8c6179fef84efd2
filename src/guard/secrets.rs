//! Replaces a server's secrets with decoys, and remembers which stands for which.

use parking_lot::RwLock;

use crate::canary::Canaries;
use crate::model::traffic::CanaryOrigin;
use crate::network::forward::{Peer, Swap, canonical_host};
use crate::policy::{IN_THE_COMMAND, Send};
use crate::sandbox::{DecoyText, Variables, same_shape};
use crate::secrets::redact::Redactor;
use crate::secrets::values::{Suspicion, redact_variable, replace_command_secrets};
use crate::text::pattern::pattern;

const MIN_KEY_BYTES: usize = 8;
/// A shorter secret that the server really holds may be an ordinary word, and so is not searched for.
const MIN_SEARCHED_BYTES: usize = 16;

struct Secret {
    /// As a policy names it.
    name: String,
    /// What the server holds: a decoy, or the secret itself.
    held: String,
    real: String,
}

#[derive(Default)]
pub struct Secrets {
    all: Vec<Secret>,
    canaries: RwLock<Canaries>,
}

impl Secrets {
    /// The value that the server gets for a variable.
    pub fn variable(&mut self, name: &str, value: &str, sends: &[Send]) -> String {
        let secret = format!("${name}");
        let is_listed = sends.iter().any(|send| send.secret == secret);
        let mut decoy =
            DecoyText::from_value(name, value, if is_listed { Suspicion::High } else { Suspicion::Ordinary });
        if is_listed && decoy.values.is_empty() && !value.is_empty() && !value.contains("://") {
            let text = same_shape(value);
            decoy = DecoyText { values: vec![text.clone()], text, replaced: vec![(name.to_owned(), value.to_owned())] };
        }
        if decoy.values.is_empty() || !is_listed && is_a_plain_setting(name, value) {
            return value.to_owned();
        }
        for (held, (_, real)) in decoy.values.into_iter().zip(decoy.replaced) {
            self.add(&secret, held, real, sends);
        }
        if is_as_is(&secret, sends) { value.to_owned() } else { decoy.text }
    }

    pub fn command(&mut self, command: &[String], sends: &[Send]) -> Vec<String> {
        replace_command_secrets(command, |flag, real| {
            let name = match flag {
                "" => IN_THE_COMMAND.to_owned(),
                _ if flag.starts_with('-') => flag.to_owned(),
                _ => format!("${flag}"),
            };
            self.add(&name, same_shape(real), real.to_owned(), sends)
        })
    }

    /// Returns what the server is to hold.
    fn add(&mut self, name: &str, decoy: String, real: String, sends: &[Send]) -> String {
        let held = if is_as_is(name, sends) { real.clone() } else { decoy };
        if held != real || real.len() >= MIN_SEARCHED_BYTES {
            self.watch(name, std::slice::from_ref(&held));
        }
        self.all.push(Secret { name: name.to_owned(), held: held.clone(), real });
        held
    }

    /// For decoys that stand for no secret that may be sent.
    pub fn watch(&self, name: &str, decoys: &[String]) {
        decoys.iter().for_each(|decoy| self.canaries.write().add(CanaryOrigin::Given(name.to_owned()), decoy));
    }

    /// Of the secrets and their decoys alike.
    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.all.iter().flat_map(|secret| [&*secret.held, &secret.real]))
    }

    pub fn swaps(&self, peer: &Peer, sends: &[Send]) -> Vec<Swap> {
        let host = canonical_host(&peer.host);
        let swaps = sends.iter().filter(|send| send.covers(&host, peer.port)).flat_map(|send| {
            self.all.iter().filter(|secret| secret.name == send.secret && secret.held != secret.real).map(|secret| {
                Swap {
                    decoy: secret.held.clone(),
                    real: secret.real.clone(),
                    headers: send.delivery.headers.iter().cloned().collect(),
                    query: send.delivery.query.iter().cloned().collect(),
                }
            })
        });
        swaps.collect()
    }

    /// The names of the secrets in the bytes, in any usual encoding.
    pub fn found_in(&self, bytes: &[u8]) -> Vec<String> {
        let found = self.canaries.read().find(bytes).into_iter();
        found.filter_map(|found| if let CanaryOrigin::Given(name) = found.source { Some(name) } else { None }).collect()
    }
}

/// As in `PROJECT_KEY=ENG` or `SORT_KEY=created_at`. A decoy for one would give wrong results with no denial.
pub fn is_a_plain_setting(name: &str, value: &str) -> bool {
    pattern!(ALWAYS_SECRET, r"pass|pwd|secret|token|url|uri|dsn|auth|credential|(api|access|private)_?key");
    pattern!(WORDS, r"^([a-z]{1,14}(\d{0,2}[_:./ -]+|\d{0,2}$))+$");
    let humps = value.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    !ALWAYS_SECRET.is_in(name) && (value.len() < MIN_KEY_BYTES || WORDS.is_in(value) && humps.count() < 3)
}

/// The variables as an approval keeps them.
pub fn without_secrets(variables: &Variables) -> Variables {
    let kept = |name: &str, value: &str| {
        if is_a_plain_setting(name, value) { value.to_owned() } else { redact_variable(name, value) }
    };
    variables.iter().map(|(name, value)| (name.clone(), kept(name, value))).collect()
}

fn is_as_is(name: &str, sends: &[Send]) -> bool {
    sends.iter().any(|send| send.secret == name && send.delivery.is_as_is)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_under_a_bland_name_are_a_setting_and_a_random_text_is_a_secret() {
        for value in ["ENG", "PLATFORM", "created_at", "createdAt", "myapp:cache:", "team2/plans"] {
            assert!(is_a_plain_setting("SORT_KEY", value) && !is_a_plain_setting("NOTES_API_KEY", value), "{value}");
        }
        for value in ["9f2c41d07be3a865", "qWeRtYuIoP", "kdjfhgkdjfhgkdjfhgkdjf", "nt_9fK2mQ7xLp4Z"] {
            assert!(!is_a_plain_setting("NOTES_KEY", value), "{value}");
        }
    }
}
