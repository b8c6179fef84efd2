//! Resolves and loads imports, and holds the names that a program's files share without importing them.

use std::mem::take;

use foldhash::{HashMap, HashSet};

use crate::source::module::Module;
use crate::source::syntax::{Family, Name};
use crate::source::taint::{FrameId, FrameKind, Interpreter, Value};
use crate::text::paths::{absolute, file_name, parent};

const MAX_LOAD_STEPS: usize = 500_000;
const MAX_IMPORT_DEPTH: usize = 200;

#[derive(Default)]
pub struct Loader<'p> {
    modules: &'p [Module],
    frames: HashMap<usize, FrameId>,
    /// By the path without its extension, and by each suffix of that.
    by_path: HashMap<String, usize>,
    by_ending: HashMap<String, Vec<usize>>,
    /// The names of files and folders, which qualify a name in some languages.
    packages: HashSet<String>,
    shared: HashMap<(Family, Name), Value>,
    depth: usize,
    /// The files that each file imports.
    imports: HashMap<usize, Vec<usize>>,
    /// Caches `search`.
    resolved: HashMap<(usize, String), Option<usize>>,
}

fn stem(path: &str) -> &str {
    let stem = path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).map_or(path, |(stem, _)| stem);
    stem.trim_end_matches("/__init__").trim_end_matches("/index")
}

impl<'p> Loader<'p> {
    pub fn new(modules: &'p [Module]) -> Self {
        let mut loader = Self { modules, ..Self::default() };
        for (number, module) in modules.iter().enumerate() {
            let path = stem(&module.path);
            loader.by_path.entry(path.to_owned()).or_insert(number);
            for (at, _) in path.match_indices('/') {
                loader.by_ending.entry(path[at + 1..].to_owned()).or_default().push(number);
            }
            if matches!(module.language.family, Family::Go | Family::Rust) {
                loader.packages.extend([file_name(path), file_name(parent(path)), "crate", "super"].map(String::from));
            }
        }
        loader
    }

    /// These files, and all that they import.
    pub fn with_imports(&self, mut files: Vec<usize>) -> HashSet<usize> {
        let mut all = HashSet::default();
        while let Some(file) = files.pop() {
            files.extend(all.insert(file).then(|| self.imports.get(&file)).flatten().into_iter().flatten());
        }
        all
    }

    /// The file that an import in the file `from` means.
    fn resolve(&mut self, from: usize, name: &str) -> Option<usize> {
        let key = (from, name.to_owned());
        self.resolved.get(&key).copied().unwrap_or_else(|| {
            let file = self.search(from, name);
            self.resolved.insert(key, file);
            file
        })
    }

    fn search(&self, from: usize, name: &str) -> Option<usize> {
        let here = &self.modules[from].path;
        let at = |relative: &str| {
            let path = absolute(parent(here), relative);
            let spellings = [&*path, stem(&path), path.trim_end_matches('/')];
            spellings.into_iter().find_map(|path| self.by_path.get(path)).copied()
        };
        let nearest = |ending: &str| {
            let shared_start = |file: &&usize| {
                here.bytes().zip(self.modules[**file].path.bytes()).take_while(|(one, other)| one == other).count()
            };
            self.by_ending.get(ending)?.iter().filter(|file| **file != from).max_by_key(shared_start).copied()
        };
        if self.modules[from].language.family == Family::JavaScript {
            // A bundler's alias for the folder of the source.
            let aliased = ["@/", "~/", "#", "src/"].iter().find_map(|start| name.strip_prefix(start));
            return if name.starts_with('.') { at(name) } else { nearest(stem(aliased?)) };
        }
        let relative = name.trim_start_matches('.');
        let (dots, path) = (name.len() - relative.len(), relative.replace('.', "/"));
        if dots > 0 {
            return at(&format!("{}{path}", "../".repeat(dots - 1)));
        }
        // `import json` does not mean a `json.py` inside some package.
        let is_at_top = |file: &usize| {
            let folder = stem(&self.modules[*file].path).strip_suffix(&path).unwrap_or_default().trim_end_matches('/');
            path.contains('/')
                || self.by_path.get(folder).is_none_or(|init| !self.modules[*init].path.ends_with("__init__.py"))
        };
        nearest(&path).filter(is_at_top)
    }
}

