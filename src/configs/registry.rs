//! The MCP registry's `server.json`, as the entries that a client would make of it.

use super::{Entry, Word};
use crate::files::Node;
use crate::model::origin::Origin;

pub fn entries(node: &Node) -> Vec<Entry> {
    // The registry's API wraps each one.
    let root = if node.get("server").is_null() { node } else { node.get("server") };
    let name = root.get("name").text().unwrap_or("server");
    let packages = root.get("packages").items().iter().filter_map(|node| Some((node, package(node)?)));
    let remotes = root.get("remotes").items().iter().filter_map(|node| {
        let (url, headers) = (Some(Word::of(node.get("url"))?), inputs(node.get("headers")));
        Some((node, Entry { url, headers, ..Entry::default() }))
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
            // A bundle is downloaded, and has no command until it is.
            _ => return Some(Entry::default()),
        };
    let has_version = runner == "docker" && identifier.text.rsplit('/').next().is_some_and(|name| name.contains(':'));
    let version = node.get("version").text().filter(|_| !has_version).map(|version| format!("{separator}{version}"));
    let hint = Word::of(node.any(&["runtimeHint", "runtime_hint"]));
    let before = arguments(node.any(&["runtimeArguments", "runtime_arguments"]));
    let is_usual =
        hint.as_ref().is_none_or(|hint| hint.text == runner) && before.first().is_none_or(|first| first.text != "run");
    let mut command = vec![hint.unwrap_or(word(runner))];
    command.extend(flags.iter().filter(|_| is_usual).map(|flag| word(flag)).chain(before));
    command.push(word(&format!("{}{}", identifier.text, version.unwrap_or_default())));
    command.extend(arguments(node.any(&["packageArguments", "package_arguments"])));
    let variables = inputs(node.any(&["environmentVariables", "environment_variables"]));
    Some(Entry { command, variables, ..Entry::default() })
}

/// A value that the client would ask its user for becomes a reference.
fn value(input: &Node) -> Word {
    let name = input.any(&["name", "valueHint", "value_hint"]).text().unwrap_or("value").trim_start_matches('-');
    Word::of(input.any(&["value", "default"])).unwrap_or(Word { text: format!("${{input:{name}}}"), line: input.line })
}

fn inputs(list: &Node) -> Vec<(String, Word)> {
    list.items().iter().filter_map(|input| Some((input.get("name").text()?.to_owned(), value(input)))).collect()
}

fn arguments(list: &Node) -> Vec<Word> {
    let words = |argument: &Node| {
        let flag = Word::of(argument.get("name")).filter(|_| argument.get("type").text() == Some("named"));
        let is_required = argument.any(&["isRequired", "is_required"]).text() == Some("true");
        let has_value = !argument.any(&["value", "default"]).is_null() || is_required;
        flag.into_iter().chain(has_value.then(|| value(argument)))
    };
    list.items().iter().flat_map(words).collect()
}
