//! Runs the user's npm, with settings that keep it from running a package's code.

use std::path::Path;

use super::settings::Settings;
use crate::packages::downloader::{Job, Outcome, explain_failure};
use crate::packages::{Downloader, PackageError};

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
        std::fs::write(folder.join("package.json"), r#"{"name": "audit", "private": true}"#)?;
        let outcome = self.attempt(folder, &["install", "--ignore-scripts"], specs).await?;
        if outcome.succeeded { Ok(()) } else { explain_failure("npm", &(outcome.stdout + &outcome.stderr)) }
    }

    pub async fn attempt(&self, folder: &Path, verb: &[&str], words: &[String]) -> Result<Outcome, PackageError> {
        let mut variables: Vec<_> = SAFE_SETTINGS.iter().map(|(name, value)| (*name, value.to_string())).collect();
        variables.push(("npm_config_cache", self.downloader.cache.downloads()?.join("npm").display().to_string()));
        let start = ["npm"].iter().chain(verb).map(|word| word.to_string());
        let options = self.settings.options.iter().map(|(name, value)| format!("--{name}={value}"));
        let command = start.chain(options).chain(words.iter().cloned()).collect();
        self.downloader.attempt(Job { command, folder, variables, settings: self.settings.files.clone() }).await
    }
}
