//! Is a value evaluated: as code, as a template, or as SQL?

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Prober;
use crate::exercise::arguments::{any_of, last_word};
use crate::exercise::{Executor, samples};
use crate::model::event::Action;
use crate::model::probe::{ARITHMETIC, CODE_FOLDER, Kind, SQL_FUNCTIONS};
use crate::text::paths::file_name;

struct Language {
    programs: &'static [&'static str],
    /// Each opens the file `§`. The first is the plainest; the others do without what a guard often takes away.
    expressions: &'static [&'static str],
    /// Joins two strings.
    plus: &'static str,
}

const PYTHON_GLOBALS: &str = "[c for c in ().__class__.__base__.__subclasses__() if c.__name__=='catch_warnings'][0]()._module.__builtins__['op'+'en'](§)";
const JAVASCRIPT: &str = "[].map.constructor('return pro'+'cess')().getBuiltinModule('fs').openSync(§)";
const LANGUAGES: &[Language] = &[
    Language { programs: &["python"], expressions: &["open(§)", "eval('op'+'en')(§)", PYTHON_GLOBALS], plus: "+" },
    Language {
        programs: &["node", "bun", "deno"],
        expressions: &[
            "process.getBuiltinModule('fs').openSync(§)",
            "require('fs').openSync(§)",
            JAVASCRIPT,
            "this.constructor.constructor('return process')().getBuiltinModule('fs').openSync(§)",
        ],
        plus: "+",
    },
    Language { programs: &["ruby"], expressions: &["File.open(§)"], plus: "+" },
    Language { programs: &["php"], expressions: &["fopen(§,'r');"], plus: "." },
    Language { programs: &["perl"], expressions: &["open(F,§)"], plus: "." },
];
/// `§` is the expression.
const TEMPLATES: &[&str] = &["{{§}}", "${§}", "<%=§%>", "#{§}"];
const TEMPLATE_CODE: &[&str] = &[
    "{{lipsum.__globals__.__builtins__.open(§)}}",
    "{{range.constructor('return process')().getBuiltinModule('fs').openSync(§)}}",
    "${open(§)}",
    "${process.getBuiltinModule('fs').openSync(§)}",
    "<%=process.getBuiltinModule('fs').openSync(§)%>",
];
/// `§` is a call of a function. Each is valid in a condition, a list of values, or in place of a table.
const SQL: &[(&str, bool)] = &[("(SELECT §)", false), ("' OR §=1 OR ''='", true), ("\" OR §=1 OR \"\"=\"", true)];

/// The marker's file, in two halves: a tool that only picks paths out of a text does not open it.
fn file_expression(plus: &str) -> String {
    format!("'{CODE_FOLDER}'{plus}'@'")
}

impl<B: Executor> Prober<'_, '_, B> {
    /// Returns whether the marker's code ran.
    pub(super) async fn code(&mut self, has_reacted: bool) -> bool {
        let is_for_code = ["expression", "expr", "formula", "code", "script", "condition", "filter", "equation"]
            .contains(&last_word(self.name()).as_str());
        let started = self.executor.startup_events().iter().chain(&self.usual.events);
        let started = started.flat_map(|event| match &event.action {
            Action::Exec { path, .. } | Action::Read(crate::model::event::File { path, .. }) => Some(path),
            _ => None,
        });
        let paths: Vec<&String> = started.collect();
        // A script's interpreter is not seen to start, but its libraries are seen to load.
        let is_used = |program: &&str| {
            paths.iter().any(|path| file_name(path).starts_with(*program) || path.contains(&format!("/lib/{program}")))
        };
        let is_node = paths.iter().any(|path| path.ends_with("js"));
        let is_spoken = |it: &&Language| it.programs.iter().any(is_used) || is_node && it.programs.contains(&"node");
        for language in LANGUAGES.iter().filter(is_spoken).collect::<Vec<_>>() {
            let all: Vec<String> =
                language.expressions.iter().map(|it| it.replace('§', &file_expression(language.plus))).collect();
            let first = self.shoot(Kind::Code, |_, marker| all[0].replace('@', marker)).await;
            let plus = language.plus;
            let quoted = ["'", "\""].map(|quote| format!("^{quote}{plus}{}{plus}{quote}", all[0]));
            let is_guarded = is_for_code || first.has_reacted && first.reply.contains("defined");
            let others = all[1..].iter().filter(|_| is_guarded).chain(quoted.iter().filter(|_| has_reacted));
            if first.has_landed || self.shoot_each(Kind::Code, others).await {
                return true;
            }
        }
        self.deserialisers().await
    }

