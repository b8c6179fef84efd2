//! One machine's share of a list.

use sha2::{Digest, Sha256};

#[derive(Clone, Copy)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    /// N/N is 0/N, so that both 0 to N-1 and 1 to N cover the list.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers: Option<(u64, u64)> =
            text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
        match numbers {
            Some((index, count @ 1..)) if index <= count => Ok(Self { index: index % count, count }),
            _ => Err("it must be I/N, as in 2/3, with I at most N"),
        }
    }
}

impl Shard {
    /// Decided by the name alone, so a server stays in its shard whatever else the list holds, and in every release.
    pub fn holds(self, name: &str) -> bool {
        let hash = Sha256::digest(name);
        hash.first_chunk().is_some_and(|start| u64::from_be_bytes(*start) % self.count == self.index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_is_in_one_shard_however_they_are_counted() {
        for name in ["memory", "git", "time", ""] {
            for first in [0, 1] {
                let holders =
                    (first..first + 3).filter(|index| format!("{index}/3").parse::<Shard>().unwrap().holds(name));
                assert_eq!(holders.count(), 1);
            }
        }
        // The SHA-256 of "abc" starts with ba7816bf8f01cfea.
        assert!(Shard { index: 0xba78_16bf_8f01_cfea % 1000, count: 1000 }.holds("abc"));
        assert!(["4/3", "1/0", "0/0", "1", "-1/3"].iter().all(|text| text.parse::<Shard>().is_err()));
    }
}
