//! Turns an audit into what the guard holds a server to, and stores it.

use std::path::PathBuf;

use anyhow::Context;

use super::code::Code;
pub use super::draft::Draft;
use super::launch::Command;
use super::pin::Pin;
use super::secrets::without_secrets;
use super::setup::Settings;
use super::store::{Approval, make_private_folder};
use crate::model::behavior::{ARGUMENT, GIVEN, Kind, ROOTS};
use crate::model::manifest::Manifest;
use crate::model::observation::Observation;
use crate::model::report::Report;
use crate::packages::Installation;
use crate::policy::{self, Policy};
use crate::sandbox::{Variables, made_up_secret};
use crate::secrets::values::REDACTED;
use crate::text::paths::with_tilde;
use crate::text::{listed, sha256};

const MAX_NAMED_TOOLS: usize = 4;

/// An approval that the user has yet to agree to.
pub struct Proposal<'a> {
    settings: &'a Settings,
    observation: &'a Observation,
    approval: Approval,
    text: String,
    policy: Policy,
}

impl Settings {
    fn approval(&self) -> anyhow::Result<Approval> {
        self.store.approval(self.name.as_deref(), self.command.identity())
    }

    /// Takes on the folder of an earlier approval, and returns its variables, with made-up secrets. The real ones are
    /// in a client's config, and an audit without them would draft a policy that lacks them.
    pub fn recall_approval(&mut self) -> anyhow::Result<Variables> {
        let Approval { variables, working_folder, .. } = self.approval()?;
        let identity = self.command.identity();
        let moved = Command { folder: self.command.folder.clone().or(working_folder), ..self.command.clone() };
        if moved.folder.as_ref().is_some_and(|folder| folder.is_dir()) && moved.identity() == identity {
            self.command = moved;
        }
        let filled =
            |(name, value): (String, String)| (name.clone(), value.replace(REDACTED, &made_up_secret(&name).text));
        Ok(variables.into_iter().map(filled).collect())
    }
}

impl<'a> Proposal<'a> {
    /// A stored policy that the user has added to is kept, and gets what the draft has besides.
    pub fn new(
        settings: &'a Settings,
        observation: &'a Observation,
        report: &Report,
        draft: &Draft,
        given: &Variables,
    ) -> anyhow::Result<Self> {
        let mut approval = settings.approval()?;
        (approval.variables, approval.working_folder) =
            (without_secrets(given), Some(settings.command.host()?.working_folder));
        let (uses, sends) = (draft.uses.clone(), draft.sends.clone());
        let drafted = policy::draft(&[policy::ServerDraft { name: None, report: report.clone(), uses, sends }]);
        let path = approval.policy();
        let context = || format!("cannot read the policy {}", path.display());
        let stored = path
            .exists()
            .then(|| crate::files::read_text(&path, policy::MAX_FILE_BYTES))
            .transpose()
            .with_context(context)?;
        let edited = stored.filter(|stored| sha256(stored) != approval.draft_sha256);
        approval.draft_sha256 = sha256(&drafted);
        let text = edited
            .map_or(Ok(drafted.clone()), |edited| policy::with_entries_of(&edited, &drafted))
            .with_context(context)?;
        let policy = crate::rules::parse_policy(&text, path.display().to_string()).with_context(context)?;
        Ok(Self { settings, observation, approval, text, policy })
    }

