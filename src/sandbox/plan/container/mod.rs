//! Plans a sandbox whose root is an image. Of the host it has only the volumes, and it inherits no variable.
//!
//! `account` finds the user, `volumes` what is shown of the host, and `layout` what is where in the image.

mod account;
mod layout;
mod volumes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::account::Account;
use self::layout::Layout;
use super::file_tree::{self, FRESH_FOLDERS, HOST_NAME};
use super::stage_config::{FileSystem, ImageRoot, Program, RawPath, StageConfig};
use super::{MAX_MASKED_SECRETS, SandboxPlan, ca_bundles, configured_hosts, environment, masks, mount_steps, text};
use crate::model::fixture::STUB_FOLDER;
use crate::model::observation::{Decoy, DecoySource, Surroundings};
use crate::sandbox::decoys::{DecoyText, templates};
use crate::sandbox::{Container, Host, Request, SandboxError, Script, Variables};
use crate::secrets::files::{Reach, store_of};
use crate::secrets::values::{Suspicion, is_secret_name, redact_variable};

/// An engine's default.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Servers look for it to learn that `localhost` is not the user's machine.
const CONTAINER_MARKER: &str = "/.dockerenv";

pub fn plan(
    host: &Host,
    request: &Request,
    container: &Container,
    authority: impl FnOnce() -> String,
) -> Result<SandboxPlan, SandboxError> {
    let volumes = volumes::plan(host, request, container)?;
    let mut layout = Layout::new(container, &volumes);
    let Passed { variables: set, mut decoys, mut secrets } = passed(request, container);
    let mut variables = container.variables.clone();
    variables.extend(set.clone());
    let (given, first_given_word) = match request.is_from_manifest {
        true => (request.variables.clone(), usize::MAX),
        false => (set, container.own_words.max(1)),
    };
    let account = Account::find(&layout, &container.user, variables.get("HOME"))?;
    let home = account.home.clone();
    for (name, value) in [("PATH", PATH), ("HOSTNAME", HOST_NAME)] {
        variables.entry(name.to_owned()).or_insert(value.to_owned());
    }
    variables.insert("HOME".to_owned(), text(&home));
    environment::plant(request, &variables.clone(), &mut variables, &mut decoys);
    variables.extend(ca_bundles::variables(request, ""));

    let (command, argument_decoys) = environment::command(request);
    decoys.extend(argument_decoys);
    let program = layout.program(command.first().map_or("", String::as_str), &variables["PATH"])?;
    let entry_point = layout.entry_point(&command, &variables["PATH"]).unwrap_or_else(|| program.clone());
    let given_paths = layout.given_paths(command.iter().skip(first_given_word).chain(given.values()), &entry_point);
    if request.has_own_network() {
        variables.entry("PATH".to_owned()).and_modify(|path| *path = format!("{path}:{STUB_FOLDER}"));
    }

    let mut masks = masks::find(&volumes.shown.paths);
    let covers = std::mem::take(&mut masks.files);
    let mut decoy_files = home_decoys(&layout, &home);
    decoy_files.extend(volumes.decoys.iter().map(|(path, template)| (path.clone(), templates::fill(template))));
    decoy_files.retain(|path, _| !layout.is_from_host(path) || layout.on_host(path).is_some_and(|own| !own.exists()));
    let covered = covers.iter().flat_map(|(path, decoy)| volumes.targets_of(path).map(move |path| (path, decoy)));
    let all_decoy_files = covered.chain(decoy_files.iter().map(|(path, decoy)| (path.clone(), decoy)));
    decoys.extend(all_decoy_files.filter_map(|(path, decoy)| decoy.decoy(DecoySource::File(text(&path)))));
    secrets.extend(covers.values().flat_map(|decoy| &decoy.replaced).map(|(_, real)| real.clone()));
    secrets.truncate(MAX_MASKED_SECRETS);

    // What the image says of hosts is the server's own word, so only the user's files count.
    let users_files = covers.iter().map(|(path, decoy)| (path, &decoy.text)).chain(&masks.plain_settings);
    let users_files = users_files.flat_map(|(path, body)| volumes.targets_of(path).map(move |path| (path, body)));
    let in_project = users_files.filter(|(path, _)| path.starts_with(&layout.working_folder));
    let (configured, settings) =
        configured_hosts(in_project.map(|(path, body)| (Some(text(&path)), body.clone())).collect());
    let surroundings = Surroundings {
        home: text(&home),
        working_folder: text(&layout.working_folder),
        workspace: text(&layout.workspace(&given_paths).unwrap_or_else(|| home.join("workspace"))),
        entry_point: text(&entry_point),
        code_folders: layout.code_folders(&entry_point, &home).iter().map(|path| text(path)).collect(),
        runtime_folders: layout.runtime_folders(&home).iter().map(|path| text(path)).collect(),
        given_paths: given_paths.iter().map(|path| text(path)).collect(),
        given_variables: given.iter().map(|(name, value)| (name.clone(), redact_variable(name, value))).collect(),
        decoys,
        configured,
        settings,
        ..Surroundings::default()
    };

    let mut files: BTreeMap<PathBuf, String> =
        decoy_files.into_iter().map(|(path, decoy)| (path, decoy.text)).collect();
    let system_files = file_tree::network_settings(request.network).into_iter().chain(account.passwd_file());
    let system_files = system_files.chain([(CONTAINER_MARKER, String::new())]);
    files.extend(system_files.map(|(path, content)| (layout.resolve(Path::new(path)), content)));
    if request.has_own_network() {
        let authority = authority();
        files.extend(layout.certificate_bundles().into_iter().map(|bundle| (bundle, authority.clone())));
    }
    files.retain(|path, _| !layout.mounts.iter().any(|(_, target)| target == path));
    let fresh: Vec<PathBuf> = FRESH_FOLDERS.iter().map(|folder| layout.resolve(Path::new(folder))).collect();
    let declared: Vec<PathBuf> = container.own_volumes.iter().map(|folder| layout.resolve(Path::new(folder))).collect();
    layout.folders.extend(fresh.into_iter().chain(declared).chain([home, layout.working_folder.clone()]));

    let raw = |path: &PathBuf| RawPath::from(path.as_path());
    let image = ImageRoot {
        lower: raw(&container.root),
        ids: account.ids,
        mounts: layout.mounts.iter().map(|(source, target)| (raw(source), raw(target))).collect(),
        folders: layout.folders.iter().map(raw).collect(),
        files: files.into_iter().map(|(path, content)| (raw(&path), content)).collect(),
    };
    let covers = covers.into_iter().map(|(path, decoy)| (path, decoy.text));
    let steps = mount_steps::plan(&file_tree::plan(host, request, &volumes.shown, &masks, covers));
    let script = Script { command, folder: text(&layout.working_folder), variables: Variables::new() };
    let &Request { isolation, network, limits, .. } = request;
    tracing::debug!(?network, volumes = image.mounts.len(), "planned a sandbox for an image");
    let config = StageConfig {
        isolation,
        network,
        is_download: false,
        limits,
        files: FileSystem::Mounted(steps),
        image: Some(image),
        programs: vec![Program { path: text(&program), script }],
        variables,
        clock: None,
        guard: None,
    };
    let gaps = masks.gap().into_iter().chain(volumes.gaps.clone()).collect();
    Ok(SandboxPlan { config, surroundings, gaps, masked_secrets: secrets, browser: None, monitor: None })
}

