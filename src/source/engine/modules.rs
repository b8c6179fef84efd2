//! Finds the module that an import means, and what the files of one program share.

use foldhash::{HashMap, HashSet};

use super::{FrameId, FrameKind, Machine, Value};
use crate::source::Module;
use crate::source::syntax::{Family, Name};
use crate::text::paths::{absolute, file_name, parent};

const STEPS_TO_LOAD: usize = 500_000;
const DEEPEST_IMPORT: usize = 200;
/// A method of one of these names says nothing of whose it is.
const SHORTEST_TELLING_NAME: usize = 8;

#[derive(Default)]
pub struct Library {
    frames: Vec<Option<FrameId>>,
    /// By the path without its extension, and by each end of that.
    by_path: HashMap<String, usize>,
    by_ending: HashMap<String, Vec<usize>>,
    /// The names of files and folders, which qualify a name in some languages.
    packages: HashSet<String>,
    shared: HashMap<(Family, Name), Value>,
    /// Each method, and whether no other has its name.
    methods: HashMap<Name, Option<Value>>,
    indexed: usize,
    depth: usize,
    /// The files that each file imports.
    imports: Vec<Vec<usize>>,
    /// What each import of each file has turned out to mean.
    found: HashMap<(usize, String), Option<usize>>,
}

fn stem(path: &str) -> &str {
    let stem = path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).map_or(path, |(stem, _)| stem);
    stem.trim_end_matches("/__init__").trim_end_matches("/index")
}

impl Library {
    pub fn of(modules: &[Module]) -> Self {
        let mut library =
            Self { frames: vec![None; modules.len()], imports: vec![Vec::new(); modules.len()], ..Self::default() };
        for (number, module) in modules.iter().enumerate() {
            let path = stem(&module.path);
            library.by_path.entry(path.to_owned()).or_insert(number);
            for (at, _) in path.match_indices('/') {
                library.by_ending.entry(path[at + 1..].to_owned()).or_default().push(number);
            }
            if matches!(module.language.family, Family::Go | Family::Rust) {
                library.packages.extend([file_name(path), file_name(parent(path)), "crate", "super"].map(String::from));
            }
        }
        library
    }
}

