//! Takes an image from the user's own engine, which is asked only to describe and to save it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use oci_client::Reference;
use serde_json::Value;
use tokio::process::Command;

use super::cache::unusable;
use super::digest::Verifier;
use super::source::full_name;
use super::{ImageError, refused};
use crate::sandbox::Host;
use crate::text::paths::file_name;

const INSPECT_TIMEOUT: Duration = Duration::from_secs(20);
const SAVE_TIMEOUT: Duration = Duration::from_secs(1800);

pub struct Stored {
    program: PathBuf,
    name: String,
    pub id: Option<String>,
    /// Its digest in the registry. An image that was built here has none.
    pub published_digest: Option<String>,
}

/// `None` if the engine is not installed, does not answer, or lacks the image.
pub async fn find(engine: &str, name: &str, reference: &Reference, host: &Host) -> Option<Stored> {
    // A relative folder would be in a project, which may be a stranger's.
    let folders: Vec<&str> = host.path().split(':').filter(|folder| folder.starts_with('/')).collect();
    let program = host.find_program(engine, &folders.join(":")).filter(|_| !folders.is_empty())?;
    let output = run(&program, &["image", "inspect", name], Stdio::piped(), INSPECT_TIMEOUT).await.ok()?;
    tracing::debug!(engine, found = output.status.success(), "asked the local engine");
    let described: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let described = &described[0];
    let listed = described["RepoDigests"].as_array().into_iter().flatten();
    let listed = listed.filter_map(|name| name.as_str()?.parse::<Reference>().ok());
    let digests = listed.filter(|known| full_name(known) == full_name(reference));
    let digests = digests.filter_map(|known| known.digest().map(String::from)).filter(|own| Verifier::new(own).is_ok());
    // Podman lists the digests of both the list and the platform, and says by which it pulled.
    let published_digest = digests.min_by_key(|own| (reference.digest() != Some(own), described["Digest"] != **own));
    let id = described["Id"].as_str().map(String::from);
    // Given no tag, Docker would save every tag of the name.
    let is_an_id = id.as_ref().is_some_and(|id| id.trim_start_matches("sha256:").starts_with(name));
    let name =
        if is_an_id || file_name(name).contains([':', '@']) { name.to_owned() } else { format!("{name}:latest") };
    output.status.success().then_some(Stored { program, name, id, published_digest })
}

impl Stored {
    pub async fn save(&self, file: &Path) -> Result<(), ImageError> {
        let output = File::create(file).map_err(unusable)?;
        let cause = match run(&self.program, &["save", &self.name], output.into(), SAVE_TIMEOUT).await {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => {
                String::from_utf8_lossy(&output.stderr).trim().lines().last().unwrap_or("it failed").to_owned()
            }
            Err(cause) => cause.to_string(),
        };
        let problem = format!("`{} save` did not give the image: {cause}", self.program.display());
        refused(problem, "add `--pull always` after `run`, to fetch it from its registry")
    }
}

async fn run(program: &Path, arguments: &[&str], stdout: Stdio, limit: Duration) -> std::io::Result<Output> {
    let mut command = Command::new(program);
    let child = command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    tokio::time::timeout(limit, child.wait_with_output()).await?
}
