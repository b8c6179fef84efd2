//! References to variables, in each client's spelling.

use crate::text::pattern::pattern;

/// The names for the folder of a bundle, a plugin or an extension.
pub const ROOT_NAMES: &[&str] =
    &["CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT", "COPILOT_PLUGIN_ROOT", "CURSOR_PLUGIN_ROOT", "extensionPath", "__dirname"];

pattern!(
    REFERENCE,
    r"\$\{\{\s*(?:\w+\.)?([\w.-]+)\s*\}\}"
    r"|\$\{(?:(?:env|input|localEnv|config|secret):|user_config\.)?([\w./-]+)(?::?-([^}]*))?\}"
    r"|\$\{(workspaceFolder(?:Basename)?):[^}]*\}"
    r"|\{(?:env:|file:)?([a-z_~./][\w~./-]*)\}|(?-i:\$([A-Z_][A-Z0-9_]*))|%([a-z_]\w{2,})%"
);

/// `value_of` is given each name, and its default if it has one. With `None`, the reference stays.
pub fn expand(text: &str, value_of: impl Fn(&str, Option<&str>) -> Option<String>) -> String {
    if !text.contains(['$', '{', '%']) {
        return text.to_owned();
    }
    let (mut expanded, mut copied) = (String::new(), 0);
    for found in REFERENCE.find_all(text) {
        if let Some(value) = value_of(found.value(), found.group(3)) {
            expanded += &text[copied..found.range().start];
            expanded += &value;
            copied = found.range().end;
        }
    }
    expanded + &text[copied..]
}

pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.contains(['$', '{', '%']).then(|| REFERENCE.find_all(text)).into_iter().flatten().map(|found| found.value())
}

/// The name, if the text is one reference and nothing else.
pub fn sole_name(text: &str) -> Option<&str> {
    names_in(text).next().filter(|_| expand(text, |_, _| Some("\0".to_owned())) == "\0")
}

/// The text as it expands on a machine where no variable is set.
pub fn with_defaults(text: &str) -> String {
    if text.contains(":-") { expand(text, |_, default| default.map(String::from)) } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_a_reference() {
        for text in [
            "${A_B}",
            "${env:A_B}",
            "${input:A_B}",
            "${A_B:-x}",
            "$A_B",
            "${{ secrets.A_B }}",
            "{env:A_B}",
            "{A_B}",
            "%A_B%",
        ] {
            assert_eq!(expand(&format!("<{text}>"), |name, _| Some(name.to_lowercase())), "<a_b>", "{text}");
        }
        assert_eq!(with_defaults(r#"${A:-sh} ${B} pa$word {"a":1}"#), r#"sh ${B} pa$word {"a":1}"#);
    }
}
