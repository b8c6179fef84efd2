//! Calls that start a program: which one, through a shell or not, and what it is given to run.

use crate::model::code::{INPUT, SinkKind, UNKNOWN};
use crate::source::syntax::Family;
use crate::source::taint::{Arguments, Interpreter, LibraryCall, Safety, Taint, TaintSource, Value};
use crate::text::paths::{SHELLS, file_name};

/// How far back the write of a script is looked for.
const RECENT_SINK_CALLS: usize = 100;
/// The field that flags a value as a command which has been recorded.
const COMMAND: &str = "%words";

/// What it means to give this program code to run.
fn sink_of_interpreter(program: &str) -> Option<SinkKind> {
    let name = file_name(program);
    if SHELLS.contains(&name) || ["cmd", "cmd.exe", "powershell", "pwsh"].contains(&name) {
        return Some(SinkKind::Shell);
    }
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    ["python", "node", "perl", "ruby", "php"].contains(&unversioned).then_some(SinkKind::Eval)
}

/// The file that a command line runs. `None` for an interpreter that runs its input.
fn script_of(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let program = words.next()?;
    if sink_of_interpreter(program).is_some() { words.find(|word| !word.starts_with('-')) } else { Some(program) }
}

/// The option is `true`, or the shell's path.
fn asks_for_a_shell(option: &Value) -> bool {
    let is_the_users_shell = |taint: &Taint| matches!(&taint.source, TaintSource::Variable(name) if ["SHELL", "COMSPEC"].contains(&&*name.to_uppercase()));
    option.truth == Some(true) || option.text.is_some() || option.taints.iter().any(is_the_users_shell)
}

