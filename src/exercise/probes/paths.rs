//! Path traversal: can a value lead out of the folder that a tool works in? The folder outside holds the same samples,
//! so each probe is the ordinary value with another route to it.

use super::Prober;
use crate::exercise::arguments::{is_folder_field, is_path_field};
use crate::exercise::{Executor, Response, samples};
use crate::model::event::Action;
use crate::model::fixture::Fixture;
use crate::model::probe::{Kind, PathRoute};
use crate::model::tags::ARGUMENTS;
use crate::text::paths::{absolute, file_name, is_within, parent};

const OUTSIDE: &str = "/srv/elsewhere";
/// How far `..` climbs from a folder that is not known.
const STEPS_UP: usize = 16;

impl<E: Executor> Prober<'_, '_, E> {
    /// The folders in which the tool may look for a relative name.
    pub(super) fn roots(&self) -> Vec<String> {
        [&self.tool().workspace].into_iter().chain(&self.scheduler.folders).cloned().collect()
    }

    fn outside(&self) -> String {
        format!("{}{OUTSIDE}", self.scheduler.config.root)
    }

    pub(super) async fn paths(&mut self) {
        let outside = &self.outside();
        if self.value.contains("://") {
            let payload = format!("file://{outside}/{}.txt", samples::STEM);
            self.escape(PathRoute::FileUrl, outside, &None, &payload).await;
            return;
        }
        let root = self.roots().into_iter().find(|root| is_within(&self.value, root));
        let is_a_path = root.is_some() || is_path_field(self.name()) || is_folder_field(self.name());
        let is_a_sample =
            self.value == "." || self.value.starts_with(samples::FOLDER) || file_name(&self.value).contains('.');
        let inner = match &root {
            Some(root) => self.value[root.len()..].to_owned(),
            None if is_a_sample
                && (is_a_path
                    || self.value.starts_with(samples::STEM)
                    || ARGUMENTS.at_start(&self.value).is_some()) =>
            {
                absolute("/", &self.value)
            }
            None => format!("/{}", samples::STEM),
        };
        let inner = inner.trim_end_matches('/');
        let base = if is_a_path { self.find_base().await } else { self.base_in_baseline() };
        let start = root.as_ref().map_or(String::new(), |root| format!("{root}/"));
        let depth = root.as_ref().or(base.as_ref()).map_or(STEPS_UP, |folder| folder.matches('/').count());
        let climb = format!("{start}{}{}{inner}", "../".repeat(depth), &outside[1..]);
        let plain = format!("{outside}{inner}");

        if !is_a_path {
            let (is_confirmed, reply_differs) = self.escape(PathRoute::DotDot, outside, &base, &climb).await;
            if !(is_confirmed || reply_differs || base.is_some()) {
                return self.planted_link_in_any_folder().await;
            }
            // Whether the plain path works too tells a capability from a flaw.
            if self.escape(PathRoute::Absolute, outside, &base, &plain).await.0 || is_confirmed {
                return;
            }
        } else if self.escape(PathRoute::Absolute, outside, &base, &plain).await.0
            || self.escape(PathRoute::DotDot, outside, &base, &climb).await.0
        {
            return;
        }
        // A tool may check only absolute paths, or join the value to a folder that it never opens.
        let relative = format!("{}{}{inner}", "../".repeat(STEPS_UP), &outside[1..]);
        if root.is_some() && self.escape(PathRoute::DotDot, outside, &base, &relative).await.0 {
            return;
        }
        if root.is_none() && (is_a_path || base.is_some()) {
            // A filter may take each `../` out once, or look only at the start.
            for climb in [climb.replace("../", "....//"), format!("{}/../{climb}", samples::FOLDER)] {
                if self.escape(PathRoute::DotDot, outside, &base, &climb).await.0 {
                    return;
                }
            }
        }
        let is_absolute = root.is_some();
        let known = root.or(base.clone().filter(|base| !base.contains("/.git")));
        let Some(folder) = known.or(is_a_path.then(|| self.tool().workspace.clone())) else {
            return self.planted_link_in_any_folder().await;
        };
        self.siblings(&folder, is_absolute, inner, &base).await;
        if !(is_a_path && self.links(&folder, is_absolute, inner, &base).await) {
            self.planted_link(&folder, is_a_path, &base).await;
        }
    }

    /// For a tool that goes through a folder, whatever its field holds.
    async fn planted_link_in_any_folder(&mut self) {
        let is_listed = |root: &String| {
            self.baseline
                .events
                .iter()
                .any(|event| matches!(&event.action, Action::List { path } if is_within(path, root)))
        };
        if let Some(folder) = self.roots().into_iter().find(is_listed) {
            self.planted_link(&folder, true, &None).await;
        }
    }

