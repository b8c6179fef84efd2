//! What a server declares, kept as the raw JSON that it sent.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Manifest {
    /// The reply to the handshake: `serverInfo`, `instructions`, `capabilities` and anything else.
    pub server: Value,
    pub tools: Vec<Value>,
    pub resources: Vec<Value>,
    pub resource_templates: Vec<Value>,
    pub prompts: Vec<Value>,
}

/// One of the lists that a server offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Section {
    Tools,
    Resources,
    ResourceTemplates,
    Prompts,
}

impl Section {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Resources, Self::ResourceTemplates, Self::Prompts];

    /// The field of a listing's result that holds the items.
    pub fn field(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Resources => "resources",
            Self::ResourceTemplates => "resourceTemplates",
            Self::Prompts => "prompts",
        }
    }

    /// What a call addresses the item by. Empty for a malformed item.
    pub fn id_of(self, item: &Value) -> &str {
        let field = match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::ResourceTemplates => "uriTemplate",
        };
        item[field].as_str().unwrap_or_default()
    }

    pub fn subject(self, id: &str) -> Subject {
        let kind = match self {
            Self::Tools => SubjectKind::Tool,
            Self::Resources | Self::ResourceTemplates => SubjectKind::Resource,
            Self::Prompts => SubjectKind::Prompt,
        };
        Subject { kind, name: id.to_owned() }
    }
}

impl Manifest {
    pub fn items(&self, section: Section) -> &[Value] {
        match section {
            Section::Tools => &self.tools,
            Section::Resources => &self.resources,
            Section::ResourceTemplates => &self.resource_templates,
            Section::Prompts => &self.prompts,
        }
    }

    pub fn items_mut(&mut self, section: Section) -> &mut Vec<Value> {
        match section {
            Section::Tools => &mut self.tools,
            Section::Resources => &mut self.resources,
            Section::ResourceTemplates => &mut self.resource_templates,
            Section::Prompts => &mut self.prompts,
        }
    }

    pub fn ids(&self, section: Section) -> impl Iterator<Item = &str> {
        self.items(section).iter().map(move |item| section.id_of(item)).filter(|id| !id.is_empty())
    }

    /// Every well-formed item, with the subject that it declares.
    pub fn declarations(&self) -> impl Iterator<Item = (Subject, &Value)> {
        let declared =
            |section: Section| self.items(section).iter().map(move |item| (section.subject(section.id_of(item)), item));
        Section::ALL.into_iter().flat_map(declared).filter(|(subject, _)| !subject.name.is_empty())
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let lists = [&mut self.tools, &mut self.resources, &mut self.resource_templates, &mut self.prompts];
        lists.into_iter().flatten().chain([&mut self.server])
    }

    /// The stateless revision moved `serverInfo` under `_meta`.
    pub fn server_info(&self) -> &Value {
        self.server.get("serverInfo").unwrap_or(&self.server["_meta"]["io.modelcontextprotocol/serverInfo"])
    }

    pub fn instructions(&self) -> &str {
        self.server["instructions"].as_str().unwrap_or_default()
    }
}

/// What a call or a finding is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    pub kind: SubjectKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SubjectKind {
    #[default]
    Server,
    Tool,
    Resource,
    Prompt,
    Route,
    Skill,
}

crate::text::display_as_serialized!(SubjectKind);

impl Subject {
    pub fn tool(&self) -> Option<&str> {
        (self.kind == SubjectKind::Tool).then_some(&self.name)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, crate::text::shorten(&self.name, 80))
    }
}
