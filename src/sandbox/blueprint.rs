//! Plans a sandbox from a request.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::decoys::{Made, random};
use super::layout::Layout;
use super::masks::{self, Masks};
use super::needs::{Finder, Needs, Role};
use super::spec::{Files, Program, Spec};
use super::{Host, Request, SandboxError, Script, Variables, decoy_home, environment, landlock_rules, plan, trust};
use crate::model::gap::Gap;
use crate::model::observation::{DecoySource, Isolation, NetworkMode, Setting, Surroundings};
use crate::secrets::files::is_in_private_folder;
use crate::secrets::values::redact_variable;
use crate::text::hosts::{addresses_in, hosts_in};
use crate::text::pattern::pattern;

const MOST_CONFIGURED: usize = 500;
const MAX_MASKED_SECRETS: usize = 2_000;

/// A planned sandbox. Each launch gives a fresh one with the same decoys.
#[derive(Clone)]
pub struct Blueprint {
    pub(super) spec: Spec,
    pub surroundings: Surroundings,
    pub gaps: Vec<Gap>,
    /// The real values that decoys in files stand for. The server may still come by one, as from Git's history.
    pub masked_secrets: Vec<String>,
}

/// The server's own places, which are the host's paths only where it has a root of its own.
struct Places {
    scratch: Option<PathBuf>,
    home: PathBuf,
    temporary: PathBuf,
}

impl Places {
    fn new(host: &Host, request: &Request) -> Self {
        if request.isolation == Isolation::Full {
            return Self { scratch: None, home: host.home.clone(), temporary: "/tmp".into() };
        }
        let temporary = std::env::temp_dir();
        let scratch =
            temporary.canonicalize().unwrap_or(temporary).join(format!("session-{}", random("0123456789abcdef", 16)));
        let has_real_home = request.isolation == Isolation::None || request.download.is_some();
        let home = if has_real_home { host.home.clone() } else { scratch.join("home") };
        Self { temporary: scratch.join("tmp"), scratch: Some(scratch), home }
    }
}

impl Blueprint {
    /// The same sandbox and decoys. A variable that is set already stays as it is.
    pub fn with_variables(&self, added: impl Iterator<Item = (String, String)>) -> Self {
        let mut copy = self.clone();
        for (name, value) in added.filter(|(name, value)| !name.contains(['=', '\0']) && !value.contains('\0')) {
            copy.spec.variables.entry(name).or_insert(value);
        }
        copy
    }

    pub fn new(host: &Host, request: &Request) -> Result<Self, SandboxError> {
        Self::trusting(host, request, String::new)
    }

    /// `authority` gives the certificate that the server is to trust. It is asked last, so it can be made meanwhile.
    pub fn trusting(host: &Host, request: &Request, authority: impl FnOnce() -> String) -> Result<Self, SandboxError> {
        let places = Places::new(host, request);
        let (variables, mut decoys) = environment::variables(host, request, &places.home, &places.temporary);
        let (command, argument_decoys) = environment::command(request);
        decoys.extend(argument_decoys);
        let server = Script { command, folder: text(&host.working_folder), variables: Variables::new() };
        let program = |script: &Script| {
            let name = script.command.first().map_or("", String::as_str);
            let path = host.find_program(name, variables.get("PATH").map_or(host.path(), String::as_str));
            let path = text(&path.ok_or_else(|| SandboxError::CommandNotFound(name.to_owned()))?);
            let (command, variables) = (script.command.clone(), script.variables.clone());
            Ok(Program { path, command, folder: Path::new(&script.folder).into(), variables })
        };
        let mut programs = request.before.iter().map(program).collect::<Result<Vec<_>, SandboxError>>()?;
        let server = program(&server)?;
        let needs = find_needs(host, request, &variables, &server)?;
        programs.push(server);

        let has_landlock = matches!(request.isolation, Isolation::Full | Isolation::Restricted);
        let mut masks = if has_landlock { masks::find(&needs.paths) } else { Masks::default() };
        masks.files.retain(|path, _| request.download.as_ref().is_none_or(|it| !is_among(path, &it.settings)));
        let gaps = masks.gap().into_iter().collect();
        let replaced = masks.files.values().flat_map(|made| &made.replaced);
        let masked_secrets = replaced.map(|(_, real)| real.clone()).take(MAX_MASKED_SECRETS).collect();
        let workspace = workspace(request, &needs, &places);
        let mut own = decoy_files(request, &places);
        let grants =
            (request.isolation == Isolation::Restricted).then(|| landlock_rules::grants(&needs, &masks, request));
        if places.scratch.is_none() {
            own = std::mem::take(&mut masks.files).into_iter().chain(own).collect();
        }
        decoys.extend(own.iter().filter_map(|(path, made)| made.decoy(DecoySource::File(text(path)))));
        let inherited =
            variables.iter().filter(|(name, it)| !request.variables.contains_key(*name) && !it.starts_with('/'));
        let inherited = inherited.map(|(name, value)| (None, format!("{name}={value}")));
        let files = own.iter().map(|(path, made)| (path, &made.text)).chain(&masks.plain_settings);
        let files =
            files.filter(|(path, _)| path.starts_with(&host.working_folder) && host.working_folder != host.home);
        let texts: Vec<_> = inherited.chain(files.map(|(path, content)| (Some(text(path)), content.clone()))).collect();
        let configured = texts.iter().flat_map(|(_, text)| addresses_in(text)).take(MOST_CONFIGURED).collect();
        let settings = texts.iter().flat_map(|(file, text)| settings_in(text, file)).take(MOST_CONFIGURED).collect();
        let own =
            own.into_iter().map(|(path, made)| (path, made.text)).chain(trust::bundles(request, &needs, &authority()));
        let files = match &places.scratch {
            None => Files::Mounted(plan::plan(&Layout::new(host, request, &needs, &masks.hidden_folders, own).wishes)),
            Some(scratch) => Files::Shared {
                scratch: scratch.as_path().into(),
                contents: own.map(|(path, content)| (path.as_path().into(), content)).collect(),
                grants: grants.unwrap_or_default(),
            },
        };
        let surroundings = Surroundings {
            home: text(&places.home),
            working_folder: text(&host.working_folder),
            workspace: text(&workspace),
            decoys,
            configured,
            settings,
            ..what_was_given(request, &needs)
        };
        let Request { isolation, network, limits, .. } = *request;
        let spec =
            Spec { isolation, network, is_download: request.download.is_some(), limits, files, programs, variables };
        Ok(Self { spec, surroundings, gaps, masked_secrets })
    }