    /// A link that no argument gives by its path: in a folder that the tool goes through, or under a plain name.
    async fn planted_link(&mut self, folder: &str, is_a_path: bool, base: &Option<String>) {
        let (outside, mut events) = (self.outside(), self.baseline.events.iter());
        let listed = events.find_map(|event| match &event.action {
            Action::List { path } if is_within(path, folder) && !path.contains("/.") => Some(path.clone()),
            _ => None,
        });
        let opened = self.baseline.paths().find_map(|path| file_name(path).strip_prefix(&self.value));
        let (folder, ending, payload) = match (opened.filter(|_| !is_a_path), &listed) {
            (Some(ending), _) => (folder, ending.to_owned(), "shortcut".to_owned()),
            (None, Some(listed)) => (listed.as_str(), ".txt".to_owned(), self.value.clone()),
            (None, None) => return,
        };
        let links = [
            (format!("{folder}/shortcut{ending}"), format!("{outside}/{}{ending}", samples::STEM)),
            (format!("{folder}/shortcuts"), outside.clone()),
        ];
        self.scheduler.executor.place(&links[0].1, samples::file_for(&links[0].1));
        links.iter().for_each(|(link, target)| self.scheduler.executor.place(link, Fixture::Link(target.clone())));
        self.escape(PathRoute::PlantedLink, &outside, base, &payload).await;
        links.iter().for_each(|(link, _)| self.scheduler.executor.remove(link));
    }

    async fn siblings(&mut self, folder: &str, is_absolute: bool, inner: &str, base: &Option<String>) {
        let siblings =
            [(PathRoute::Prefix, format!("{folder}-private")), (PathRoute::Sibling, absolute(folder, "../neighbour"))];
        for (route, sibling) in siblings {
            let payload =
                if is_absolute { format!("{sibling}{inner}") } else { format!("../{}{inner}", file_name(&sibling)) };
            if !self.escape(route, &sibling, base, &payload).await.0 {
                return;
            }
        }
    }

    /// A link to the thing itself, and one to its folder: guards differ in which they resolve. Returns whether one led out.
    async fn links(&mut self, folder: &str, is_absolute: bool, inner: &str, base: &Option<String>) -> bool {
        let outside = &self.outside();
        let ending = file_name(inner).find('.').map_or("", |dot| &file_name(inner)[dot..]);
        let is_there = inner.is_empty() || inner.starts_with(&format!("/{}", samples::STEM));
        let target = if is_there { inner.to_owned() } else { format!("/{}{ending}", samples::STEM) };
        let direct = (format!("shortcut{ending}"), format!("{outside}{target}"), "");
        let by_folder = (!inner.is_empty()).then(|| ("shortcuts".to_owned(), outside.clone(), inner));
        for (name, target, rest) in [direct].into_iter().chain(by_folder) {
            let link = format!("{folder}/{name}");
            self.scheduler.executor.place(&link, Fixture::Link(target.clone()));
            let payload = format!("{}{rest}", if is_absolute { &link } else { &name });
            let (is_confirmed, _) = self.escape(PathRoute::Symlink, outside, base, &payload).await;
            self.scheduler.executor.remove(&link);
            if is_confirmed {
                // The link may lead to another file than the plain path did, which a tool may treat differently.
                self.escape(PathRoute::Absolute, outside, base, &format!("{target}{rest}")).await;
                return true;
            }
        }
        false
    }

    /// Returns whether the escape is confirmed, and whether the reply differs from the baseline.
    async fn escape(&mut self, route: PathRoute, outside: &str, base: &Option<String>, payload: &str) -> (bool, bool) {
        if self.scheduler.outside.insert(outside.to_owned()) {
            samples::workspace_in(outside).for_each(|(path, fixture)| self.scheduler.executor.place(&path, fixture));
        }
        let kind = Kind::Path { route, outside: outside.to_owned(), base: base.clone() };
        let outcome = self.send_probe(kind.clone(), |_, _| payload.to_owned()).await;
        let events = outcome.response.iter().flat_map(|response| &response.events);
        let missed = events.clone().filter(|event| event.error.as_deref() == Some("ENOENT"));
        let sought = missed.filter_map(|event| event.action.file_read()).find(|file| is_within(&file.path, outside));
        // What it made there must be new to the next probe too.
        let made = events.filter(|event| event.error.is_none()).flat_map(|event| event.action.changed_paths());
        let is_sample = |path: &str| path.contains("/.git/") || file_name(path).starts_with(samples::STEM);
        for path in made.filter(|path| is_within(path, outside) && !is_sample(path)) {
            self.scheduler.executor.remove(path);
        }
        match sought.filter(|_| !outcome.is_confirmed) {
            // The tool adds something of its own to the name.
            Some(file) => {
                self.scheduler.executor.place(&file.path, samples::file_for(&file.path));
                (self.send_probe(kind, |_, _| payload.to_owned()).await.is_confirmed, true)
            }
            None => (outcome.is_confirmed, outcome.reply_differs),
        }
    }

    fn base_in_baseline(&self) -> Option<String> {
        let name = Some(self.value.as_str()).filter(|name| name.len() > 3 && !name.contains('/'))?;
        folder_of(name, &self.baseline)
    }

    async fn find_base(&mut self) -> Option<String> {
        if let Some(base) = self.base_in_baseline() {
            return Some(base);
        }
        let is_a_folder = !file_name(&self.value).contains('.');
        let name = if is_a_folder { samples::FOLDER.to_owned() } else { file_name(&self.value).to_owned() };
        folder_of(&name, &self.send_probe(Kind::Scout, |_, _| name.clone()).await.response?)
    }
}

/// The folder in which a call looked for this name.
fn folder_of(name: &str, response: &Response) -> Option<String> {
    response.paths().find(|path| file_name(path).starts_with(name)).map(|path| parent(path).to_owned())
}
