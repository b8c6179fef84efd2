//! The user's own settings of npm: flags, variables and files.

use std::path::{Path, PathBuf};

use crate::files;
use crate::packages::{PackageError, refused};
use crate::sandbox::Host;
use crate::text::escape_control;

const MAX_NPMRC_BYTES: u64 = 1 << 20;
const FILE_OPTIONS: [&str; 3] = ["userconfig", "globalconfig", "cafile"];

pub type Pairs = Vec<(String, String)>;

#[derive(Clone)]
pub struct Settings {
    /// For npm's command line.
    pub options: Pairs,
    pub files: Vec<PathBuf>,
}

impl Settings {
    pub fn of_user(host: &Host, options: &Pairs) -> Result<Self, PackageError> {
        let (mut options, mut files) = (options.clone(), Vec::new());
        for (name, value) in options.iter_mut().filter(|(name, _)| FILE_OPTIONS.contains(&&**name)) {
            let path = host.absolute(value);
            if !path.exists() {
                return refused(
                    format!("`--{name}` names {}, which is missing", escape_control(value)),
                    "check its path",
                );
            }
            // npm runs in another folder.
            *value = path.display().to_string();
            files.push(path);
        }
        let named = variables(host).into_iter().filter(|(name, _)| FILE_OPTIONS[..2].contains(&&**name));
        files.extend(named.map(|(_, path)| host.absolute(&path)));
        let global = real_program(host, "node").and_then(|node| Some(node.parent()?.parent()?.join("etc/npmrc")));
        files.extend([host.home.join(".npmrc"), "/etc/npmrc".into()].into_iter().chain(global));
        files.retain(|file| file.is_file());
        Ok(Self { options, files })
    }

    /// Those of the flags and the variables, which outrank a project's.
    pub fn overriding(&self, host: &Host) -> Pairs {
        [self.options.clone(), variables(host)].concat()
    }

    /// Those of the files, with the user's variables filled in.
    pub fn saved(&self, host: &Host) -> Pairs {
        let fill = |text: String| {
            let replace =
                |text: String, (name, value): (&String, &String)| text.replace(&format!("${{{name}}}"), value);
            if text.contains("${") { host.variables.iter().fold(text, replace) } else { text }
        };
        let pairs = self.files.iter().flat_map(|file| read_npmrc(file).unwrap_or_default());
        pairs.map(|(name, value)| (fill(name), fill(value))).collect()
    }
}

fn variables(host: &Host) -> Pairs {
    let setting = |(name, value): (&String, &String)| {
        let (start, key) = name.split_at_checked("npm_config_".len())?;
        let key = if key.starts_with("//") { key.to_owned() } else { key.to_lowercase().replace('_', "-") };
        let key = key.strip_prefix('-').map_or(key.clone(), |rest| format!("_{rest}"));
        (start.eq_ignore_ascii_case("npm_config_") && !value.is_empty()).then(|| (key, value.clone()))
    };
    host.variables.iter().filter_map(setting).collect()
}

/// The settings before its first section. Of two with one name, the last counts.
pub fn read_npmrc(path: &Path) -> std::io::Result<Pairs> {
    let text = files::read_text(path, MAX_NPMRC_BYTES)?;
    let lines = text.split(['\n', '\r']).map(str::trim).take_while(|line| !line.starts_with('['));
    let mut pairs = Pairs::new();
    for (name, value) in lines.map(|line| line.split_once('=').unwrap_or((line, "true"))) {
        let name = unquoted(name);
        pairs.retain(|(earlier, _)| *earlier != name);
        pairs.extend((!name.is_empty()).then(|| (name, unquoted(value))));
    }
    Ok(pairs)
}

/// Outside quotes, `;` and `#` start a comment.
fn unquoted(text: &str) -> String {
    let text = text.trim();
    let inner = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    inner.unwrap_or_else(|| text.split([';', '#']).next().unwrap_or_default().trim()).to_owned()
}

pub fn real_program(host: &Host, name: &str) -> Option<PathBuf> {
    host.find_program(name, host.path())?.canonicalize().ok()
}