impl Machine<'_> {
    /// Runs the file's top level, once. What it declares stays, whichever way asked for it.
    pub fn load(&mut self, file: usize) -> Value {
        if self.library.frames[file].is_none() && self.library.depth < DEEPEST_IMPORT {
            let outer = (self.span, self.frame, std::mem::take(&mut self.stack), std::mem::take(&mut self.floor));
            self.span.file = file;
            self.frame = self.new_frame(FrameKind::Module, None, Value::default());
            self.library.frames[file] = Some(self.frame);
            if self.family() == Family::JavaScript {
                ["module", "exports"]
                    .into_iter()
                    .for_each(|name| self.set(self.frame, &name.into(), Value::object(self.frame)));
            }
            self.library.depth += 1;
            let body = &self.modules[file].body;
            self.within(STEPS_TO_LOAD + self.modules[file].text.len(), |machine| drop(machine.evaluate(body)));
            self.library.depth -= 1;
            (self.span, self.frame, self.stack, self.floor) = outer;
        }
        let module = self.library.frames[file].map(Value::object).unwrap_or_default();
        self.own_member(&module, "exports").unwrap_or(module)
    }

    /// These files, and all that they import.
    pub fn with_imports(&self, mut files: Vec<usize>) -> HashSet<usize> {
        let mut all = HashSet::default();
        while let Some(file) = files.pop() {
            files.extend(all.insert(file).then_some(&self.library.imports[file]).into_iter().flatten());
        }
        all
    }

    pub(super) fn import(&mut self, name: &str) -> Value {
        match self.find(name) {
            Some(file) => {
                self.library.imports[self.span.file].push(file);
                self.load(file)
            }
            None if name.starts_with('.') && self.family() == Family::Python => Value::api(name),
            None => self.named_api(name.trim_start_matches("node:").replace("fs-extra", "fs").replace('/', ".").into()),
        }
    }

    pub(super) fn import_all(&mut self, name: &str) -> Value {
        let variables = self.import(name).object.map(|frame| self.frames[frame].variables.clone()).unwrap_or_default();
        for (name, value) in
            variables.into_iter().filter(|(name, _)| !["module", "exports", "default"].contains(&&**name))
        {
            self.set(self.frame, &name, value);
        }
        Value::default()
    }

    fn find(&mut self, name: &str) -> Option<usize> {
        let key = (self.span.file, name.to_owned());
        self.library.found.get(&key).copied().unwrap_or_else(|| {
            let file = self.search(name);
            self.library.found.insert(key, file);
            file
        })
    }

    fn search(&self, name: &str) -> Option<usize> {
        let here = &self.modules[self.span.file].path;
        let at = |relative: &str| {
            let path = absolute(parent(here), relative);
            [&*path, stem(&path), path.trim_end_matches('/')]
                .into_iter()
                .find_map(|it| self.library.by_path.get(it))
                .copied()
        };
        let nearest = |ending: &str| {
            let shared_start = |file: &&usize| {
                here.bytes().zip(self.modules[**file].path.bytes()).take_while(|(one, other)| one == other).count()
            };
            self.library
                .by_ending
                .get(ending)?
                .iter()
                .filter(|file| **file != self.span.file)
                .max_by_key(shared_start)
                .copied()
        };
        if self.family() == Family::JavaScript {
            // A bundler's alias for the folder of the source.
            let aliased = ["@/", "~/", "#", "src/"].iter().find_map(|start| name.strip_prefix(start));
            return if name.starts_with('.') { at(name) } else { nearest(stem(aliased?)) };
        }
        let (dots, path) =
            (name.len() - name.trim_start_matches('.').len(), name.trim_start_matches('.').replace('.', "/"));
        if dots > 0 {
            return at(&format!("{}{path}", "../".repeat(dots - 1)));
        }
        // `import json` does not mean a `json.py` inside some package.
        let is_at_top = |file: &usize| {
            let folder = stem(&self.modules[*file].path).strip_suffix(&path).unwrap_or_default().trim_end_matches('/');
            path.contains('/')
                || self.library.by_path.get(folder).is_none_or(|it| !self.modules[*it].path.ends_with("__init__.py"))
        };
        nearest(&path).filter(is_at_top)
    }

    /// A submodule of a Python package, or a name that a Go package or a Rust module qualifies.
    pub(super) fn in_package(&mut self, package: &Value, name: &Name) -> Option<Value> {
        match (package.object, package.api.as_deref().filter(|_| !package.is_made)) {
            (Some(frame), _) if self.frames[frame].kind == FrameKind::Module && self.family() == Family::Python => {
                let file = *self
                    .library
                    .by_path
                    .get(&format!("{}/{name}", stem(&self.modules[self.frames[frame].file].path)))?;
                self.library.imports[self.span.file].push(file);
                Some(self.load(file))
            }
            (_, Some(path)) if self.family() == Family::Python && !path.contains('(') => {
                let whole = format!("{path}{}{name}", if path.ends_with('.') { "" } else { "." });
                self.find(&whole).map(|_| self.import(&whole))
            }
            (_, Some(path)) if self.library.packages.contains(path.rsplit('.').next()?) => self.shared(name),
            _ => None,
        }
    }

    pub(super) fn share(&mut self, name: &Name, value: &Value) {
        if self.family().shares_names() && (value.api.is_none() || value.is_made) {
            self.library.shared.insert((self.family(), name.clone()), value.clone());
        }
    }

    pub(super) fn shared(&self, name: &Name) -> Option<Value> {
        self.family().shares_names().then(|| self.library.shared.get(&(self.family(), name.clone())).cloned())?
    }

    /// For a call on an object of which nothing is known.
    pub(super) fn only_method_named(&mut self, name: &str) -> Option<Value> {
        for closure in
            self.declared[self.library.indexed..].iter().filter(|it| self.frames[it.frame].kind == FrameKind::Class)
        {
            let method = Value::default().with(|data| data.closures.push(closure.clone()));
            self.library
                .methods
                .entry(closure.function.name.clone())
                .and_modify(|known| *known = None)
                .or_insert(Some(method));
        }
        self.library.indexed = self.declared.len();
        let method = self.library.methods.get(name).filter(|_| name.len() >= SHORTEST_TELLING_NAME)?.clone()?;
        self.knowledge.of(&format!("?.{name}"), self.family()).is_none().then_some(method)
    }
}
