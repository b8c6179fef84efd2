//! Reads which settings a server says that it lacks.

use super::Setting;
use crate::text::paths::extension;
use crate::text::pattern::pattern;
use crate::text::words;

/// How many lines a list of names, or what is wrong with a value, may take after the line that announces it.
const MAX_FOLLOWING_LINES: usize = 8;
const SERVING_COMMANDS: [&str; 6] = ["stdio", "mcp", "serve", "server", "start", "run"];
const SETTINGS_EXTENSIONS: [&str; 5] = ["json", "yaml", "yml", "toml", "env"];

pattern!(COMPLAINS,
    r"\b(missing|requires?|required|not (been )?(set|found|defined|provided|specified|configured|present|given|supplied)"
    r"|unset|undefined|empty|must|needs?|please|(set|provide|specify|configure|define|supply|pass) (the|an?|your|it|either|one)\b"
    r"|invalid|expected|no \w[\w -]{0,40} (found|provided|specified|configured|set|given|available)|keyerror|does not exist|enoent|no such file)\b"
    r"|\b(set|export) (?-i:[A-Z]\w+_)|\b(set|pass|provide) [`'](--|(?-i:[A-Z]\w+_))|\b(getenv\(|os\.environ|process\.env\.)");

/// What a server printed before it exited, or answered to a call.
pub struct Complaint {
    /// Without colours and stack frames.
    pub lines: Vec<String>,
}

