//! What an environment holds.

use std::fs;
use std::path::{Path, PathBuf};

use super::environment::site_packages;
use super::requirement::normalized;
use crate::sandbox::children;
use crate::text::sha256;

/// An installed package, by its `.dist-info` folder.
pub struct Distribution {
    folder: PathBuf,
    pub name: String,
    pub version: String,
}

pub fn distributions(environment: &Path) -> impl Iterator<Item = Distribution> + use<> {
    site_packages(environment).flat_map(|folder| children(&folder)).filter_map(|folder| {
        let (name, version) = folder.file_name()?.to_str()?.strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some(Distribution { name: normalized(name), version: version.to_owned(), folder })
    })
}

/// What tells this environment's packages from any others.
pub fn fingerprint(environment: &Path) -> String {
    let each = distributions(environment).map(|it| format!("{} {} {}", it.name, it.version, it.integrity()));
    let mut lines: Vec<String> = each.collect();
    lines.sort();
    sha256(lines.join("\n"))
}

impl Distribution {
    fn record_lines(&self) -> Vec<String> {
        fs::read_to_string(self.folder.join("RECORD")).unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn programs(&self) -> Vec<String> {
        let program = |line: &String| Some(line.split(',').next()?.strip_prefix("../../../bin/")?.to_owned());
        self.record_lines().iter().filter_map(program).filter(|program| !program.contains('/')).collect()
    }

    /// uv leaves this file where it built the wheel itself.
    pub fn was_built_by_uv(&self) -> bool {
        self.folder.join("uv_build.json").exists()
    }

    /// As in `x86_64-python3.12`, from `lib/python3.12/site-packages/NAME.dist-info`.
    pub fn platform(&self) -> Option<String> {
        Some(format!("{}-{}", std::env::consts::ARCH, self.folder.ancestors().nth(2)?.file_name()?.to_str()?))
    }

    /// A hash of the wheel's own list of its files and their hashes. Installers keep no hash of the wheel itself.
    pub fn integrity(&self) -> String {
        let is_from_wheel = |line: &String| {
            let is_from_installer = ["/INSTALLER,", "/REQUESTED,", "/direct_url.json,", "/uv_cache.json,"]
                .iter()
                .any(|name| line.contains(name));
            !is_from_installer && !line.starts_with("../") && line.contains(",sha")
        };
        let mut lines: Vec<String> = self.record_lines().into_iter().filter(is_from_wheel).collect();
        lines.sort();
        format!("record-sha256-{}", sha256(lines.join("\n")))
    }
}
