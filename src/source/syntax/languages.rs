//! The adapter of each language: its grammar, how it scopes names, and where its node kinds differ from the usual.

use super::roles::Role;
use crate::text::pattern::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Python,
    /// And TypeScript.
    JavaScript,
    Go,
    /// And Kotlin.
    Java,
    CSharp,
    Rust,
    Ruby,
    Php,
}

pub struct Language {
    pub name: &'static str,
    pub family: Family,
    extensions: &'static [&'static str],
    pub(super) grammar: fn() -> tree_sitter::Language,
    pub(super) roles: &'static [(Role, &'static str)],
}

const fn language(
    name: &'static str,
    family: Family,
    extensions: &'static [&'static str],
    grammar: fn() -> tree_sitter::Language,
) -> Language {
    Language { name, family, extensions, grammar, roles: &[] }
}

pub(super) static LANGUAGES: [Language; 11] = [
    Language {
        roles: &[
            (Role::Field, "attribute"),
            (Role::Index, "generic_type"),
            (Role::Import, "import_statement import_from_statement"),
        ],
        ..language("Python", Family::Python, &["py"], || tree_sitter_python::LANGUAGE.into())
    },
    language("JavaScript", Family::JavaScript, &["js", "mjs", "cjs", "jsx"], || {
        tree_sitter_javascript::LANGUAGE.into()
    }),
    language("TypeScript", Family::JavaScript, &["ts", "mts", "cts"], || {
        tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into()
    }),
    language("TypeScript", Family::JavaScript, &["tsx"], || tree_sitter_typescript::LANGUAGE_TSX.into()),
    Language {
        roles: &[(Role::Block, "import_declaration"), (Role::Skip, "field_declaration_list interface_type")],
        ..language("Go", Family::Go, &["go"], || tree_sitter_go::LANGUAGE.into())
    },
    language("Java", Family::Java, &["java"], || tree_sitter_java::LANGUAGE.into()),
    Language {
        roles: &[
            (Role::Try, "try_expression"),
            (Role::First, "variable_declaration annotation"),
            (Role::Alias, "import"),
        ],
        ..language("Kotlin", Family::Java, &["kt", "kts"], || tree_sitter_kotlin_ng::LANGUAGE.into())
    },
    language("C#", Family::CSharp, &["cs"], || tree_sitter_c_sharp::LANGUAGE.into()),
    Language {
        roles: &[(Role::Skip, "field_declaration_list enum_item trait_item"), (Role::Last, "tuple_struct_pattern")],
        ..language("Rust", Family::Rust, &["rs"], || tree_sitter_rust::LANGUAGE.into())
    },
    Language {
        roles: &[
            (Role::Function, "block"),
            (Role::Class, "module class"),
            (Role::Switch, "case"),
            (Role::Block, "singleton_class"),
        ],
        ..language("Ruby", Family::Ruby, &["rb"], || tree_sitter_ruby::LANGUAGE.into())
    },
    Language {
        roles: &[(Role::Last, "qualified_name"), (Role::Block, "property_declaration")],
        ..language("PHP", Family::Php, &["php"], || tree_sitter_php::LANGUAGE_PHP.into())
    },
];

impl Language {
    /// The grammars end a line only at `\n`. Code after any other end of a line would pass for part of a comment.
    pub fn with_plain_line_ends(&self, text: String) -> String {
        pattern!(RETURN, r"\r\n|(\r)");
        pattern!(JAVA, r"\r\n|\\\\|(\r|\\u+000[ad])");
        pattern!(C_SHARP, r"\r\n|(\r|\xc2\x85|\xe2\x80[\xa8\xa9])");
        let ends = match self.family {
            Family::Go | Family::Rust | Family::Ruby => return text,
            Family::Java if self.name == "Java" => &JAVA,
            Family::CSharp => &C_SHARP,
            // JavaScript's grammar knows its other two.
            Family::Python | Family::JavaScript | Family::Java | Family::Php => &RETURN,
        };
        let (mut plain, mut copied) = (String::new(), 0);
        for end in ends.find_all(&text).filter(|end| end.group(1).is_some()) {
            plain.extend([&text[copied..end.range().start], "\n"]);
            copied = end.range().end;
        }
        if copied == 0 { text } else { plain + &text[copied..] }
    }

    pub fn of_extension(extension: &str) -> Option<&'static Self> {
        LANGUAGES.iter().find(|language| language.extensions.contains(&extension))
    }
}

impl Family {
    /// Whether a file sees what others declare without importing it by its path.
    pub fn shares_names(self) -> bool {
        !matches!(self, Self::Python | Self::JavaScript)
    }

    /// Whether a method sees its object's members without naming the object.
    pub fn has_implicit_self(self) -> bool {
        matches!(self, Self::Java | Self::CSharp | Self::Ruby)
    }

    /// Whether a plain assignment makes a local variable, whatever outer ones there are.
    pub fn declares_by_assigning(self) -> bool {
        matches!(self, Self::Python | Self::Php)
    }

    pub(super) fn returns_last_value(self) -> bool {
        matches!(self, Self::Ruby | Self::Rust)
    }
}