/// The variables that the user gives, the decoys among them, and the real secrets that those replace.
struct Passed {
    variables: Variables,
    decoys: Vec<Decoy>,
    secrets: Vec<String>,
}

fn passed(request: &Request, container: &Container) -> Passed {
    let (variables, secrets) = (request.variables.clone(), container.withheld_secrets.clone());
    let mut passed = Passed { variables, decoys: Vec::new(), secrets };
    // Of two values the later counts, and both may be secrets.
    for (name, value) in container.passed.iter().rev() {
        let decoy = match value {
            Some(value) => DecoyText::from_value(name, value, Suspicion::High),
            None if is_secret_name(name) => environment::made_up_secret(name),
            None => continue,
        };
        passed.secrets.extend(decoy.replaced.iter().map(|(_, real)| real.clone()));
        if !passed.variables.contains_key(name) {
            // A manifest may ask for any variable, so the user did not choose to pass it.
            let source = if request.is_from_manifest { DecoySource::Variable } else { DecoySource::Argument };
            passed.decoys.extend(decoy.decoy(source(name.clone())));
            passed.variables.insert(name.clone(), decoy.text);
        }
    }
    passed
}

/// The image keeps its own profiles and settings, which it may need in order to start.
fn home_decoys(layout: &Layout<'_>, home: &Path) -> BTreeMap<PathBuf, DecoyText> {
    let is_wanted = |(path, decoy): &(PathBuf, DecoyText)| {
        let is_a_credential = store_of(&text(path)).is_some_and(|store| store.reach != Reach::Settings);
        is_a_credential && !decoy.values.is_empty() || !layout.on_host(path).is_some_and(|own| own.exists())
    };
    templates::files().map(|(name, decoy)| (home.join(name), decoy)).filter(is_wanted).collect()
}
