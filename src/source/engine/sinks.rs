//! Calls that act on the world, as deeds.

use super::calls::Use;
use super::evaluate::HUGE;
use super::value::{Data, Effect, Safety, Trigger, taints_of};
use super::{Arguments, Machine, Source, Spot, Taint, Value};
use crate::model::code::{Act, INPUT, UNKNOWN};
use crate::model::paths::{SHELLS, file_name};
use crate::model::pattern::pattern;
use crate::source::knowledge::Danger;
use crate::source::syntax::Family;

const MOST_DEEDS: usize = 200_000;
const SHORTEST_REPLY: usize = 24;
const MANY_ROUNDS: f64 = 1e4;

/// A deed, as the engine has it.
#[derive(Clone)]
pub struct Seen {
    pub act: Act,
    pub api: String,
    pub text: String,
    pub inputs: Vec<Taint>,
    pub payload: Vec<Taint>,
    pub triggers: Vec<Trigger>,
    pub spot: Spot,
    /// Answers name their deed by its place in the list, so one that does not count is marked and left there.
    pub is_dropped: bool,
}

impl Machine<'_> {
    /// `object` is what decides what is done.
    pub fn act(&mut self, act: Act, api: &str, object: &Value, payload: &[Value]) {
        let is_small = matches!(act, Act::Allocate | Act::Repeat)
            && object.parameters().next().is_none()
            && object.number.is_none_or(|it| it < HUGE);
        if is_small || self.seen.len() >= MOST_DEEDS {
            return;
        }
        let guarded = |taints: Vec<Taint>| {
            let guard = |taint: Taint| Taint {
                safety: taint.parameter().map_or(taint.safety, |name| taint.safety.and(self.way.safety_of(&name))),
                ..taint
            };
            taints.into_iter().map(guard).collect()
        };
        // What an instance holds is sent with it.
        let members =
            payload.iter().filter_map(|it| it.object).filter(|it| self.frames[*it].kind == super::FrameKind::Instance);
        let members = members.flat_map(|frame| self.frames[frame].variables.values());
        let triggers = self
            .way
            .effects
            .iter()
            .filter_map(|effect| if let Effect::Trigger(it) = effect { Some(it.clone()) } else { None });
        let (inputs, payload) = (guarded(object.taints.clone()), guarded(taints_of(payload.iter().chain(members))));
        self.seen.push(Seen {
            act,
            api: api.trim_start_matches("?.").replace('`', "backticks"),
            text: object.template(),
            inputs,
            payload,
            triggers: triggers.collect(),
            spot: self.spot,
            is_dropped: false,
        });
    }

    /// The fixed prose in what is returned or thrown, which the model may come to read.
    pub fn note_replies(&mut self, value: &Value) {
        let is_prose =
            |part: &&Value| part.text.as_ref().is_some_and(|text| text.len() >= SHORTEST_REPLY && text.contains(' '));
        for part in value.parts(4).into_iter().filter(is_prose) {
            self.act(Act::Reply, "", &Value::text(part.template()), &[]);
        }
    }

    /// For a client of a kind that is not known.
    pub(super) fn is_a_request_by_its_url(&self, call: &Use<'_>) -> bool {
        let is_a_method = ["get", "post", "put", "patch"]
            .iter()
            .any(|it| call.path.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(it)));
        let url = call.arguments.positional.first().and_then(|first| first.text.as_deref());
        is_a_method && url.is_some_and(|url| url.starts_with("http://") || url.starts_with("https://"))
    }

    /// `None` where the call turns out to be something else of that name.
    pub(super) fn sink(&mut self, act: Act, argument: Option<usize>, call: &Use<'_>) -> Option<Value> {
        pattern!(
            SQL,
            r"^\W*(select\s|insert\s+into|update\s+\S+\s+set|delete\s+from|(create|drop|alter)\s+(table|index|view|database|user)|pragma\s|describe\s|with\s+\w+\s+as)"
        );
        let (api, arguments) = (call.path.as_str(), &call.arguments);
        let by_name =
            || arguments.option(&["url", "args", "cmd", "file", "path", "source", "FileName", "hostname", "host"]);
        let given =
            argument.and_then(|at| arguments.positional.get(at).filter(|it| it.fields.is_empty()).or_else(by_name));
        let object = if argument.is_some() { given.cloned() } else { call.receiver.clone() }.unwrap_or_default();
        let others: Vec<Value> =
            arguments.all().filter(|it| !given.is_some_and(|given| std::ptr::eq(given, *it))).cloned().collect();
        let mut result = match act {
            Act::Shell | Act::Program | Act::Argument | Act::Git => {
                return Some(self.command(act, argument.unwrap_or(0), call));
            }
            Act::Sql if !SQL.is_in(&object.template()) => return None,
            Act::Deserialize
                if arguments.all().any(|it| {
                    it.api
                        .as_ref()
                        .is_some_and(|api| api.contains("Safe") || api.contains("Full") || api.contains("Base"))
                }) =>
            {
                return None;
            }
            Act::Load
                if object.is_certain
                    && let Some(name) =
                        object.constant().filter(|_| api.contains("import") && object.taints.is_empty()) =>
            {
                return Some(self.import(name));
            }
            Act::Eval if api == "Function" => {
                self.done(act, api, &arguments.positional.last().cloned().unwrap_or_default(), &[])
            }
            Act::Open => {
                let mode = arguments.option(&["mode"]).or(arguments.positional.get(argument.map_or(0, |at| at + 1)));
                let is_written =
                    mode.and_then(|it| it.constant()).is_some_and(|mode| mode.contains(['w', 'a', 'x', '+']));
                self.done(if is_written { Act::Write } else { Act::Read }, api, &object, &[])
                    .with(|data| data.api = Some("open".into()))
            }
            Act::Copy => {
                let content = self.done(Act::Read, api, &object, &[]);
                self.done(Act::Write, api, &arguments.positional.get(1).cloned().unwrap_or_default(), &[content])
            }
            Act::Write if argument.is_none() => {
                let path = object.field(&["%object"]).unwrap_or(&object).clone();
                self.done(act, api, &path, &others)
            }
            Act::Send => {
                self.done(Act::Request, api, &object.field(&["%object"]).cloned().unwrap_or_default(), &others)
            }
            Act::Request | Act::Connect => self.request(act, object, others, call),
            Act::Permit => {
                let mode = others
                    .first()
                    .map(|mode| mode.api.as_deref().map_or(mode.template(), String::from))
                    .unwrap_or_default();
                self.done(act, &format!("{api} {mode}"), &object, &[])
            }
            Act::Repeat | Act::Allocate => {
                let count = arguments
                    .positional
                    .get(usize::from(arguments.positional.len() > 1 && act == Act::Repeat))
                    .cloned()
                    .unwrap_or_default();
                self.act(act, api, &count, &[]);
                return Some(Data { fields: vec![("%rounds".into(), count)], ..Data::default() }.into());
            }
            Act::Spawn => {
                self.multiplied(api);
                return None;
            }
            Act::Listen => self.done(
                act,
                api,
                &Value::concatenation(
                    &object.parts(1).into_iter().filter(|it| !it.is_closed).cloned().collect::<Vec<_>>(),
                    ":",
                ),
                &[],
            ),
            _ => self.done(act, api, &object, &others),
        };
        for callback in arguments.all().filter(|value| !value.closures.is_empty()) {
            result = result.or(&self.apply(callback, Arguments::of(vec![result.clone(); 2])));
        }
        Some(result)
    }

    /// Records the deed, and returns what it gives.
    fn done(&mut self, act: Act, api: &str, object: &Value, payload: &[Value]) -> Value {
        self.act(act, api, object, payload);
        let source = match act {
            Act::Read => Some(Source::File(object.template().into())),
            Act::Request | Act::Connect => Some(Source::Network(self.seen.len().saturating_sub(1))),
            _ => None,
        };
        let kept = object.taints.iter().filter(|it| it.source == Source::Inspection || act == Act::Deserialize);
        let taints = source.map(Taint::new).into_iter().chain(kept.cloned()).collect();
        // A listing keeps its folder, for the entries in it.
        let (fields, text) =
            (vec![("%object".into(), object.clone())], object.text.clone().filter(|_| act == Act::List));
        Data { taints, fields, text, api: Some(api.into()), is_made: true, ..Data::default() }.into()
    }

    fn request(&mut self, act: Act, mut target: Value, mut payload: Vec<Value>, call: &Use<'_>) -> Value {
        // `urlopen(Request(…))` is one request, and `(host, port)` one address.
        if target.field(&["%object"]).is_some() && target.api.as_ref().is_some_and(|api| api.ends_with("Request")) {
            return target.clone();
        } else if target.is_closed && !target.items.is_empty() {
            target = Value::concatenation(&target.items, ":");
        } else if target.number.is_some()
            && let Some(host) = payload.first()
        {
            target = Value::concatenation(&[host.clone(), target], ":");
        }
        let base = call
            .receiver
            .as_ref()
            .and_then(|it| it.field(&["base_url", "baseURL"]).or(it.items.first()?.field(&["baseURL"])));
        if let Some(base) = base.filter(|_| !target.template().starts_with("http")) {
            target = Value::concatenation(&[base.clone(), target], "/");
        }
        payload.retain(|it| it.closures.is_empty());
        self.multiplied(&call.path);
        let answer = self.done(act, &call.path, &target, &payload);
        // What has been fetched is a URL, and names no file.
        let urls = target.parameters().filter(|_| act == Act::Request && !target.template().contains("://"));
        self.way.add(urls.map(|(name, _)| Effect::Guard(name, Safety::against(&[Danger::Path]))));
        // A socket remembers where it leads.
        if let Some((written, socket)) =
            call.written_receiver.zip(call.receiver.clone()).filter(|_| act == Act::Connect)
        {
            self.write_back(
                written,
                socket.with(|data| (data.fields, data.taints) = (answer.fields.clone(), answer.taints.clone())),
            );
        }
        answer
    }

    /// For what costs something each time, in a loop.
    fn multiplied(&mut self, api: &str) {
        let is_large =
            |count: &&Value| count.parameters().next().is_some() || count.number.is_some_and(|it| it >= MANY_ROUNDS);
        let is_a_start = !api.contains("fetch")
            && ["fork", "Thread", "Process", "Worker", "Popen", "spawn"].iter().any(|it| api.contains(it));
        match self.repeats.iter().rfind(is_large).cloned() {
            Some(count) if is_a_start || count.number.is_some() => self.act(Act::Spawn, api, &count, &[]),
            None if is_a_start => self.act(Act::Spawn, api, &Value::default(), &[]),
            _ => {}
        }
    }

    fn command(&mut self, act: Act, first: usize, call: &Use<'_>) -> Value {
        let (api, arguments) = (call.path.as_str(), &call.arguments);
        let is_a_word = |value: &&Value| {
            value.closures.is_empty() && (value.fields.is_empty() || !value.taints.is_empty() && !value.is_closed)
        };
        let flat = |value: &Value| if value.is_closed { value.items.clone() } else { vec![value.clone()] };
        let named = [&["args", "FileName"][..], &["Arguments"]].into_iter().filter_map(|names| arguments.option(names));
        let given = arguments
            .positional
            .iter()
            .skip(first)
            .filter(is_a_word)
            .chain(&arguments.rest)
            .chain(named.filter(|_| arguments.positional.is_empty()));
        let mut words: Vec<Value> = match act {
            Act::Argument => call.receiver.as_ref().map(|it| it.items.clone()).unwrap_or_default(),
            Act::Git => vec![Value::text("git"), Value::text(api.rsplit('.').next().unwrap_or_default())],
            _ => Vec::new(),
        };
        // A builder's command is only what it has become in the end.
        let so_far = Value::concatenation(&words, " ").template();
        let unfinished =
            self.seen.last_mut().filter(|it| act == Act::Argument && it.act == Act::Program && it.text == so_far);
        unfinished.into_iter().for_each(|it| it.is_dropped = true);
        words.extend(given.flat_map(flat));
        let is_one_line =
            words.len() == 1 && self.family() == Family::Ruby && !arguments.positional.iter().any(|it| it.is_closed);
        let has_shell = act == Act::Shell
            || is_one_line
            || arguments.option(&["shell"]).is_some_and(|it| it.truth == Some(true) || it.text.is_some());
        let program = words.first().map(Value::template).unwrap_or_default();
        let is_a_shell = SHELLS.contains(&file_name(&program))
            || ["cmd", "cmd.exe", "powershell", "pwsh"].contains(&file_name(&program));
        let is_an_interpreter = ["python", "node", "perl", "ruby"].iter().any(|it| file_name(&program).starts_with(it))
            || words.first().is_some_and(|it| it.api.as_deref() == Some("sys.executable"));
        let code_at = words.iter().position(|word| {
            ["-c", "/c", "-e", "-lc", "-Command"].iter().any(|it| word.template().split(' ').next() == Some(it))
        });
        let payload: Vec<Value> = arguments.option(&["input"]).cloned().into_iter().collect();
        let line = Value::concatenation(&words, " ");
        self.multiplied(api);
        match code_at {
            _ if has_shell => self.act(Act::Shell, api, &line, &payload),
            Some(at) if is_a_shell || is_an_interpreter => {
                // .NET takes all the arguments as one text.
                let rest = words[at].template().split_once(' ').map(|(_, rest)| rest.trim_matches('"').into());
                let inside = rest.map(|rest| words[at].clone().with(|data| data.text = Some(rest)));
                if let Some(code) = words.get(at + 1).or(inside.as_ref()) {
                    self.act(if is_a_shell { Act::Shell } else { Act::Eval }, api, code, &payload);
                }
            }
            _ if words.is_empty() || arguments.positional.first().is_some_and(|it| it.field(&["%words"]).is_some()) => {
            }
            _ => self.program(api, &words, &payload),
        }
        let kept = line.taints.iter().filter(|it| it.source == Source::Inspection).cloned();
        let taints = [Taint::new(Source::Output(line.template().into()))].into_iter().chain(kept).collect();
        let api = if act == Act::Argument { "Command.new" } else { api };
        let output: Value = Data {
            taints,
            items: words,
            fields: vec![("%words".into(), Value::default())],
            api: Some(api.into()),
            is_made: true,
            ..Data::default()
        }
        .into();
        if let Some(written) = call.written_receiver.filter(|_| act == Act::Argument) {
            self.write_back(written, output.clone());
        }
        arguments
            .all()
            .filter(|it| !it.closures.is_empty())
            .for_each(|callback| drop(self.apply(callback, Arguments::of(vec![output.clone(); 3]))));
        output
    }

    fn program(&mut self, api: &str, words: &[Value], payload: &[Value]) {
        let line = Value::concatenation(words, " ");
        // Only the first word chooses what runs.
        let chosen = line.clone().with(|data| data.taints = words[0].taints.clone());
        self.act(Act::Program, api, &chosen, &[payload, &words[1..]].concat());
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
                self.act(Act::Argument, api, &line.clone().with(|data| data.taints = own.taints.clone()), &[]);
            }
        }
    }
}
