//! What npm has installed in a folder, by its lock file and each package's own manifest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

const MAX_JSON_BYTES: u64 = 64 << 20;

pub struct Tree {
    pub folder: PathBuf,
    /// By location, such as `node_modules/a`. The folder's own is empty.
    pub packages: Value,
}

/// Null for a file that is missing or damaged.
pub fn read_json(path: &Path) -> Value {
    serde_json::from_str(&crate::files::read_text(path, MAX_JSON_BYTES).unwrap_or_default()).unwrap_or_default()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Each name, with its range or URL.
pub fn dependencies(manifest: &Value) -> impl Iterator<Item = (&str, &str)> {
    let fields = ["dependencies", "optionalDependencies", "peerDependencies"].into_iter();
    let all = fields.filter_map(|field| manifest[field].as_object()).flatten();
    all.filter_map(|(name, range)| Some((name.as_str(), range.as_str()?)))
}

/// The name by which the package at `location` is asked for.
pub fn name_at(location: &str) -> &str {
    location.rsplit("node_modules/").next().unwrap_or(location)
}

impl Tree {
    pub fn read(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), packages: read_json(&folder.join("package-lock.json"))["packages"].clone() }
    }

    /// The package's own, since what a registry says of a package need not be true.
    pub fn manifest(&self, location: &str) -> Value {
        read_json(&self.folder.join(location).join("package.json"))
    }

    /// Where Node finds `name` for the package at `location`.
    pub fn resolve(&self, location: &str, name: &str) -> Option<String> {
        let candidates = Path::new(location).ancestors().map(|folder| folder.join("node_modules").join(name));
        candidates.map(|path| path.display().to_string()).find(|path| self.packages.get(path).is_some())
    }

    /// The locations of the installed packages, each after those that it needs.
    pub fn in_dependency_order(&self) -> Vec<String> {
        let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
        for location in self.packages.as_object().into_iter().flat_map(|all| all.keys()) {
            self.visit(location, &mut seen, &mut order);
        }
        // The lock file also lists the optional packages of other platforms.
        order.retain(|location| !location.is_empty() && self.folder.join(location).is_dir());
        order
    }

    fn visit(&self, location: &str, seen: &mut BTreeSet<String>, order: &mut Vec<String>) {
        if seen.insert(location.to_owned()) {
            for needed in dependencies(&self.packages[location]).filter_map(|(name, _)| self.resolve(location, name)) {
                self.visit(&needed, seen, order);
            }
            // A workspace's member is listed twice: as a link, and by its own folder.
            if let Some(target) =
                self.packages[location]["resolved"].as_str().filter(|it| self.packages.get(it).is_some())
            {
                self.visit(target, seen, order);
            }
            order.push(location.to_owned());
        }
    }
}
