//! Runs the user's npm, with settings that keep it from running a package's code.

use std::fs;
use std::path::Path;

use super::settings::Settings;
use crate::packages::downloader::{Job, Outcome, explain_failure};
use crate::packages::{Downloader, PackageError};
use crate::text::pattern::pattern;

const SAFE_SETTINGS: &[(&str, &str)] = &[
    ("npm_config_ignore_scripts", "true"),
    // Older versions run a folder's or a repository's `prepare` script regardless, and lack the two settings after.
    ("npm_config_script_shell", "/bin/true"),
    ("npm_config_git", "/bin/false"),
    ("npm_config_allow_git", "none"),
    ("npm_config_allow_remote", "none"),
    ("npm_config_install_links", "true"),
    ("npm_config_install_strategy", "hoisted"),
    ("npm_config_package_lock", "true"),
    ("npm_config_save", "true"),
    ("npm_config_lockfile_version", "3"),
    ("npm_config_bin_links", "true"),
    ("npm_config_global", "false"),
    // The server may get another Node than the one that runs npm.
    ("npm_config_engine_strict", "false"),
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_fetch_retries", "1"),
    ("npm_config_fetch_retry_mintimeout", "1000"),
    ("npm_config_prefer_online", "true"),
    ("npm_config_logs_max", "0"),
];

/// Older versions need no Git for a commit on a forge, and then start a second npm inside its files, to prepare it.
const GUARD: &str = "if (process.env._PACOTE_NO_PREPARE_) process.exit(1);\n";

pub struct Client<'a> {
    pub downloader: &'a Downloader<'a>,
    pub settings: Settings,
}

impl Client<'_> {
    /// What decides where a name is fetched from, for a cache's key.
    pub fn registries(&self) -> String {
        format!("{:?} {}", self.settings.options, self.downloader.registry_settings(&self.settings.files))
    }

    /// Installs `specs` in a new folder.
    pub async fn install(&self, folder: &Path, specs: &[String]) -> Result<(), PackageError> {
        fs::write(folder.join("package.json"), r#"{"name": "audit", "private": true}"#)?;
        check(&self.install_logged(folder, specs, false).await?)
    }

    /// With a log that names each package that is asked for.
    pub async fn install_logged(
        &self,
        folder: &Path,
        words: &[String],
        only_resolves: bool,
    ) -> Result<Outcome, PackageError> {
        let mode = format!("--package-lock-only={only_resolves}");
        self.attempt(folder, &["install", "--ignore-scripts", "--loglevel=silly", "--color=false", &mode], words).await
    }

    pub async fn attempt(&self, folder: &Path, verb: &[&str], words: &[String]) -> Result<Outcome, PackageError> {
        let downloads = self.downloader.cache.downloads()?;
        let guard = downloads.join("no-preparing.cjs");
        if !guard.exists() {
            let draft = tempfile::NamedTempFile::new_in(&downloads)?;
            fs::write(&draft, GUARD)?;
            draft.persist(&guard).map_err(std::io::Error::from)?;
        }
        let mut variables: Vec<_> = SAFE_SETTINGS.iter().map(|(name, value)| (*name, value.to_string())).collect();
        variables.push(("npm_config_cache", downloads.join("npm").display().to_string()));
        variables.push(("NODE_OPTIONS", format!("--require {}", serde_json::json!(guard.to_string_lossy()))));
        let start = ["npm"].iter().chain(verb).map(|word| word.to_string());
        let options = self.settings.options.iter().map(|(name, value)| format!("--{name}={value}"));
        let command = start.chain(options).chain(words.iter().cloned()).collect();
        self.downloader.attempt(Job { command, folder, variables, settings: self.settings.files.clone() }).await
    }
}

pub fn check(outcome: &Outcome) -> Result<(), PackageError> {
    pattern!(LOG, r"^npm (silly?|verb(ose)?|http|info|timing|warn)\b");
    let lines = outcome.stdout.lines().chain(outcome.stderr.lines()).filter(|line| !LOG.is_in(line));
    if outcome.succeeded { Ok(()) } else { explain_failure("npm", &lines.collect::<Vec<_>>().join("\n")) }
}