    pub fn refuses_connections(&self) -> bool {
        self.spec.isolation != Isolation::Full && self.spec.network == NetworkMode::Sealed
    }

    /// Whether the sandbox has a network of its own, which the auditor answers.
    pub fn has_own_network(&self) -> bool {
        self.spec.isolation == Isolation::Full && self.spec.network == NetworkMode::Sealed
    }
}

fn settings_in(text: &str, file: &Option<String>) -> impl Iterator<Item = Setting> {
    pattern!(ASSIGNMENT, r#"([\w.-]+)["']?[ \t]*[:=][ \t]*["']?([^\s"']+)"#);
    ASSIGNMENT.find_all(text).flat_map(|found| {
        let (name, value) = (found.value(), found.group(2).unwrap_or_default());
        hosts_in(value).map(|host| Setting { name: name.to_owned(), host, file: file.clone() })
    })
}

fn find_needs(host: &Host, request: &Request, variables: &Variables, server: &Program) -> Result<Needs, SandboxError> {
    let mut finder = Finder::new(host, variables);
    finder.add_working_folder();
    finder.add_command(Path::new(&server.path), &server.command[1..]);
    request.code.iter().for_each(|folder| finder.add_code(folder));
    request.variables.values().for_each(|value| finder.add_given(value));
    for path in &request.expose {
        let refuse = |reason: String| SandboxError::NotExposable { path: path.clone(), reason };
        let real = path.canonicalize().map_err(|error| refuse(error.to_string()))?;
        if host.is_too_wide(&real) || is_in_private_folder(&text(&real)) {
            return Err(refuse(
                "a home, a drive, a shared folder or a folder of credentials is never shown".to_owned(),
            ));
        }
        finder.add_given(&text(path));
    }
    for path in request.download.iter().flat_map(|download| &download.settings) {
        finder.add_given(&text(path));
    }
    Ok(finder.finish())
}

fn is_among(path: &Path, files: &[PathBuf]) -> bool {
    files.iter().any(|file| file.canonicalize().is_ok_and(|real| real == path))
}

/// The first folder that the user named, since many servers work nowhere else. Without overlays it cannot be written.
fn workspace(request: &Request, needs: &Needs, places: &Places) -> PathBuf {
    let is_usable = |folder: &&PathBuf| {
        let is_kernels = ["/proc", "/dev", "/sys"].iter().any(|kernel| folder.starts_with(kernel));
        request.isolation == Isolation::Full && folder.is_dir() && folder.parent().is_some() && !is_kernels
    };
    let parent = places.scratch.as_ref().filter(|scratch| !places.home.starts_with(scratch)).unwrap_or(&places.home);
    needs.given_paths.iter().find(is_usable).cloned().unwrap_or_else(|| parent.join("workspace"))
}

fn decoy_files(request: &Request, places: &Places) -> BTreeMap<PathBuf, Made> {
    let has_decoys = request.download.is_none() && request.isolation != Isolation::None;
    decoy_home::files().filter(|_| has_decoys).map(|(name, made)| (places.home.join(name), made)).collect()
}

fn what_was_given(request: &Request, needs: &Needs) -> Surroundings {
    let folders = |roles: &[Role]| needs.paths.iter().filter(|it| roles.contains(it.1)).map(|it| text(it.0)).collect();
    let redacted = |(name, value): (&String, &String)| (name.clone(), redact_variable(name, value));
    Surroundings {
        entry_point: text(&needs.entry_point),
        code_folders: folders(&[Role::Code]),
        runtime_folders: folders(&[Role::Searched, Role::System, Role::Runtime]),
        given_paths: needs.given_paths.iter().map(|path| text(path)).collect(),
        given_variables: request.variables.iter().map(redacted).collect(),
        ..Surroundings::default()
    }
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