    /// What the server may then do, as rows of a topic and a sentence.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let Observation { package, manifest, .. } = self.observation;
        let counted = |items: &[_], noun| crate::text::counted(items.len(), noun);
        let declares = format!(
            "{}, {} and {}; any change is withheld",
            counted(&manifest.tools, "tool"),
            counted(&manifest.prompts, "prompt"),
            counted(&manifest.resources, "resource")
        );
        let mut rows = vec![("offer", declares)];
        if !self.observation.was_watched() {
            return [rows, vec![("do", "anything: it runs elsewhere, so only its messages are guarded".to_owned())]]
                .concat();
        }
        let code = package.as_ref().map(|package| format!("{} {}, from the cache", package.name, package.version));
        rows.extend(code.map(|code| ("be", code)));
        let lists = [
            (Kind::Read, "read", "its code, the system, and what it may change"),
            (Kind::Write, "change", "only its private home"),
            (Kind::Hosts, "reach", "no host"),
            (Kind::Programs, "run", "the system's programs, inside the same sandbox"),
        ];
        for (kind, topic, nothing) in lists {
            let entries = self.entries(kind);
            rows.extend(entries.is_empty().then(|| (topic, nothing.to_owned())));
            rows.extend(entries.into_iter().map(|entry| (topic, entry)));
        }
        let files = self.entries(Kind::Secrets).into_iter().filter(|entry| entry.contains('/'));
        rows.extend(files.map(|file| ("hold", format!("the secrets in {file}, given as they are"))));
        let allowance = self.policy.allowance_of(self.observation);
        for send in allowance.sends() {
            let hosts = listed(send.hosts.iter().map(|host| &host.text), usize::MAX);
            rows.push(match send.delivery.is_as_is {
                true => ("hold", format!("{}, given as it is: it signs with it, or sends it in a body or over another protocol, to {hosts}", send.secret)),
                false => ("send", format!("{} to {hosts}, {}; it holds only a decoy", send.secret, send.delivery)),
            });
        }
        let secrets = self
            .approval
            .variables
            .iter()
            .filter(|(_, value)| value.contains(REDACTED))
            .map(|(name, _)| format!("${name}"));
        let unsent: Vec<String> = secrets.filter(|name| allowance.sends().all(|send| send.secret != *name)).collect();
        rows.extend(
            (!unsent.is_empty())
                .then(|| ("hold", format!("only a decoy for {}, which may go nowhere", listed(unsent, 10)))),
        );
        rows
    }

    fn entries(&self, kind: Kind) -> Vec<String> {
        let (surroundings, allowance) = (&self.observation.surroundings, self.policy.allowance_of(self.observation));
        let mut tools_of = std::collections::BTreeMap::<&str, Vec<&str>>::new();
        for (tool, list) in allowance.lists() {
            let patterns =
                list.patterns.iter().filter(|entry| entry.value.kind == kind).map(|entry| &*entry.value.text);
            let classes = list.classes.iter().filter(|class| class.value == kind).map(|_| "anything");
            patterns.chain(classes).for_each(|text| tools_of.entry(text).or_default().extend(tool));
        }
        let in_words = |(text, tools): (&str, Vec<&str>)| {
            let what = match text {
                GIVEN => listed(surroundings.given_paths.iter().map(|path| with_tilde(path, &surroundings.home)), 10),
                ARGUMENT => "what the call in hand names".to_owned(),
                ROOTS => "the folders that your client names as roots".to_owned(),
                _ => text.to_owned(),
            };
            if tools.is_empty() { what } else { format!("{what}, during {}", listed(tools, MAX_NAMED_TOOLS)) }
        };
        tools_of.into_iter().map(in_words).collect()
    }

    /// Returns the policy's path.
    pub async fn store(mut self, installation: Option<Installation>) -> anyhow::Result<PathBuf> {
        let observation = self.observation;
        self.approval.home = crate::pins::key(&Observation { is_named: false, ..observation.clone() });
        let endpoint = observation.endpoint.as_ref();
        self.approval.transport = Some(endpoint.map(|endpoint| endpoint.transport).unwrap_or_default());
        let listened = endpoint.filter(|endpoint| endpoint.listens_on.is_some());
        self.approval.path = listened.and_then(|endpoint| Some(url::Url::parse(&endpoint.url).ok()?.path().to_owned()));
        self.approval.code = None;
        if let Some(installation) = installation.filter(|installation| installation.is_lasting) {
            let (code, copy) = Code::of(installation, &self.settings.launcher(&self.approval)?).await?;
            code.keep(copy)?;
            self.approval.code = Some(code);
        }
        make_private_folder(&self.approval.folder)?;
        self.approval.save()?;
        let manifests = as_in_real_use(observation)?;
        let path = self.approval.policy();
        // The policy comes last, since it is what says that the server is approved.
        let saved = Pin::of(manifests.iter(), Some(self.approval.pin()))
            .save()
            .and_then(|()| crate::files::replace(&path, self.text.as_bytes(), 0o600));
        saved.with_context(|| format!("cannot write in {}", self.approval.folder.display()))?;
        Ok(path)
    }
}

/// Every listing that the audit judged, with the user's home in place of the audit's.
fn as_in_real_use(observation: &Observation) -> anyhow::Result<Vec<Manifest>> {
    let (audited, real) = (&observation.surroundings.home, crate::sandbox::Host::current()?.home);
    let moved = |manifest: &Manifest| {
        let text =
            serde_json::to_string(manifest).ok().filter(|_| audited.len() > 1 && !observation.is_of_an_image())?;
        serde_json::from_str(&text.replace(audited, &real.to_string_lossy())).ok()
    };
    Ok(observation.listings().map(|manifest| moved(manifest).unwrap_or_else(|| manifest.clone())).collect())
}
