//! Which program a package's name stands for, as libnpmexec decides it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tree::text;
use crate::packages::{PackageError, refused};
use crate::text::paths::{absolute, file_name};
use crate::text::{escape_control, listed};

/// The `bin` of a package.
#[derive(Serialize, Deserialize)]
pub struct Programs {
    package: String,
    /// Each name with its file, as a path from the package's folder, in the manifest's order.
    pub files: Vec<(String, String)>,
}

impl Programs {
    pub fn of(manifest: &Value) -> Self {
        let package = text(&manifest["name"]);
        let named: Vec<(&str, &Value)> = match &manifest["bin"] {
            Value::Object(all) => all.iter().map(|(name, file)| (name.as_str(), file)).collect(),
            Value::Array(all) => all.iter().filter_map(|file| Some((file.as_str()?, file))).collect(),
            file => vec![(&package, file)],
        };
        let normal = |(name, file): (&str, &Value)| {
            let name = name.rsplit(['/', '\\', ':']).next().filter(|name| !["", ".", ".."].contains(name))?;
            let file = absolute("/", &file.as_str()?.replace('\\', "/"))[1..].to_owned();
            (!file.is_empty()).then(|| (name.to_owned(), file))
        };
        Self { files: named.into_iter().filter_map(normal).collect(), package }
    }

    /// The first of several names for one file, or else the one that is named as the package is.
    pub fn chosen(&self) -> Result<&str, PackageError> {
        let package = escape_control(&self.package);
        let by_file: BTreeMap<_, _> = self.files.iter().map(|(name, file)| (file, name)).collect();
        let mut names = self.files.iter().map(|(name, _)| name.as_str());
        match names.clone().find(|name| by_file.len() == 1 || *name == file_name(&self.package)) {
            Some(name) => Ok(name),
            None if self.files.is_empty() => refused(
                format!("the package {package} has no program"),
                "check that it is the server, and not a library",
            ),
            None => {
                let problem = format!("{package} has several programs: {}", escape_control(&listed(&mut names, 8)));
                refused(problem, format!("name one: `npx -p {package} PROGRAM`"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_stands_for_the_program_that_npx_picks() {
        for (bin, expected) in [
            (json!("./a.js"), Some("notes")),
            (json!({"z": "./a.js", "notes": "a.js"}), Some("z")),
            (json!({"alias": "a.js", "notes": "a.js", "other": "b.js"}), Some("notes")),
            (json!({"other": "b.js", "@corp/notes": "a.js"}), Some("notes")),
            (json!(["bin/serve"]), Some("serve")),
            (json!({"a": "a.js", "b": "b.js"}), None),
            (json!(null), None),
        ] {
            let programs = Programs::of(&json!({"name": "@corp/notes", "bin": bin}));
            assert_eq!(programs.chosen().ok(), expected, "{bin}");
        }
    }
}
