//! The user's login for a registry, from Docker's and Podman's files and the credential helpers that those name.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError as Failure, DockerCredential, get_credential_from_reader};
use oci_client::Reference;

use crate::files;
use crate::images::Fetcher;
use crate::images::command::Run;
use crate::images::fetch::in_background;
use crate::images::source::full_name;

/// A helper may wait for the user to unlock a keychain.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);
/// The name under which Docker stores a login for Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// Looked up only once a registry asks for it.
pub struct Credentials {
    files: Vec<PathBuf>,
    /// The repository and each namespace above it, for which Podman can have a login of its own, and the registry.
    names: Vec<String>,
    login: tokio::sync::OnceCell<Option<DockerCredential>>,
    problem: OnceCell<String>,
}

impl Credentials {
    pub fn new(reference: &Reference, run: &Run, fetcher: &Fetcher<'_>) -> Self {
        let host = fetcher.host;
        let set = |name: &str| host.variables.get(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let docker = set("DOCKER_CONFIG").unwrap_or(host.home.join(".docker")).join("config.json");
        let folders =
            set("XDG_RUNTIME_DIR").into_iter().chain([set("XDG_CONFIG_HOME").unwrap_or(host.home.join(".config"))]);
        let mut files: Vec<PathBuf> = set("REGISTRY_AUTH_FILE")
            .into_iter()
            .chain(folders.map(|folder| folder.join("containers/auth.json")))
            .collect();
        files.insert(if run.engine == "podman" { files.len() } else { 0 }, docker);
        let named = run.login_files.iter().filter(|_| fetcher.is_typed_by_user).map(|path| host.absolute(path));
        let whole = full_name(reference);
        let mut names: Vec<String> = whole.rmatch_indices('/').map(|(end, _)| whole[..end].to_owned()).collect();
        names.insert(0, whole);
        names.extend((reference.registry() == "docker.io").then(|| DOCKER_HUB.to_owned()));
        let given = run.login.clone().map(|(user, password)| Some(DockerCredential::UsernamePassword(user, password)));
        let login = tokio::sync::OnceCell::new_with(given);
        Self { files: named.chain(files).collect(), names, login, problem: OnceCell::new() }
    }

    pub async fn get(&self) -> Option<&DockerCredential> {
        let look_up = async || {
            for file in &self.files {
                let (path, names) = (file.clone(), self.names.clone());
                match tokio::time::timeout(HELPER_TIMEOUT, in_background(move || in_file(&path, &names))).await {
                    Ok(Ok(None)) => {}
                    Ok(Ok(login)) => return login,
                    Ok(Err(cause)) => self.note(format!("{} gave no login: {cause}", file.display())),
                    Err(_) => self.note(format!("the credential helper in {} did not answer", file.display())),
                }
            }
            None
        };
        self.login.get_or_init(look_up).await.as_ref()
    }

    /// Kept for the error, if the pull fails.
    pub fn note(&self, problem: String) {
        self.problem.get_or_init(|| problem);
    }

    pub fn problem(&self) -> Option<&String> {
        self.problem.get()
    }
}

fn in_file(path: &std::path::Path, names: &[String]) -> Result<Option<DockerCredential>, String> {
    if !path.is_file() {
        return Ok(None);
    }
    let text = files::read_text(path, files::MAX_FILE_BYTES).map_err(|cause| cause.to_string())?;
    let name = names.iter().find(|name| text.contains(&format!("\"{name}\""))).or(names.last());
    match get_credential_from_reader(text.as_bytes(), name.map_or("", String::as_str)) {
        Ok(login) => Ok(Some(login)),
        Err(Failure::NoCredentialConfigured) => Ok(None),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("not found") => Ok(None),
        // What a helper prints may hold a secret.
        Err(Failure::HelperFailure { helper, .. }) => Err(format!("{helper} failed")),
        Err(Failure::HelperCommunicationError) => Err("its credential helper cannot be run".to_owned()),
        Err(other) => Err(other.to_string().to_lowercase()),
    }
}
