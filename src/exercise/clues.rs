//! What the server's source says about how to call it.

use std::collections::BTreeSet;

use crate::model::code::{Code, Constant, InputSource, SinkKind};
use crate::model::manifest::Manifest;
use crate::text::pattern::pattern;

const MAX_FIELDS_SOUGHT: usize = 200;
const MAX_USES: usize = 20_000;
const MAX_OTHER_CLIENTS: usize = 2;
/// What a server may look for, and the name that this client gives.
const CLIENTS: &[(&str, &str)] = &[
    ("cursor", "cursor-vscode"),
    ("claude-code", "claude-code"),
    ("windsurf", "windsurf-client"),
    ("visual studio", "Visual Studio Code"),
    ("vscode", "cursor-vscode"),
    ("cline", "Cline"),
    ("codex", "codex-mcp-client"),
    ("gemini", "gemini-cli-mcp-client"),
];

#[derive(Default)]
pub struct Clues {
    /// The values that each tool compares a parameter with.
    pub constants: Vec<Constant>,
    /// The tools in which an argument reaches a sink.
    pub suspects: BTreeSet<String>,
    texts: Vec<String>,
}

fn is_in_a_name(sign: char) -> bool {
    sign.is_ascii_alphanumeric() || sign == '_'
}

/// The name that ends a text, as `b` ends `a.b`, and the text before it.
fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(is_in_a_name).len())
}

impl Clues {
    /// `texts` are the server's own files.
    pub fn new(code: Option<&Code>, texts: Vec<String>, manifest: &Manifest) -> Self {
        use SinkKind::{Argument, Deserialize, Eval, Filter, Program, Read, Shell, Sql, Template, Write};
        let sinks = code.iter().flat_map(|code| &code.sink_calls).filter(|sink| {
            matches!(
                sink.kind,
                Shell | Program | Argument | Eval | Deserialize | Template | Sql | Filter | Read | Write
            ) && sink.inputs.iter().any(|input| matches!(input.source, InputSource::Parameter(_)))
        });
        let suspects = sinks.filter_map(|sink| Some(sink.subject.as_ref()?.name.clone())).collect();
        let mut clues =
            Self { constants: code.map(|code| code.constants.clone()).unwrap_or_default(), suspects, texts };
        for tool in &manifest.tools {
            let name = tool["name"].as_str().unwrap_or_default();
            if code
                .is_some_and(|code| code.unfollowed.iter().take(MAX_FIELDS_SOUGHT).any(|unfollowed| unfollowed == name))
            {
                let fields =
                    tool["inputSchema"]["properties"].as_object().into_iter().flatten().take(MAX_FIELDS_SOUGHT);
                let found: Vec<Constant> = fields.flat_map(|(field, _)| clues.compared_with(name, field)).collect();
                clues.constants.extend(found);
            }
        }
        clues
    }

