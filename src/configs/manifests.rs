//! A saved `tools/list`, in any of the shapes that people save it in.

use std::path::Path;

use serde_json::json;

use super::ConfigError;
use crate::files::{self, Node, Shape};
use crate::model::gap::{Gap, GapKind};
use crate::model::manifest::{Manifest, Section};
use crate::model::observation::{Isolation, Observation, Target, TargetKind};
use crate::model::origin::{Location, Origin};

pub fn read(path: &Path) -> Result<Observation, ConfigError> {
    let root = Node::parse(&files::read_text(path, files::MAX_FILE_BYTES)?, "json")?;
    let name = if path == Path::new("-") { "stdin".to_owned() } else { path.display().to_string() };
    let mut observation = Observation {
        origin: Origin {
            path: Some(name.clone()),
            files: Some(1),
            git_commit: path.is_file().then(|| files::commit_of(path)).flatten(),
            ..Origin::default()
        },
        target: Target { kind: TargetKind::Manifest, name, command: Vec::new() },
        isolation: Isolation::NotRun,
        gaps: vec![Gap::new(GapKind::NotRun, "what it does: only what it declares was read")],
        ..Observation::begun()
    };
    let is_a_reply = |node: &Node| !node.any(&["result", "error"]).is_null() || !node.get("tools").is_null();
    let pages = if root.items().iter().any(is_a_reply) { root.items() } else { std::slice::from_ref(&root) };
    for page in pages {
        add_page(&mut observation, page)?;
    }
    let has_cursor = |node: &Node| node.get("nextCursor").text().is_some_and(|cursor| !cursor.is_empty());
    let has_more = |page: &Node| has_cursor(page) || has_cursor(page.get("result"));
    if pages.last().is_some_and(has_more) {
        observation.gaps.push(Gap::new(GapKind::Listing, "the rest of the list: the file ends with a `nextCursor`"));
    }
    Ok(observation)
}

fn add_page(observation: &mut Observation, reply: &Node) -> Result<(), ConfigError> {
    let page = if reply.get("result").is_null() { reply } else { reply.get("result") };
    let sections = Section::ALL.iter().map(|section| (*section, page.get(section.field())));
    let mut lists: Vec<(Section, &Node)> = sections.filter(|(_, list)| !list.is_null()).collect();
    let is_one_tool = page.get("name").text().is_some() && !page.any(&["description", "inputSchema"]).is_null();
    let is_a_handshake = !page.any(&["instructions", "serverInfo"]).is_null();
    let alone =
        Node::new(page.line, Shape::List(Vec::from_iter((lists.is_empty() && is_one_tool).then(|| page.clone()))));
    match &page.shape {
        Shape::List(_) => lists.push((Section::Tools, page)),
        Shape::Null => return Err(ConfigError::Shape(1, "it is empty")),
        _ if !lists.is_empty() || is_a_handshake => {}
        _ if is_one_tool => lists.push((Section::Tools, &alone)),
        _ if !reply.get("error").is_null() => {
            return Err(ConfigError::Shape(reply.get("error").line, "it is an error, and no list"));
        }
        _ => {
            let advice = "it has no `tools`; for a client's config, use `mcp-behave config`";
            return Err(ConfigError::Shape(page.line, advice));
        }
    }
    let Observation { manifest, locations, target, .. } = observation;
    let at = |node: &Node| Location { path: target.name.clone(), line: node.line };
    let instructions =
        [page.get("instructions"), page.get("server").get("instructions")].into_iter().find(|node| !node.is_null());
    locations.extend(instructions.map(|node| (target.name.clone(), at(node))));
    for (section, list) in lists {
        if !matches!(list.shape, Shape::List(_)) {
            return Err(ConfigError::Shape(list.line, "the tools, resources and prompts must be lists"));
        }
        for node in list.items() {
            let item = node.to_json();
            locations.entry(section.id_of(&item).to_owned()).or_insert(at(node));
            manifest.items_mut(section).push(item);
        }
    }
    add_handshake(manifest, page);
    Ok(())
}

fn add_handshake(manifest: &mut Manifest, page: &Node) {
    if !page.get("server").fields().is_empty() {
        manifest.server = page.get("server").to_json();
    } else if !page.any(&["instructions", "serverInfo"]).is_null() {
        manifest.server =
            json!({"instructions": page.get("instructions").to_json(), "serverInfo": page.get("serverInfo").to_json()});
    }
}