impl Complaint {
    pub fn new(text: &str) -> Self {
        pattern!(STACK_FRAME, r#"^\s*(at .*[:(]\S*|File ".*", line \d.*)$"#);
        let plain = anstream::adapter::strip_str(text).to_string().replace("\\n", "\n");
        let lines = plain.lines().filter(|line| !line.trim().is_empty() && !STACK_FRAME.is_in(line));
        Self { lines: lines.map(String::from).collect() }
    }

    /// Whether it is about settings at all, even if it names none.
    pub fn is_about_settings(&self) -> bool {
        pattern!(
            SETTINGS,
            r"key\b|token|credential|secret|password|config|setting|environment|\benv\b|url\b|authenticat"
        );
        // In the sandbox only loopback refuses, which is where a service is sought until its address is set.
        pattern!(REFUSED, r"connection refused|econnrefused");
        self.lines.iter().any(|line| COMPLAINS.is_in(line) && SETTINGS.is_in(line) || REFUSED.is_in(line))
    }

    /// Whether Python ended on a name or a call that a library no longer has.
    pub fn is_about_a_library(&self) -> bool {
        pattern!(MISMATCH, r"^[\s|]*((ModuleNotFound|Import|Attribute|Type|Name)Error|[\w.]*Pydantic\w+Error): ");
        self.text().contains("Traceback (")
            && self.lines.iter().rfind(|line| MISMATCH.is_in(line)).is_some_and(|line| !line.contains("NoneType"))
    }

    /// The lines that name this setting, each with the few after it.
    pub fn about(&self, name: &str) -> String {
        let wanted = words(name).concat();
        let names_it = |line: &String| words(line).concat().contains(&wanted);
        let starts = self.lines.iter().enumerate().filter(|(_, line)| names_it(line));
        starts.flat_map(|(at, _)| self.lines[at..].iter().take(3)).flat_map(|line| [line, "\n"]).collect()
    }

    pub fn text(&self) -> String {
        self.lines.join("\n")
    }

    /// What it asks for. Each inner list holds alternatives, best first. `known` are the documented variables.
    pub fn settings(&self, known: &[String]) -> Vec<Vec<Setting>> {
        let parsed = self.of_argument_parsers();
        if !parsed.is_empty() {
            return parsed.into_iter().map(|setting| vec![setting]).collect();
        }
        // The help that follows a complaint names every setting.
        let before_help = self.lines.iter().take_while(|line| !line.to_lowercase().starts_with("usage:"));
        let alone = Self { lines: before_help.cloned().collect() };
        let mut wanted = if alone.lines.len() < self.lines.len() { alone.settings(known) } else { Vec::new() };
        if !wanted.is_empty() {
            return wanted;
        }
        wanted = self.complaining_lines().flat_map(|line| settings_in(line, known)).collect();
        wanted.extend(self.invalid_fields().map(|field| vec![Setting::Variable(variable_for(&field, known))]));
        if wanted.is_empty() {
            wanted.extend(self.operands_in_usage().into_iter().map(|operand| vec![operand]));
        }
        wanted
    }

    /// Each line that complains, and the list below one that announces it.
    fn complaining_lines(&self) -> impl Iterator<Item = &str> {
        pattern!(ITEM, r#"^\s*([-*]|\d+[.)]|export |\$|["']?(?-i:[A-Z][A-Z\d]*_))"#);
        pattern!(OPTIONAL, r"\b(optional(ly)?|default(s|ing)?|deprecated|falling back|skipping)\b|^\W*(debug|info)\b");
        let mut left = 0;
        self.lines.iter().map(String::as_str).filter(move |line| {
            let is_listed = left > 0 && (ITEM.is_in(line) || !line.trim_start().is_ascii());
            let counts = !OPTIONAL.is_in(line) && (COMPLAINS.is_in(line) || is_listed);
            left = match counts {
                true if !is_listed => MAX_FOLLOWING_LINES,
                true => left - 1,
                false => 0,
            };
            counts
        })
    }

    /// The set phrases of argparse, Click, Commander, yargs, Cobra and clap.
    fn of_argument_parsers(&self) -> Vec<Setting> {
        pattern!(LISTED, r"arguments are required: (.+)|required arguments were not provided:\s+(.+)"
            r#"|missing (?:option|argument) ['"](.+?)['"][ .]|required option '(.+?)' not specified"#
            r"|missing required argument '(.+?)'|one of the arguments (\S+) .*is required");
        pattern!(FLAGS_BY_NAME, r"(?m)missing required arguments?: ([\w, -]+)$|required flag\(s\) (.+) not set");
        let text = self.text();
        if let Some(found) = FLAGS_BY_NAME.find(&text) {
            let names = found.value().split(',').map(|name| name.trim_matches([' ', '"', '-']));
            return names.map(|name| Setting::Flag(format!("--{name}"))).collect();
        }
        let Some(listed) = LISTED.find(&text).map(|found| found.value()) else { return Vec::new() };
        // Commander and Click list the spellings of one flag, and argparse lists several arguments.
        let is_one_flag = listed.starts_with('-') && !text.contains("arguments are required");
        let items = if is_one_flag { vec![listed] } else { listed.split(", ").collect() };
        let is_flag = |word: &&str| word.starts_with('-');
        let setting = |item: &str| match item.split(['/', ' ', ',', '\'']).filter(is_flag).max_by_key(|flag| flag.len())
        {
            Some(flag) => Setting::Flag(flag.to_owned()),
            None => self.operand(item.trim_matches(['<', '>', '.', ' '])),
        };
        items.into_iter().map(setting).collect()
    }

    /// The fields that Pydantic or Zod refused.
    fn invalid_fields(&self) -> impl Iterator<Item = String> {
        pattern!(
            FIELD,
            r#"(?m)^([\w.]+)\n\s+field required|"?path"?: \[\s*(?:["']\w+["'],\s*)*["'](\w+)["']\s*\]|(?u:→) at ([\w.]+)"#
        );
        let fields: Vec<String> = FIELD.find_all(&self.text()).map(|found| found.value().to_owned()).collect();
        fields.into_iter()
    }

    fn operands_in_usage(&self) -> Vec<Setting> {
        pattern!(USAGE, r"(?m)^\W*usage:\s*(.+)");
        pattern!(PLACEHOLDER, r"\[[^\]]*\]|(-[\w-]+)[ =]<[^>]+>|<([^>]+)>");
        pattern!(IN_PROSE, r"(?:provide|specify|pass|give|missing|requires?|expected) (?:an? |the |your |at least one )?"
            r"([\w -]{1,40}?)(?: as (?:an?|the(?: first)?))? (?:command[ -]line )?argument");
        let text = self.text();
        let usage = USAGE.find(&text).map_or("", |found| found.value());
        let required = PLACEHOLDER.find_all(usage).filter_map(|found| match (found.group(1), found.group(2)) {
            (Some(flag), _) => Some(Setting::Flag(flag.to_owned())),
            (_, name) => name.map(|name| self.operand(name)),
        });
        let required: Vec<Setting> = required.collect();
        if !required.is_empty() {
            return required;
        }
        let in_prose = IN_PROSE.find(&text).map(|found| self.operand(found.value()));
        in_prose.or_else(|| self.subcommand().filter(|_| !usage.is_empty())).into_iter().collect()
    }

    fn operand(&self, name: &str) -> Setting {
        let is_a_command = ["command", "subcommand", "cmd", "mode", "transport"].contains(&&*name.to_lowercase());
        self.subcommand().filter(|_| is_a_command || name.starts_with('{')).unwrap_or(Setting::Operand(name.to_owned()))
    }

    /// The one among those of its help that serves.
    fn subcommand(&self) -> Option<Setting> {
        pattern!(OFFERED, r"(?m)\{([\w,-]+)\}|^(?:(?u:│) |  +)(?:\S+ )?([\w-]+)(?: \[\w+\])?  ");
        let text = self.text();
        let offered: Vec<&str> = OFFERED.find_all(&text).flat_map(|found| found.value().split(',')).collect();
        SERVING_COMMANDS.into_iter().find(|command| offered.contains(command)).map(Setting::Subcommand)
    }
}

fn settings_in(line: &str, known: &[String]) -> Vec<Vec<Setting>> {
    pattern!(FLAG, r#"(?:^|[ ('"`])(--[a-z][\w-]+)"#);
    pattern!(FILE, r#"(?:^|[ ('"`])((?:~|\.)?[\w@./-]*\w\.\w+)\b"#);
    pattern!(LACKS_FILE, r"not found|no such file|does not exist|enoent|\bplace\b");
    pattern!(EITHER, r"\b(or|either|one of)\b");
    let mut variables = variables_in(line, known);
    // A secret is simpler to give than a file that holds it.
    variables.sort_by_key(|name| name.ends_with("_FILE"));
    let variables: Vec<Setting> = variables.into_iter().map(|name| Setting::Variable(name.to_owned())).collect();
    if variables.len() > 1 && !EITHER.is_in(line) {
        return variables.into_iter().map(|variable| vec![variable]).collect();
    }
    let flags = FLAG.find_all(line).map(|found| found.value()).filter(|flag| !["--help", "--version"].contains(flag));
    let files = FILE.find_all(line).map(|found| found.value());
    let files = files.filter(|path| LACKS_FILE.is_in(line) && SETTINGS_EXTENSIONS.contains(&extension(path)));
    let others =
        flags.map(|flag| Setting::Flag(flag.to_owned())).chain(files.map(|path| Setting::File(path.to_owned())));
    let alternatives: Vec<Setting> = variables.into_iter().chain(others).collect();
    if alternatives.is_empty() { Vec::new() } else { vec![alternatives] }
}

/// A name in capitals is a variable's if it has several words, is documented, or is called one.
fn variables_in<'t>(line: &'t str, known: &[String]) -> Vec<&'t str> {
    pattern!(NAME, r"(?-i)(?:^|[^\w./-]|env\.)([A-Z][A-Z\d]*(?:_[A-Z\d]+)*)\b");
    pattern!(ERROR_CODE, r"^(ERR|E)_|_(ERROR|FOUND|FAILED|MISSING|REQUIRED|INVALID)$|^(MISSING|INVALID|YOUR)_");
    let is_called_one = |name: &str| {
        let forms = [format!("'{name}'"), format!("${name}"), format!("{name} env"), format!("variable {name}")];
        forms.iter().any(|form| line.contains(form)) && !line.contains("code:")
    };
    let is_variable = |name: &&str| {
        let is_known = known.iter().any(|known| known == name);
        is_known
            || !ERROR_CODE.is_in(name) && (3..64).contains(&name.len()) && (name.contains('_') || is_called_one(name))
    };
    NAME.find_all(line).map(|found| found.value()).filter(is_variable).collect()
}

/// Settings libraries read a field from its name in capitals, often behind a prefix that only the docs give.
fn variable_for(field: &str, known: &[String]) -> String {
    let name = words(field).join("_").to_uppercase();
    let documented = known.iter().find(|known| **known == name).or(known.iter().find(|known| known.ends_with(&name)));
    documented.cloned().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(text: &str) -> String {
        let wanted = Complaint::new(text).settings(&["NOTES_API_KEY".to_owned()]);
        let alternatives = |all: &Vec<Setting>| all.iter().map(Setting::to_string).collect::<Vec<_>>().join("|");
        wanted.iter().map(alternatives).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_is_missing_is_read_from_the_usual_complaints() {
        for (text, expected) in [
            ("\x1b[31mERROR\x1b[39m A_TOKEN is required but not set", "A_TOKEN"),
            ("Please set A_TOKEN and A_TEAM_ID environment variables", "A_TOKEN A_TEAM_ID"),
            ("A key is required via --key, A_KEY_FILE, or A_KEY.", "A_KEY|A_KEY_FILE|--key"),
            ("Missing variables:\n  - A_URL\n  • A_USER\nSee the docs on B_MODE", "A_URL A_USER"),
            ("  File \"a.py\", line 3, in READ_ALL\nKeyError: 'TOKEN'", "TOKEN"),
            ("1 validation error for Settings\napi_key\n  Field required [type=missing]", "NOTES_API_KEY"),
            ("ZodError: [{\n \"path\": [\n \"baseUrl\"\n ],\n \"message\": \"Required\"}]", "BASE_URL"),
            ("a: error: the following arguments are required: -d/--db-path, root", "--db-path <root>"),
            ("usage: a {init,serve}\na: error: the following arguments are required: command", "serve"),
            ("Error: Missing option '--url' / '-u'.", "--url"),
            ("Error: Missing argument 'VAULT'.", "<VAULT>"),
            ("error: required option '-t, --token <token>' not specified", "--token"),
            ("Missing required arguments: org, api-key", "--org --api-key"),
            ("Error: required flag(s) \"host\" not set", "--host"),
            ("Usage: a [options] <allowed-directory> [more...]", "<allowed-directory>"),
            ("Please provide a database URL as a command-line argument", "<database URL>"),
            ("Usage: a [options] [command]\nCommands:\n  login  Logs in\n  start [options]  Serves", "start"),
            ("Keys not found. Please place oauth.keys.json in the current directory", "oauth.keys.json"),
        ] {
            assert_eq!(asked(text), expected, "{text}");
        }
    }

    #[test]
    fn a_crash_or_a_remark_asks_for_nothing() {
        for text in [
            "Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'a'\n  code: 'ERR_MODULE_NOT_FOUND'",
            "TypeError: a.b is not a function\n    at READ_ALL (/a/index.js:1:2)",
            "LOG_LEVEL is not set, so the default is used",
            "listening with MAX_CLIENTS at 4",
            "Error: ENOENT: no such file or directory, open 'dist/a.js'\n  code: 'ENOENT'",
        ] {
            assert_eq!(asked(text), "", "{text}");
        }
    }
}