impl Interpreter<'_> {
    /// Runs the file's top level, once. What it declares is never rolled back, whichever path imported it.
    pub fn load(&mut self, file: usize) -> Value {
        if !self.loader.frames.contains_key(&file) && self.loader.depth < MAX_IMPORT_DEPTH {
            let outer = (self.span, self.heap.current, take(&mut self.stack.calls), take(&mut self.heap.floor));
            self.span.file = file;
            let (frame, module) = (self.new_frame(FrameKind::Module, None, Value::default()), &self.modules[file]);
            self.heap.current = frame;
            self.loader.frames.insert(file, frame);
            if self.family() == Family::JavaScript {
                ["module", "exports"].into_iter().for_each(|name| self.set(frame, &name.into(), Value::object(frame)));
            }
            self.loader.depth += 1;
            self.with_budget(MAX_LOAD_STEPS + module.text.len(), |this| drop(this.evaluate(&module.body)));
            self.loader.depth -= 1;
            (self.span, self.heap.current, self.stack.calls, self.heap.floor) = outer;
        }
        let module = self.loader.frames.get(&file).copied().map(Value::object).unwrap_or_default();
        self.heap.own_member(&module, "exports").unwrap_or(module)
    }

    fn import_file(&mut self, file: usize) -> Value {
        self.loader.imports.entry(self.span.file).or_default().push(file);
        self.load(file)
    }

    pub fn import(&mut self, name: &str) -> Value {
        match self.loader.resolve(self.span.file, name) {
            Some(file) => self.import_file(file),
            None if name.starts_with('.') && self.family() == Family::Python => Value::api(name),
            None => self.named_api(name.trim_start_matches("node:").replace("fs-extra", "fs").replace('/', ".").into()),
        }
    }

    pub fn import_all(&mut self, name: &str) -> Value {
        let variables = self.import(name).object.map(|frame| self.heap[frame].variables.clone()).unwrap_or_default();
        let exported = variables.into_iter().filter(|(name, _)| !["module", "exports", "default"].contains(&&**name));
        exported.for_each(|(name, value)| self.set(self.heap.current, &name, value));
        Value::default()
    }

    /// A submodule of a Python package, or a name that a Go package or a Rust module qualifies.
    pub fn in_package(&mut self, package: &Value, name: &Name) -> Option<Value> {
        match (package.object, package.api.as_deref().filter(|_| !package.is_result)) {
            (Some(frame), _) if self.heap[frame].kind == FrameKind::Module && self.family() == Family::Python => {
                let path = format!("{}/{name}", stem(&self.modules[self.heap[frame].file].path));
                Some(self.import_file(*self.loader.by_path.get(&path)?))
            }
            (_, Some(path)) if self.family() == Family::Python && !path.contains('(') => {
                let whole = format!("{path}{}{name}", if path.ends_with('.') { "" } else { "." });
                self.loader.resolve(self.span.file, &whole).map(|file| self.import_file(file))
            }
            (_, Some(path)) if self.loader.packages.contains(path.rsplit('.').next()?) => self.shared(name),
            _ => None,
        }
    }

    pub fn share(&mut self, name: &Name, value: &Value) {
        if self.family().shares_names() && (value.api.is_none() || value.is_result) {
            self.loader.shared.insert((self.family(), name.clone()), value.clone());
        }
    }

    pub fn shared(&self, name: &Name) -> Option<Value> {
        self.family().shares_names().then(|| self.loader.shared.get(&(self.family(), name.clone())).cloned())?
    }
}
