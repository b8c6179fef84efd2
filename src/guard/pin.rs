//! What a guarded server may declare: its instructions and items, as they were approved or first listed.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::store::write_json;
use crate::diff::canonical;
use crate::model::manifest::{Manifest, Section};
use crate::text::pattern::pattern;

const FORMAT_VERSION: u32 = 1;
/// Of a first listing, in all its pages.
const MAX_ITEMS: usize = 100_000;

/// What is absent has not been listed yet. An audit may have seen an item in several forms, and each is pinned.
#[derive(Default, Serialize, Deserialize)]
pub struct Pin {
    format_version: u32,
    instructions: Option<Vec<String>>,
    lists: BTreeMap<Section, Vec<Value>>,
    /// The sections whose first listing has more pages.
    #[serde(skip)]
    unfinished: Vec<Section>,
    /// `None` for one that must not change.
    #[serde(skip)]
    file: Option<PathBuf>,
    #[serde(skip)]
    forms: HashSet<(Section, String)>,
}

/// The same for two texts that differ only in the order of a set, or in the date or time of the moment.
fn form(section: Section, item: &Value) -> String {
    pattern!(MOMENT, r"\b\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?");
    let mut item = canonical::value(item);
    if let Some(fields) = item.as_object_mut().filter(|_| section == Section::Resources) {
        fields.remove("size");
    }
    MOMENT.replace_all(&item.to_string(), |_| Some(String::new()))
}

impl Pin {
    pub fn of<'m>(manifests: impl Iterator<Item = &'m Manifest>, file: Option<PathBuf>) -> Self {
        let mut pin = Self { format_version: FORMAT_VERSION, file, ..Self::default() };
        for manifest in manifests {
            let known = pin.instructions.get_or_insert_default();
            known.extend(Some(manifest.instructions().to_owned()).filter(|text| !known.contains(text)));
            Section::ALL.into_iter().for_each(|section| pin.add(section, manifest.items(section)));
        }
        pin
    }

    pub fn read(file: PathBuf) -> anyhow::Result<Option<Self>> {
        let Some(stored) = crate::pins::read::<Self>(&file, FORMAT_VERSION)? else { return Ok(None) };
        let mut pin = Self { instructions: stored.instructions, ..Self::of([].into_iter(), Some(file)) };
        stored.lists.iter().for_each(|(section, items)| pin.add(*section, items));
        Ok(Some(pin))
    }

    pub fn save(&self) -> std::io::Result<()> {
        self.file.iter().try_for_each(|file| write_json(file, self))
    }

    fn add(&mut self, section: Section, items: &[Value]) {
        let new = items
            .iter()
            .filter(|item| self.forms.len() < MAX_ITEMS && self.forms.insert((section, form(section, item))));
        let new: Vec<Value> = new.cloned().collect();
        self.lists.entry(section).or_default().extend(new);
    }

    /// Pins the page if it is part of the first listing.
    pub fn note_page(
        &mut self,
        section: Section,
        items: &[Value],
        is_first: bool,
        is_last: bool,
    ) -> std::io::Result<()> {
        if self.lists.contains_key(&section) && (is_first || !self.unfinished.contains(&section)) {
            return Ok(());
        }
        self.add(section, items);
        self.unfinished.retain(|other| *other != section);
        self.unfinished.extend((!is_last).then_some(section));
        self.save()
    }

    /// Pins them if they are the first.
    pub fn has_instructions(&mut self, text: &str) -> std::io::Result<bool> {
        if self.instructions.is_none() {
            self.instructions = Some(vec![text.to_owned()]);
            self.save()?;
        }
        let form = |text: &str| form(Section::Tools, &text.into());
        Ok(text.is_empty() || self.instructions.iter().flatten().any(|known| form(known) == form(text)))
    }

    pub fn has_listed(&self, section: Section) -> bool {
        self.lists.contains_key(&section)
    }

    pub fn has(&self, section: Section, item: &Value) -> bool {
        self.forms.contains(&(section, form(section, item)))
    }

    pub fn items(&self, section: Section) -> impl Iterator<Item = &Value> {
        self.lists.get(&section).into_iter().flatten()
    }

    pub fn item(&self, section: Section, id: &str) -> Option<&Value> {
        self.items(section).find(|item| section.id_of(item) == id)
    }
}