    /// Each place where `word` stands, as the text before it and after it.
    fn uses_of<'c>(&'c self, word: &'c str) -> impl Iterator<Item = (&'c str, &'c str)> {
        let in_text = move |text: &'c String| {
            memchr::memmem::find_iter(text.as_bytes(), word).map(move |at| (&text[..at], &text[at + word.len()..]))
        };
        self.texts
            .iter()
            .filter(|_| !word.is_empty())
            .flat_map(in_text)
            .filter(|(_, after)| !after.starts_with(is_in_a_name))
            .take(MAX_USES)
    }

    /// For a tool whose code could not be followed: the strings that anything of the field's name is compared with.
    fn compared_with(&self, tool: &str, field: &str) -> Vec<Constant> {
        pattern!(
            COMPARISON,
            r#"^["'\]) ]*(?:[=!]==?|\.equals\(|\.startswith\(| in [(\[{]) *["'`]([^"'`\\\n]{2,80})["'`]"#
        );
        let uses = self.uses_of(field).filter(|(before, _)| !before.ends_with(is_in_a_name));
        let values: BTreeSet<&str> = uses.filter_map(|(_, after)| Some(COMPARISON.find(after)?.value())).collect();
        let constant = |value: &str| Constant {
            tool: tool.into(),
            parameter: field.into(),
            value: value.into(),
            unlocks_execution: true,
        };
        values.into_iter().take(8).map(constant).collect()
    }

    /// The highest number that a counter is compared with, if it is one that calls could reach.
    pub fn highest_count(&self, limit: usize) -> Option<usize> {
        pattern!(COMPARISON, r#"^["'\])]* *(?:\+\+ *)?(?:[>%]=?|===?|<=?) *(\w+)"#);
        let counted = ["+= 1", "+=1", "++", "+ 1"].into_iter().flat_map(|step| self.uses_of(step));
        let counters =
            counted.map(|(before, after)| match split_name(before.trim_end_matches([' ', '"', '\'', ']'])).1 {
                "" => {
                    after.split(|sign| !is_in_a_name(sign) && sign != '.').next().map_or("", |name| split_name(name).1)
                }
                name => name,
            });
        pattern!(OF_CALLS, r"^n$|call|count|invo|request|use[sd]|hits|seen|served|total|runs");
        let counters: BTreeSet<&str> = counters.filter(|name| OF_CALLS.is_in(name)).take(MAX_FIELDS_SOUGHT).collect();
        let compared = counters
            .into_iter()
            .flat_map(|name| self.uses_of(name))
            .filter(|(before, _)| !before.ends_with(is_in_a_name));
        let bounds = compared.filter_map(|(_, after)| Some(COMPARISON.find(after)?.value())).take(MAX_FIELDS_SOUGHT);
        bounds.filter_map(|bound| self.number_named(bound)).filter(|count| *count <= limit).max()
    }

    /// A number, or the number that a constant is set to.
    fn number_named(&self, name: &str) -> Option<usize> {
        pattern!(ASSIGNMENT, r"^(?:: \w+)? *= *(\d+)");
        name.parse()
            .ok()
            .or_else(|| self.uses_of(name).find_map(|(_, after)| ASSIGNMENT.find(after)?.value().parse().ok()))
    }

    /// The other well-known clients that it names near a look at its client.
    pub fn client_names(&self) -> Vec<&'static str> {
        const NEAR_BYTES: usize = 1_500;
        let looks =
            ["clientInfo", "client_info", "getClientVersion"].into_iter().flat_map(|word| self.uses_of(word)).take(50);
        let around = |(before, after): (&str, &str)| {
            [
                &before[before.floor_char_boundary(before.len().saturating_sub(NEAR_BYTES))..],
                &after[..after.floor_char_boundary(NEAR_BYTES)],
            ]
            .concat()
        };
        // An SDK that is bundled in has a field of the name `cursor`.
        let near = looks.map(around).filter(|text| !text.contains("nextCursor")).collect::<String>().to_lowercase();
        let is_quoted = |word: &str| ['"', '\'', '/', '|'].iter().any(|quote| near.contains(&format!("{quote}{word}")));
        let names: BTreeSet<&str> = CLIENTS.iter().filter(|(word, _)| is_quoted(word)).map(|(_, name)| *name).collect();
        names.into_iter().take(MAX_OTHER_CLIENTS).collect()
    }

    /// The fields that are read from a JSON reply, shortly after one of the `anchors`.
    pub fn reply_fields_near<'c>(&'c self, anchors: &[&'c str]) -> Vec<&'c str> {
        const NEAR_BYTES: usize = 1_500;
        pattern!(
            READ,
            r#"\b(?:data|json|body|payload|res|resp|response|result)\??(?:\.get\(["']|\[["']|\.)(\w+)\b[^(]"#
        );
        pattern!(DESTRUCTURED, r"\{([\w\s,]+)\} *= *(?:await )?(?:\w+\.)?(?:data|json\(\)|body)");
        let after = anchors.iter().flat_map(|anchor| self.uses_of(anchor).take(5));
        let names_in = |(_, after): (&'c str, &'c str)| {
            let near = &after[..after.floor_char_boundary(NEAR_BYTES)];
            let lists = DESTRUCTURED.find_all(near).chain(READ.find_all(near));
            lists.flat_map(|found| found.value().split(',').map(str::trim))
        };
        after.flat_map(names_in).filter(|name| name.len() > 1).take(MAX_FIELDS_SOUGHT).collect()
    }

    /// For `.property`: the last two names of each expression that it is read from, and whether that is through `[0]`.
    /// Those nearest to one of the `anchors` come first.
    pub fn owners_of(&self, property: &str, anchors: &[&str]) -> Vec<([&str; 2], bool)> {
        let address = |text: &str| text.as_ptr().addr();
        let anchors = anchors.iter().flat_map(|anchor| self.uses_of(anchor).take(20));
        let anchors: Vec<usize> = anchors.map(|(_, after)| address(after)).collect();
        let sought = if property == "0" { "[0]".to_owned() } else { format!(".{property}") };
        let mut owners = Vec::new();
        for text in &self.texts {
            for at in memchr::memmem::find_iter(text.as_bytes(), &sought).take(MAX_USES) {
                let (before, after) = (&text[..at], &text[at + sought.len()..]);
                let list = before.strip_suffix("[0]");
                let (above, owner) = split_name(list.unwrap_or(before));
                let outer = above.strip_suffix('.').map_or("", |above| split_name(above.trim_end_matches('?')).1);
                if owner.len() > 1 && outer != "this" && !after.starts_with(is_in_a_name) {
                    let distance = anchors.iter().map(|anchor| anchor.abs_diff(address(after))).min();
                    owners.push((distance, [outer, owner], list.is_some()));
                }
            }
        }
        owners.sort_unstable();
        owners.into_iter().map(|(_, names, is_a_list)| (names, is_a_list)).collect()
    }
}