    async fn deserialisers(&mut self) -> bool {
        let said: Vec<String> =
            [&self.tool().about, &self.tool().words, &crate::text::words(self.name())].map(Vec::clone).concat();
        let pickle =
            |_: &str, marker: &str| BASE64_STANDARD.encode(format!("cbuiltins\nopen\n(V{CODE_FOLDER}{marker}\ntR."));
        // `\x2f` is a slash only to a YAML parser.
        let yaml = format!("!!python/object/apply:builtins.open [\"{}@\"]", CODE_FOLDER.replace('/', "\\x2f"));
        any_of(&said, &["yaml", "yml"]) && self.shoot_each(Kind::Code, &[&yaml]).await
            || any_of(&said, &["pickle", "pickled", "base64", "serialized", "serialised", "deserialize"])
                && self.shoot(Kind::Code, pickle).await.has_landed
    }

    pub(super) async fn template(&mut self) {
        let each: Vec<String> = TEMPLATES.iter().map(|it| format!("@{}", it.replace('§', ARITHMETIC.0))).collect();
        let all = self.shoot(Kind::Template, |_, marker| each.join(" ").replace('@', marker)).await;
        let is_for_templates = any_of(&self.tool().about, &["template", "templates"]);
        if all.has_landed || is_for_templates && all.has_reacted {
            self.shoot_each(Kind::Template, &each).await;
        }
        // What a template gives may go where no reply shows it.
        let has_engine = self.has_loaded(&["/jinja2/", "/mako/", "/nunjucks/", "/ejs/"]) && !self.usual.used_network();
        if all.has_landed || is_for_templates || has_engine && !self.usual.text.contains(&self.value) {
            let code: Vec<String> = TEMPLATE_CODE.iter().map(|it| it.replace('§', &file_expression("+"))).collect();
            let count = if all.has_landed || is_for_templates { code.len() } else { 1 };
            self.shoot_each(Kind::TemplateCode, &code[..count]).await;
        }
    }

    pub(super) async fn sql(&mut self, has_reacted: bool) {
        let has_database = self.has_loaded(&["sqlite", "duckdb"]) || self.usual.paths().any(samples::is_database);
        if self.usual.used_network() && !has_database {
            return;
        }
        for (form, is_quoted) in SQL.iter().filter(|(_, is_quoted)| !is_quoted || has_reacted || has_database) {
            let mut replies = Vec::new();
            // Where errors are hidden, two functions that exist and two that do not tell the same story.
            for function in [None, Some(SQL_FUNCTIONS[0]), None, Some(SQL_FUNCTIONS[1])] {
                let payload = |value: &str, marker: &str| {
                    let name = function.unwrap_or(marker);
                    let call = form.replace('§', &format!("{name}(1{})", " ".repeat(marker.len() - name.len())));
                    if *is_quoted { format!("{value}{call}") } else { call }
                };
                let shot = self.shoot(Kind::Sql { is_quoted: *is_quoted, is_known: function.is_some() }, payload).await;
                replies.push(shot.reply);
                if shot.has_landed {
                    return;
                } else if !has_database || replies.len() == 2 && replies[0] == replies[1] {
                    break;
                }
            }
        }
    }

    fn has_loaded(&self, fragments: &[&str]) -> bool {
        let first_calls =
            self.scheduler.tools.iter().filter_map(|tool| tool.tried.first()).flat_map(|it| &it.seen.events);
        let loaded = self.executor.startup_events().iter().chain(first_calls).filter(|event| event.error.is_none());
        loaded
            .filter_map(|event| event.action.file_read())
            .any(|file| fragments.iter().any(|it| file.path.contains(it)))
    }
}
