//! Calls that start a program: which one, through a shell or not, and what it is given to run.

use super::libraries::Use;
use super::value::Data;
use super::{Arguments, Machine, Safety, Source, Taint, Value};
use crate::model::code::{INPUT, SinkKind, UNKNOWN};
use crate::source::syntax::Family;
use crate::text::paths::{SHELLS, file_name};

/// How many sink calls back the writing of a script is looked for.
const RECENT_SINK_CALLS: usize = 100;

/// What the program does with a text that it is given to run.
fn running(program: &str) -> Option<SinkKind> {
    let name = file_name(program);
    if SHELLS.contains(&name) || ["cmd", "cmd.exe", "powershell", "pwsh"].contains(&name) {
        return Some(SinkKind::Shell);
    }
    ["python", "node", "perl", "ruby", "php"]
        .contains(&name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'))
        .then_some(SinkKind::Eval)
}

/// The file that a command line runs. `None` for an interpreter that runs its input.
fn script_of(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let program = words.next()?;
    if running(program).is_some() { words.find(|word| !word.starts_with('-')) } else { Some(program) }
}

/// The option is `true`, or the shell's path.
fn asks_for_a_shell(option: &Value) -> bool {
    let is_the_users_shell = |it: &Taint| matches!(&it.source, Source::Variable(name) if ["SHELL", "COMSPEC"].contains(&&*name.to_uppercase()));
    option.truth == Some(true) || option.text.is_some() || option.taints.iter().any(is_the_users_shell)
}

impl Machine<'_> {
    pub(super) fn command(&mut self, kind: SinkKind, first: usize, call: &Use<'_>) -> Value {
        let (api, arguments) = (call.path.as_str(), &call.arguments);
        let is_a_word = |value: &&Value| {
            value.closures.is_empty()
                && (value.fields.is_empty() || !value.is_closed && (!value.taints.is_empty() || value.text.is_some()))
        };
        let flat = |value: &Value| if value.is_closed { value.items.clone() } else { vec![value.clone()] };
        // .NET fills in an object, and starts that.
        let holder = call.receiver.as_ref().and_then(|it| it.field(&["StartInfo"])).or(arguments.positional.first());
        let settings = holder.filter(|it| it.field(&["FileName"]).is_some());
        let named = [&["args", "FileName"][..], &["Arguments"]]
            .into_iter()
            .filter_map(|names| settings.map_or(arguments.option(names), |it| it.field(names)));
        let given = arguments
            .positional
            .iter()
            .skip(first)
            .filter(|it| is_a_word(it) && settings.is_none())
            .chain(&arguments.rest)
            .chain(named.filter(|_| arguments.positional.is_empty() || settings.is_some()));
        let mut words: Vec<Value> = match kind {
            SinkKind::Argument => call.receiver.as_ref().map(|it| it.items.clone()).unwrap_or_default(),
            SinkKind::Git => vec![Value::text("git"), Value::text(api.rsplit('.').next().unwrap_or_default())],
            _ => Vec::new(),
        };
        // A builder's command is only what it has become in the end.
        let so_far = Value::concatenation(&words, " ").template();
        let unfinished = self
            .seen
            .last_mut()
            .filter(|it| kind == SinkKind::Argument && it.kind == SinkKind::Program && it.text == so_far);
        unfinished.into_iter().for_each(|it| it.is_dropped = true);
        words.extend(given.flat_map(flat));
        let is_one_line =
            words.len() == 1 && self.family() == Family::Ruby && !arguments.positional.iter().any(|it| it.is_closed);
        let has_shell =
            kind == SinkKind::Shell || is_one_line || arguments.option(&["shell"]).is_some_and(asks_for_a_shell);
        let program = words.first().map(Value::template).unwrap_or_default();
        let code_at = words.iter().position(|word| {
            ["-c", "/c", "-e", "-lc", "-Command"].iter().any(|it| word.template().split(' ').next() == Some(it))
        });
        let payload: Vec<Value> = arguments.option(&["input"]).cloned().into_iter().collect();
        let line = Value::concatenation(&words, " ");
        self.multiplied(api);
        self.note_script(api, &line.template());
        payload.iter().for_each(|input| self.run_input(api, &line.template(), input));
        match code_at {
            _ if has_shell => self.kind(SinkKind::Shell, api, &line, &payload),
            Some(at) if let Some(kind) = running(&program) => {
                // .NET takes all the arguments as one text.
                let rest = words[at].template().split_once(' ').map(|(_, rest)| rest.trim_matches('"').into());
                let inside = rest.map(|rest| words[at].clone().with(|data| data.text = Some(rest)));
                if let Some(code) = words.get(at + 1).or(inside.as_ref()) {
                    self.kind(kind, api, code, &payload);
                }
            }
            _ if words.is_empty() || settings.is_none() && holder.is_some_and(|it| it.field(&["%words"]).is_some()) => {
            }
            _ => self.program(api, &words, &payload),
        }
        let kept = line.taints.iter().filter(|it| it.source == Source::Inspection).cloned();
        let taints = [Taint::new(Source::Output(line.template().into()))].into_iter().chain(kept).collect();
        let api = if kind == SinkKind::Argument { "Command.new" } else { api };
        let output: Value = Data {
            taints,
            items: words,
            fields: vec![("%words".into(), Value::default())],
            api: Some(api.into()),
            is_made: true,
            ..Data::default()
        }
        .into();
        if let Some(written) = call.written_receiver.filter(|_| kind == SinkKind::Argument) {
            self.write_back(written, output.clone());
        }
        arguments
            .all()
            .filter(|it| !it.closures.is_empty())
            .for_each(|callback| drop(self.apply(callback, Arguments::of(vec![output.clone(); 3]))));
        output
    }

    /// `None` unless it is called on a program that was started.
    pub(super) fn feed(&mut self, call: &Use<'_>) -> Option<Value> {
        let (process, input) = (call.receiver.as_ref()?, call.arguments.all().next()?);
        let line = process
            .taints
            .iter()
            .find_map(|it| if let Source::Output(line) = &it.source { Some(line) } else { None })?;
        self.run_input(&call.path, line, input);
        Some(process.clone())
    }

    fn run_input(&mut self, api: &str, line: &str, input: &Value) {
        let program = line.split(' ').next().unwrap_or_default();
        if let Some(kind) = running(program).filter(|_| script_of(line).is_none()) {
            self.kind(kind, api, input, &[]);
        }
    }

    /// To run a file that was just written is to run what was written to it.
    fn note_script(&mut self, api: &str, line: &str) {
        let Some(script) = script_of(line).filter(|it| it.trim_matches([UNKNOWN, INPUT]).len() > 3) else { return };
        let writes =
            self.seen.iter().rev().take(RECENT_SINK_CALLS).filter(|it| it.kind == SinkKind::Write && it.text == script);
        let is_foreign = |it: &&Taint| it.is_input() || matches!(it.source, Source::Network(_) | Source::Decoded);
        let content: Vec<Taint> = writes.flat_map(|it| &it.payload).filter(is_foreign).cloned().collect();
        if !content.is_empty() {
            self.kind(SinkKind::Eval, api, &Value::tainted(content), &[]);
        }
    }

    fn program(&mut self, api: &str, words: &[Value], payload: &[Value]) {
        let line = Value::concatenation(words, " ");
        // Only the first word chooses what runs.
        let chosen = line.clone().with(|data| data.taints = words[0].taints.clone());
        self.kind(SinkKind::Program, api, &chosen, &[payload, &words[1..]].concat());
        for at in 1..words.len() {
            let (previous, word) = (words[at - 1].template(), &words[at]);
            if previous == "--" || previous == "--end-of-options" {
                return;
            }
            let is_a_flags_value = previous.starts_with('-') && !previous.contains(['=', UNKNOWN]);
            if word.template().starts_with(INPUT) && !is_a_flags_value {
                let own = word
                    .clone()
                    .with_taints(|taint| taint.safety = if taint.is_resolved { Safety::ALL } else { taint.safety });
                self.kind(SinkKind::Argument, api, &line.clone().with(|data| data.taints = own.taints.clone()), &[]);
            }
        }
    }
}
