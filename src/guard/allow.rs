//! Turns a denial into the narrowest entry of a policy that allows it.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};

use super::denial::Denial;
use super::log::Record;
use super::protected;
use crate::model::behavior::Kind;
use crate::policy;
use crate::sandbox::Host;
use crate::secrets::files::is_in_private_folder;
use crate::secrets::values::REDACTED;
use crate::text::escape_control;

pub struct Allowing {
    pub policy: PathBuf,
    /// As it will stand in the policy.
    pub entry: String,
    keys: Vec<String>,
    kind: Kind,
    object: String,
}

/// The list of a policy that would allow it, or why `guard allow` does not.
pub(super) fn list_for(denial: &Denial, host: &Host) -> anyhow::Result<Kind> {
    let never = || format!("the guard {}, and `guard allow` never grants that", denial.what());
    let (kind, object) = (denial.kind.list().with_context(never)?, &denial.object);
    // The server chose the name, and a policy would read these as wildcards.
    let is_plain = !object.trim_start_matches("**/").contains(['*', '{', '…'])
        && !object.contains(REDACTED)
        && object.trim() == object;
    ensure!(is_plain, "the guard {}, which is no plain name", denial.what());
    if !matches!(kind, Kind::Read | Kind::Write) || object.starts_with("**/") {
        return Ok(kind);
    }
    let path = host.absolute(object);
    let what = match kind {
        Kind::Write => protected::against_changes(&path),
        _ => protected::decoy(&path).map(|_| "a credential"),
    };
    let what = what.or(is_in_private_folder(&path.to_string_lossy()).then_some("a folder of credentials"));
    match what.or(host.is_too_wide(&path).then_some("a home or a shared folder")) {
        Some(what) => bail!("{} is {what}, and `guard allow` never grants that", escape_control(object)),
        None => Ok(kind),
    }
}

impl Allowing {
    pub fn of(Record { denial, source, .. }: &Record) -> anyhow::Result<Self> {
        let by_hand = |why| anyhow!("{why}\nhelp: if you mean it, edit {}", source.policy.display());
        let (kind, object) = (list_for(denial, &Host::current()?).map_err(by_hand)?, denial.object.clone());
        let server = ["servers", &source.server].into_iter().filter(|_| source.is_policy_shared);
        let list = denial.tool.as_deref().map_or(vec!["allow"], |tool| vec!["tools", tool]);
        let keys = server.chain(list).map(String::from).collect();
        let mut allowing = Self { policy: source.policy.clone(), entry: String::new(), keys, kind, object };
        allowing.entry = allowing.added_to("")?;
        Ok(allowing)
    }

    fn added_to(&self, text: &str) -> anyhow::Result<String> {
        let keys: Vec<&str> = self.keys.iter().map(String::as_str).collect();
        let added = policy::with_entry(text, &keys, self.kind, &self.object)?;
        crate::rules::parse_policy(&added, String::new()).map(|_| added)
    }

    pub fn save(&self) -> anyhow::Result<()> {
        let save = || -> anyhow::Result<()> {
            let (bytes, text) =
                (std::fs::read(&self.policy)?, crate::files::read_text(&self.policy, policy::MAX_FILE_BYTES)?);
            let added = self.added_to(&text)?;
            let added = if text.contains("\r\n") { added.replace("\r\n", "\n").replace('\n', "\r\n") } else { added };
            Ok(crate::files::replace(&self.policy, &crate::text::encode_like(&bytes, &added), 0o600)?)
        };
        save().with_context(|| format!("cannot add to the policy {}", self.policy.display()))
    }
}