impl Interpreter<'_> {
    pub fn command(&mut self, kind: SinkKind, first: usize, call: &LibraryCall<'_>) -> Value {
        let (api, arguments) = (call.path.as_str(), &call.arguments);
        let is_a_word = |value: &&Value| {
            !value.is_callable()
                && (value.fields.is_empty() || !value.is_closed && (!value.taints.is_empty() || value.text.is_some()))
        };
        // .NET fills in an object, and starts that.
        let start_info = call.receiver.as_ref().and_then(|process| process.field(&["StartInfo"]));
        let holder = start_info.or(arguments.positional.first());
        let settings = holder.filter(|holder| holder.field(&["FileName"]).is_some());
        let option = |names| settings.map_or(arguments.option(names), |settings| settings.field(names));
        let named = [option(&["args", "FileName"]), option(&["Arguments"])].into_iter().flatten();
        let named = named.filter(|_| arguments.positional.is_empty() || settings.is_some());
        let positional = arguments.positional.iter().skip(first).filter(|value| is_a_word(value) && settings.is_none());
        let given = positional.chain(&arguments.rest).chain(named);
        let mut words: Vec<Value> = match kind {
            SinkKind::Argument => call.receiver.as_ref().map(|builder| builder.items.clone()).unwrap_or_default(),
            SinkKind::Git => vec![Value::text("git"), Value::text(api.rsplit('.').next().unwrap_or_default())],
            _ => Vec::new(),
        };
        // Only a builder's final command counts.
        let so_far = Value::concatenation(&words, " ").template();
        if let Some(last) = self.recorder.sink_calls.last_mut().filter(|_| kind == SinkKind::Argument) {
            last.is_dropped |= last.kind == SinkKind::Program && last.text == so_far;
        }
        words.extend(given.flat_map(Value::elements).cloned());
        let is_one_line = words.len() == 1
            && self.family() == Family::Ruby
            && !arguments.positional.iter().any(|value| value.is_closed);
        let has_shell =
            kind == SinkKind::Shell || is_one_line || arguments.option(&["shell"]).is_some_and(asks_for_a_shell);
        let program = words.first().map(Value::template).unwrap_or_default();
        let is_a_code_flag =
            |word: &Value| matches!(word.template().split(' ').next(), Some("-c" | "/c" | "-e" | "-lc" | "-Command"));
        let code_at = words.iter().position(is_a_code_flag);
        let payload: Vec<Value> = arguments.option(&["input"]).cloned().into_iter().collect();
        let line = Value::concatenation(&words, " ");
        self.detect_repetition(api);
        self.detect_written_script(api, &line.template());
        payload.iter().for_each(|input| self.run_input(api, &line.template(), input));
        match code_at {
            _ if has_shell => self.record_with(SinkKind::Shell, api, &line, &payload),
            Some(at) if let Some(kind) = sink_of_interpreter(&program) => {
                // .NET takes all the arguments as one text.
                let rest = words[at].template().split_once(' ').map(|(_, rest)| rest.trim_matches('"').into());
                let inside = rest.map(|rest| words[at].clone().with(|data| data.text = Some(rest)));
                if let Some(code) = words.get(at + 1).or(inside.as_ref()) {
                    self.record_with(kind, api, code, &payload);
                }
            }
            _ if words.is_empty() => {}
            _ if settings.is_none() && holder.is_some_and(|holder| holder.field(&[COMMAND]).is_some()) => {}
            _ => self.program(api, &words, &payload),
        }
        let kept = line.taints.iter().filter(|taint| taint.is_inspection()).cloned();
        let taints = [Taint::new(TaintSource::Output(line.template().into()))].into_iter().chain(kept).collect();
        let api = if kind == SinkKind::Argument { "Command.new" } else { api };
        let output = Value::tainted(taints).with(|data| data.items = words);
        let output = output.with_field(COMMAND, Value::default()).returned_by(api);
        if let Some(written) = call.receiver_expr.filter(|_| kind == SinkKind::Argument) {
            self.write_back(written, output.clone());
        }
        for callback in arguments.all().filter(|value| value.is_callable()) {
            self.apply(callback, Arguments::of(vec![output.clone(); 3]));
        }
        output
    }

    /// `None` unless it is called on a program that was started.
    pub fn feed(&mut self, call: &LibraryCall<'_>) -> Option<Value> {
        let (process, input) = (call.receiver.as_ref()?, call.arguments.all().next()?);
        let mut sources = process.taints.iter().map(|taint| &taint.source);
        let line = sources.find_map(|source| if let TaintSource::Output(line) = source { Some(line) } else { None })?;
        self.run_input(&call.path, line, input);
        Some(process.clone())
    }

    fn run_input(&mut self, api: &str, line: &str, input: &Value) {
        let program = line.split(' ').next().unwrap_or_default();
        if let Some(kind) = sink_of_interpreter(program).filter(|_| script_of(line).is_none()) {
            self.record(kind, api, input);
        }
    }

    /// To run a file that was just written is to run what was written to it.
    fn detect_written_script(&mut self, api: &str, line: &str) {
        let Some(script) = script_of(line).filter(|file| file.trim_matches([UNKNOWN, INPUT]).len() > 3) else { return };
        let recent = self.recorder.sink_calls.iter().rev().take(RECENT_SINK_CALLS);
        let writes = recent.filter(|call| call.kind == SinkKind::Write && call.text == script);
        let mut content: Vec<Taint> = writes.flat_map(|call| call.payload.clone()).collect();
        content
            .retain(|taint| taint.is_input() || matches!(taint.source, TaintSource::Network(_) | TaintSource::Decoded));
        if !content.is_empty() {
            self.record(SinkKind::Eval, api, &Value::tainted(content));
        }
    }

    fn program(&mut self, api: &str, words: &[Value], payload: &[Value]) {
        let line = Value::concatenation(words, " ");
        // Only the first word chooses what runs.
        let chosen = line.clone().with(|data| data.taints = words[0].taints.clone());
        self.record_with(SinkKind::Program, api, &chosen, &[payload, &words[1..]].concat());
        for at in 1..words.len() {
            let (previous, word) = (words[at - 1].template(), &words[at]);
            if previous == "--" || previous == "--end-of-options" {
                return;
            }
            let is_a_flags_value = previous.starts_with('-') && !previous.contains(['=', UNKNOWN]);
            if word.template().starts_with(INPUT) && !is_a_flags_value {
                let mut taints = word.taints.clone();
                taints.iter_mut().filter(|taint| taint.is_resolved).for_each(|taint| taint.safety = Safety::ALL);
                self.record(SinkKind::Argument, api, &line.clone().with(|data| data.taints = taints));
            }
        }
    }
}
