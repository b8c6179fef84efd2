//! `docker run` and the like: fetches and unpacks an image, so that the sandbox can run it. No engine runs anything.
//!
//! `command` reads the engine's flags. The image comes from a `registry`, a local `engine` or an `archive`, and
//! `unpack` puts its layers into the `cache`.

mod archive;
mod cache;
mod command;
mod compression;
mod digest;
mod engine;
mod fetch;
mod later_user;
mod manifest;
mod registry;
mod source;
mod unpack;
mod variables;
mod volumes;

pub use command::{Run, parse};
pub use unpack::Unpacker;

use crate::model::observation::Package;
use crate::sandbox::{Container, Host, Request};
use crate::text::paths::absolute;
use crate::text::{escape_control, shorten};

#[derive(Debug, thiserror::Error)]
#[error("{}\nhelp: {help}", escape_control(&shorten(problem, 600)))]
pub struct ImageError {
    problem: String,
    help: String,
}

impl PreparedImage {
    /// Its entry in the cache.
    pub fn entry(&self) -> Option<std::path::PathBuf> {
        self.request.container.as_ref()?.root.parent().map(Into::into)
    }
}

impl ImageError {
    fn new(problem: impl Into<String>, help: impl Into<String>) -> Self {
        Self { problem: problem.into(), help: help.into() }
    }

    fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::new(format!("the image is damaged: {cause}"), "fetch or save it again, or else tell its publisher")
    }
}

fn refused<T>(problem: impl Into<String>, help: impl Into<String>) -> Result<T, ImageError> {
    Err(ImageError::new(problem, help))
}

/// What fetching may use.
pub struct Fetcher<'a> {
    pub host: &'a Host,
    /// Trusted besides the system's.
    pub certificates: &'a [reqwest::Certificate],
    /// A config may be a stranger's, so the files of logins that its command names are not used: they name programs.
    pub is_typed_by_user: bool,
    pub announce: &'a dyn Fn(&str),
    /// The entry of the cache that was approved, which then stands for the image's name.
    pub approved: Option<(&'a std::path::Path, &'a Package)>,
}

pub struct PreparedImage {
    pub request: Request,
    pub package: Package,
    /// The repository, and the words that the user gives its program.
    pub server_words: Vec<String>,
    /// The user that it changes to, if it starts as root by its own choice.
    pub later_user: Option<String>,
}

/// `request`, for the image's program in place of the engine.
pub async fn prepare(run: &Run, request: &Request, fetcher: &Fetcher<'_>) -> Result<PreparedImage, ImageError> {
    let passed = variables::passed(&run.variables, request, fetcher.host)?;
    let (image, package) = fetch::image(run, fetcher).await?;
    let config = image.config.config.unwrap_or_default();
    let users_words = [run.entry_point.clone().unwrap_or_default(), run.arguments.clone()].concat();
    let mut command = match &run.entry_point {
        Some(_) => Vec::new(),
        None if run.arguments.is_empty() => [config.entrypoint, config.cmd].into_iter().flatten().flatten().collect(),
        None => config.entrypoint.unwrap_or_default(),
    };
    let own_words = command.len();
    command.extend(users_words.clone());
    if command.first().is_none_or(String::is_empty) {
        return refused("the image names no program to run", "give the server's command after the image");
    }
    let own_folder = absolute("/", &config.working_dir.unwrap_or_default());
    let assignments = config.env.iter().flatten().filter_map(|assignment| assignment.split_once('='));
    let container = Container {
        root: image.root,
        variables: assignments.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        user: run.user.clone().or(config.user).unwrap_or_default(),
        working_folder: absolute(&own_folder, run.working_folder.as_deref().unwrap_or_default()),
        volumes: run.volumes.iter().map(|volume| volume.on(fetcher.host)).collect(),
        own_volumes: config.volumes.unwrap_or_default().into_iter().map(|(folder, _)| folder).collect(),
        own_words,
        withheld_secrets: run.login.iter().map(|(_, password)| password.clone()).collect(),
        passed,
    };
    let is_for_server = |name: &String| {
        let is_passed = container.passed.iter().any(|(passed, _)| passed == name);
        fetcher.is_typed_by_user || is_passed || !variables::is_for_engine(name)
    };
    let variables = request.variables.clone().into_iter().filter(|(name, _)| is_for_server(name)).collect();
    let repository = run.source.repository().unwrap_or(&package.name).to_owned();
    let is_root = run.user.is_none() && later_user::is_root(&container.user);
    let later_user = is_root.then(|| later_user::find(&container, &command)).flatten();
    let request = Request { command, variables, container: Some(container), ..request.clone() };
    Ok(PreparedImage { request, package, server_words: [vec![repository], users_words].concat(), later_user })
}
