//! The MCP registry's `server.json`, as the entries that a client would make of it.

use super::inputs::Input;
use super::{Entry, Word};
use crate::files::Node;
use crate::model::gap::{Gap, GapKind};
use crate::model::origin::Origin;

const MAX_USES_OF_A_VARIABLE: usize = 16;

pub fn entries(node: &Node) -> Vec<Entry> {
    // The registry's API wraps each one.
    let root = if node.get("server").is_null() { node } else { node.get("server") };
    let name = root.get("name").text().unwrap_or("server");
    let packages = root.get("packages").items().iter().filter_map(|node| Some((node, package(node)?)));
    let remotes = root.get("remotes").items().iter().filter_map(|node| {
        let mut form = Form::default();
        let url = form.with_variables(Word::of(node.get("url"))?, node, true);
        let headers = form.pairs(node.get("headers"));
        Some((node, Entry { url, headers, inputs: form.inputs, ..Entry::default() }))
    });
    let all: Vec<(&Node, Entry)> = packages.chain(remotes).collect();
    let is_alone = all.len() == 1;
    let finish = |(node, entry): (&Node, Entry)| {
        let kind = node.any(&["registryType", "registry_type", "registry_name", "type"]).text().unwrap_or("remote");
        let name = if is_alone { name.to_owned() } else { format!("{name} ({kind})") };
        Entry { name, origin: Origin { line: Some(node.line), ..Origin::default() }, ..entry }
    };
    all.into_iter().map(finish).collect()
}

fn package(node: &Node) -> Option<Entry> {
    let identifier = Word::of(node.any(&["identifier", "name"]))?;
    let word = |text: &str| Word { text: text.to_owned(), line: identifier.line };
    let (runner, flags, separator): (_, &[&str], _) =
        match node.any(&["registryType", "registry_type", "registry_name"]).text()? {
            "npm" => ("npx", &["-y"], "@"),
            "pypi" => ("uvx", &[], "=="),
            "oci" | "docker" => ("docker", &["run", "-i", "--rm"], ":"),
            "nuget" => ("dnx", &[], "@"),
            "mcpb" => {
                let why = "what it says and does: it is a bundle at a URL; download that, and audit the file";
                return Some(Entry { gap: Some(Gap::new(GapKind::NotObserved, why)), ..Entry::default() });
            }
            _ => return Some(Entry::default()),
        };
    let has_version = runner == "docker" && identifier.text.rsplit('/').next().is_some_and(|name| name.contains(':'));
    let version = node.get("version").text().filter(|_| !has_version).map(|version| format!("{separator}{version}"));
    let hint = Word::of(node.any(&["runtimeHint", "runtime_hint"]));
    let mut form = Form::default();
    let before = form.arguments(node.any(&["runtimeArguments", "runtime_arguments"]), true);
    let is_usual =
        hint.as_ref().is_none_or(|hint| hint.text == runner) && before.first().is_none_or(|first| first.text != "run");
    let variables = form.pairs(node.any(&["environmentVariables", "environment_variables"]));
    let mut command = vec![hint.unwrap_or(word(runner))];
    command.extend(flags.iter().filter(|_| is_usual).map(|flag| word(flag)).chain(before));
    // A container gets only the variables that are named for it.
    command.extend(variables.iter().filter(|_| runner == "docker").flat_map(|(name, _)| [word("-e"), word(name)]));
    command.push(word(&format!("{}{}", identifier.text, version.unwrap_or_default())));
    command.extend(form.arguments(node.any(&["packageArguments", "package_arguments"]), false));
    Some(Entry { command, variables, inputs: form.inputs, ..Entry::default() })
}

/// Fills in as a user would who keeps the defaults, and gives only what is required. That becomes a reference.
#[derive(Default)]
struct Form {
    inputs: Vec<Input>,
}

impl Form {
    /// `None` if it is left out.
    fn value(&mut self, node: &Node) -> Option<Word> {
        let name = node.any(&["name", "valueHint", "value_hint"]).text().unwrap_or("value").trim_start_matches('-');
        let input = Input::of(name, node);
        match Word::of(node.any(&["value", "default"])) {
            Some(written) => self.with_variables(written, node, input.is_required),
            None => input.is_required.then(|| Word { text: self.ask(input), line: node.line }),
        }
    }

    fn ask(&mut self, input: Input) -> String {
        let name = input.name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "_");
        self.inputs.push(Input { name: name.clone(), is_required: true, ..input });
        format!("${{input:{name}}}")
    }

    /// Each `{name}` of the node's `variables` is an input of its own.
    fn with_variables(&mut self, mut word: Word, node: &Node, is_required: bool) -> Option<Word> {
        for (name, variable) in node.get("variables").fields() {
            let (mark, input) = (format!("{{{name}}}"), Input::of(name, variable));
            let value = match variable.any(&["value", "default"]).text() {
                _ if !word.text.contains(&mark) => continue,
                // A value with braces could grow at every step.
                Some(value) if !value.contains('{') => value.to_owned(),
                _ if is_required || input.is_required => self.ask(input),
                _ => return None,
            };
            word.text = word.text.replacen(&mark, &value, MAX_USES_OF_A_VARIABLE);
        }
        Some(word)
    }

    fn pairs(&mut self, list: &Node) -> Vec<(String, Word)> {
        list.items().iter().filter_map(|node| Some((node.get("name").text()?.to_owned(), self.value(node)?))).collect()
    }

    fn arguments(&mut self, list: &Node, is_for_runtime: bool) -> Vec<Word> {
        let mut words = Vec::new();
        for node in list.items() {
            let flag = Word::of(node.get("name")).filter(|_| node.get("type").text() == Some("named"));
            let required = node.any(&["isRequired", "is_required"]).text();
            let written = node.any(&["value", "default"]).text();
            let is_a_switch = flag.is_some()
                && node.get("value").is_null()
                && match node.any(&["format", "valueHint", "value_hint", "choices", "placeholder", "default"]) {
                    hint if hint.is_null() => is_for_runtime && required != Some("false"),
                    hint => hint.text() == Some("boolean"),
                };
            if is_a_switch {
                let is_on = written.map_or(required == Some("true") || node.get("format").is_null(), |it| it == "true");
                words.extend(flag.filter(|_| is_on));
            } else if let Some(value) = self.value(node) {
                words.extend(flag.into_iter().chain([value]));
            }
        }
        words
    }
}
