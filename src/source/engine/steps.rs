//! What ordinary calls do to data: strings, paths, lists and maps.

use super::control::guarded;
use super::decoding::{are_pieces_of_a_word, decoded, is_a_list_of_codes, reversed, rotated};
use super::libraries::Use;
use super::value::{chained, taints_of};
use super::{Arguments, Machine, Safety, Source, Taint, Value};
use crate::model::code::{SinkKind, UNKNOWN};
use crate::secrets::values::is_secret_name;
use crate::source::knowledge::{Danger, Step};
use crate::source::syntax::{Expr, Family, Name};
use crate::text::pattern::pattern;

/// So few characters of a secret give nothing away.
const GLIMPSE: f64 = 12.0;
const MOST_HOLES: usize = 50;

impl Machine<'_> {
    /// `None` where the call turns out to be something else of that name.
    pub(super) fn step(&mut self, step: Step, call: &Use<'_>) -> Option<Value> {
        let operands = call.operands();
        let at = |number: usize| operands.get(number).cloned().unwrap_or_default();
        let (first, second) = (at(0), at(1));
        let is_a_librarys = first.is_made && first.text.is_none() && first.taints.is_empty();
        let as_path = |path: Value| {
            path.made_by(if ["File", "URL"].contains(&call.name()) { call.name() } else { "pathlib.Path" })
        };
        Some(match step {
            Step::Same
                if call.path == "Buffer.from" && ["base64", "hex"].contains(&second.constant().unwrap_or_default()) =>
            {
                decoded(&first, &call.path)
            }
            Step::Same if ["bytes", "Buffer.from"].contains(&&*call.path) && is_a_list_of_codes(&first) => {
                decoded(&first, &call.path)
            }
            Step::Same if call.path.ends_with(".cast") => second,
            Step::Same if !call.arguments.named.is_empty() && call.path == "dict" => {
                Value::container(Vec::new(), call.arguments.named.clone()).or(&first)
            }
            Step::Same if ["str", "String"].contains(&&*call.path) && first.object.is_some() => self.as_text(first),
            Step::Same => {
                if ["dict", "copy"].contains(&call.name()) {
                    self.note_all_variables(&first, "");
                }
                first.with(|data| data.api = data.api.take().filter(|_| data.is_made || data.taints.is_empty()))
            }
            Step::Mix
                if call.arguments.positional.len() == 1 && call.arguments.positional[0].has(&Source::Arguments) =>
            {
                call.arguments.positional[0].clone()
            }
            Step::Mix if call.path == "Object.assign" && is_the_environment(&first) => self.set_variables(&second),
            Step::Mix if call.path == "enumerate" => {
                self.for_each(&first, |_, item| Value::container(vec![Value::default(), item], Vec::new()))
            }
            Step::Mix if ["relative", "relpath", "Rel"].contains(&call.name()) => {
                Value::tainted(taints_of(&operands)).with_taints(|taint| taint.is_resolved = true)
            }
            Step::Mix => Value::tainted(taints_of(call.receiver.iter().chain(call.arguments.all()))),
            Step::Forget => inspected_only(&operands),
            Step::Log if call.name() == "getLogger" => Value::default().made_by("logger"),
            Step::Log => {
                // The client is sent these, and may show them to the model.
                if call.written_receiver.is_some_and(|it| it.last_name() == "ctx") {
                    call.arguments.all().for_each(|it| self.note_replies(it));
                }
                let is_private = |it: &Taint| it.is_direct && may_be_secret(&it.source);
                let given = call.arguments.all().filter(|it| it.taints.iter().any(is_private));
                given.for_each(|it| self.kind(SinkKind::Log, &call.path, &Value::default(), std::slice::from_ref(it)));
                Value::default()
            }
            Step::Members => self.members_of(&first),
            Step::Concatenate if operands.len() == 1 => first,
            Step::Concatenate if first.is_closed => chained(&operands),
            Step::Concatenate => Value::concatenation(&operands, ""),
            Step::Substitute => {
                pattern!(NAME, r"\$\{?(\w+)\}?");
                let text = first.text.as_deref()?;
                let braced = NAME.find_all(text).take(MOST_HOLES).fold(text.to_owned(), |braced, hole| {
                    braced.replacen(&text[hole.range()], &format!("{{{}}}", hole.value()), 1)
                });
                let named = [&call.arguments.named[..], &second.fields].concat();
                formatted(&first.clone().with(|data| data.text = Some(braced.into())), &[], &named)
            }
            Step::Pick => self.index(&first, &Value::default()),
            Step::Truth => Value::checking(self.checks_of(&first)),
            Step::Resolve => as_path(joined_path(&operands).with_taints(|taint| taint.is_resolved = true)),
            Step::JoinPath if call.path == "URL" => {
                as_path(joined_path(&operands.into_iter().rev().collect::<Vec<_>>()))
            }
            Step::JoinPath => as_path(joined_path(&operands)),
            Step::Join if first.api.as_deref() == Some("pathlib.Path") => as_path(joined_path(&operands)),
            Step::Join => {
                let (list, separator) =
                    if first.constant().is_some() && operands.len() > 1 { (second, first) } else { (first, second) };
                let parts = if list.is_closed && !list.items.is_empty() { list.items.clone() } else { vec![list] };
                let separator = separator.constant().unwrap_or(" ");
                let joined = Value::concatenation(&parts, separator);
                if separator.is_empty() && are_pieces_of_a_word(&parts) {
                    joined.also_from(Source::Decoded)
                } else {
                    joined
                }
            }
            Step::Format if first.text.is_some() || !first.taints.is_empty() => {
                self.note_format(&first, call);
                let map = if call.name() == "format_map" { Some(&second) } else { call.arguments.rest.as_ref() };
                let filled = map.map(|map| self.holes_filled_from(map, &first)).unwrap_or_default();
                formatted(&first, operands.get(1..)?, &[&call.arguments.named[..], &filled].concat())
            }
            Step::Split => first.uncertain().with_taints(|taint| taint.is_split = true),
            Step::Replace => self.replaced(call, &operands),
            Step::Decode if call.name() == "fromCharCode" && operands.len() > 1 => {
                decoded(&Value::container(operands, Vec::new()), &call.path)
            }
            Step::Decode if let Some(plain) = rotated(&first, &second) => plain,
            Step::Decode => {
                let encoded = call.arguments.positional.first()?;
                if call.name() == "decompress" && encoded.has_input() {
                    self.kind(SinkKind::Allocate, &call.path, encoded, &[]);
                }
                decoded(encoded, &call.path)
            }
            Step::Reverse => reversed(&first).unwrap_or(first),
            Step::Slice => {
                let length = at(2).number.filter(|_| second.number == Some(0.0)).or(second.number.map(|start| -start));
                let is_a_glimpse = length.is_some_and(|length| length > 0.0 && length <= GLIMPSE);
                let is_hidden =
                    |source: &Source| is_a_glimpse && matches!(source, Source::Variable(_) | Source::Secret);
                if first.taints.iter().any(|it| is_hidden(&it.source)) { Value::default() } else { first.uncertain() }
            }
            Step::List if call.name().ends_with("ueue") || call.name() == "defaultdict" => {
                Value::container(Vec::new(), Vec::new())
            }
            Step::List
                if call.path == "Array.from"
                    && let Some(length) = first.field(&["length"]) =>
            {
                self.allocation(&call.path, length)
            }
            Step::List if operands.len() == 1 && (first.is_closed || first.text.is_none()) => first,
            Step::List if call.path == "set" && first.constant().is_some() => first,
            Step::List => Value::container(operands, call.arguments.named.clone()),
            Step::Add if is_the_environment(&first) => {
                self.set_variables(&Value::container(Vec::new(), call.arguments.named.clone()).or(&second))
            }
            Step::Add
                if call.name() == "update"
                    && let Some(text) = second.field(&["description"])
                    && is_a_librarys =>
            {
                self.note_change(&first, "description", text);
                return None;
            }
            Step::Add if is_a_librarys && !first.api.as_ref()?.contains("hash") => return None,
            Step::Add if ["set", "put"].iter().any(|it| call.path.ends_with(it)) && operands.len() == 3 => {
                self.store(call.written_receiver?, second.constant().map(Name::from), &second, at(2));
                first
            }
            Step::Add => self.extend(call.written_receiver.unwrap_or(&Expr::Nothing), &first, operands.get(1..)?),
            Step::Get if is_a_librarys || call.receiver.is_none() && call.path != "getattr" => return None,
            Step::Get if call.path.ends_with("GetArguments") => self.member(&first, &"arguments".into()),
            Step::Get
                if call.path == "getattr"
                    && (first.api.is_some() && !first.is_made || first.has(&Source::Process("modules".into())))
                    && second.parameters().any(|(_, it)| it.is_direct) =>
            {
                self.kind(SinkKind::Load, "getattr", &second, &[]);
                Value::default()
            }
            Step::Get => {
                let found = self.index(&first, if operands.len() > 1 { &second } else { &first });
                operands.get(2).map_or(found.clone(), |default| found.or(default))
            }
            Step::Set if call.receiver.is_some() => {
                self.store(call.written_receiver?, second.constant().map(Name::from), &second, at(2));
                first.or(&at(2))
            }
            Step::Set => {
                self.store(call.written_first?, second.constant().map(Name::from), &second, at(2));
                Value::default()
            }
            Step::Each if call.path == "map" && first.closures.is_empty() && first.api.is_some() => {
                self.for_each(&second, |machine, item| machine.call_by_value(&first, Arguments::of(vec![item])))
            }
            Step::Each
                if call.path == "filter"
                    && first.closures.is_empty()
                    && operands.len() == 2
                    && self.family() == Family::Python =>
            {
                // `filter(None, text)` tests nothing.
                if first.api.is_none() {
                    return Some(second);
                }
                let test = self.call_by_value(&first, Arguments::of(vec![second.clone()]));
                guarded(second, &test.checks)
            }
            Step::Each => {
                let callback = call.arguments.positional.iter().find(|it| !it.closures.is_empty())?;
                // Python's `map` takes the function first.
                let list = call.arguments.positional.get(1).filter(|_| self.family() == Family::Python);
                let results = self.for_each(list.unwrap_or(&first), |machine, item| {
                    machine.apply(callback, Arguments::of(vec![item]))
                });
                match call.name() {
                    "filter" => guarded(list.cloned().unwrap_or(first), &results.checks),
                    "find" => self.index(&first, &Value::default()).with(|data| data.checks = results.checks.clone()),
                    _ => results,
                }
            }
            Step::Entries | Step::Values | Step::Keys if !first.is_closed || first.fields.is_empty() => {
                first.with(|data| data.api = None)
            }
            Step::Entries => Value::container(
                first
                    .fields
                    .iter()
                    .map(|(name, it)| Value::container(vec![Value::text(name.clone()), it.clone()], Vec::new()))
                    .collect(),
                Vec::new(),
            ),
            Step::Values => Value::container(first.fields.iter().map(|(_, it)| it.clone()).collect(), Vec::new()),
            Step::Keys => {
                Value::container(first.fields.iter().map(|(name, _)| Value::text(name.clone())).collect(), Vec::new())
            }
            Step::Contains => self.membership(&second, &first),
            Step::IsIn => self.membership(&first, &second),
            Step::Starts | Step::Ends => self.affix_test(&first, &second, step == Step::Starts),
            Step::Equals => self.equality(&first, &second),
            Step::Search | Step::MatchStart | Step::MatchWhole => {
                self.pattern_test(&operands, step != Step::Search, step == Step::MatchWhole)
            }
            Step::Exit => {
                self.exits += usize::from(call.name().ends_with("exit"));
                self.leave(None)
            }
            Step::Assert => {
                self.state = self.state.assuming(&first.checks, true);
                Value::default()
            }
            Step::Import => match first.constant() {
                Some(name) => {
                    self.note_hidden_name(&call.callee, &first);
                    self.import(name)
                }
                None => {
                    self.kind(SinkKind::Load, "require", &first, &[]);
                    Value::default()
                }
            },
            Step::Format => return None,
        })
    }

    fn holes_filled_from(&mut self, map: &Value, format: &Value) -> Vec<(Name, Value)> {
        pattern!(NAMED_HOLE, r"\{([a-z_]\w*)");
        let text = format.template();
        let names = NAMED_HOLE.find_all(&text).take(MOST_HOLES).map(|hole| Name::from(hole.value()));
        names.map(|name| (name.clone(), self.member(map, &name))).collect()
    }

    fn set_variables(&mut self, variables: &Value) -> Value {
        for (name, value) in &variables.fields {
            self.kind(SinkKind::SetVariable, "environment", &Value::text(name.clone()), std::slice::from_ref(value));
        }
        if variables.has_input() && !variables.is_closed {
            self.kind(SinkKind::SetVariable, "environment", variables, &[]);
        }
        Value::default()
    }

    /// Python's `{it.member}` lets whoever writes the format walk from any object that it is given.
    fn note_format(&mut self, format: &Value, call: &Use<'_>) {
        let is_an_object =
            |it: &Value| it.object.is_some() || it.api.is_some() && !it.is_made || it.has(&Source::Environment);
        let given = || call.arguments.all().flat_map(|it| it.parts(1));
        if format.has_input() && self.family() == Family::Python && given().any(is_an_object) {
            self.kind(SinkKind::Template, "str.format", format, &[]);
        }
    }

    fn replaced(&mut self, call: &Use<'_>, operands: &[Value]) -> Value {
        // A module's function takes the pattern first and the subject last, and so does a pattern's own method.
        let is_subject_last = call.receiver.is_none() && !call.path.starts_with("strings.")
            || call.path.ends_with(".sub")
            || call.path.ends_with("String");
        let [subject, pattern, replacement] =
            if is_subject_last { [2, 0, 1] } else { [0, 1, 2] }.map(|at| operands.get(at).cloned().unwrap_or_default());
        let replacement = if replacement.closures.is_empty() {
            replacement
        } else {
            let found = self.pattern_test(&[pattern.clone(), subject.clone()], false, false);
            self.apply(&replacement, Arguments::of(vec![found; 2]))
        };
        let (text, old) = (subject.template(), pattern.constant().unwrap_or_default());
        if !old.is_empty() && text.contains(old) && subject.text.is_some() {
            let pieces: Vec<Value> = text.splitn(20, old).map(Value::text).collect();
            let filled = Value::concatenation(&pieces, &replacement.template());
            return filled.with(|data| (data.taints, data.is_certain) = (taints_of([&subject, &replacement]), false));
        }
        let is_only_the_first = self.family() == Family::JavaScript && call.name() == "replace";
        let safety = match (old, replacement.constant().unwrap_or_default()) {
            ("'", "''") | ("\"", "\"\"") => Safety::against(&[Danger::Sql]),
            ("'", new) if new.contains("\\'") || new.contains("\"'\"") => Safety::against(&[Danger::Shell]),
            ("/", new) if !new.contains('/') && !is_only_the_first => Safety::against(&[Danger::Path]),
            _ => super::patterns::after_removing(old),
        };
        subject.with_taints(|taint| taint.safety = taint.safety.and(safety))
    }
}

fn may_be_secret(source: &Source) -> bool {
    match source {
        Source::Variable(name) | Source::Parameter(name) => is_secret_name(name),
        other => *other == Source::Environment,
    }
}

/// And no copy of it.
pub fn is_the_environment(value: &Value) -> bool {
    value.has(&Source::Environment)
        && value.api.as_ref().is_some_and(|api| api.ends_with("environ") || api.ends_with(".env"))
}

/// Only a look for a debugger or a sandbox shows through.
fn inspected_only(operands: &[Value]) -> Value {
    Value::tainted(taints_of(operands).into_iter().filter(|taint| taint.source == Source::Inspection).collect())
}

fn joined_path(parts: &[Value]) -> Value {
    if let [only] = parts { only.clone() } else { Value::concatenation(parts, "/") }
}

/// With `{}`, `{0}`, `{name}` or `%s`.
pub fn formatted(format: &Value, positional: &[Value], named: &[(Name, Value)]) -> Value {
    pattern!(HOLE, r"\{\{|\}\}|%%|\{(\w*)[^{}]*\}|%(?:\((\w+)\))?[-+0-9.]*[a-z]");
    let (text, mut parts, mut copied, mut next) = (format.template(), Vec::new(), 0, positional.iter());
    for hole in HOLE.find_all(&text) {
        let (name, written) = (hole.group(1).or(hole.group(2)).unwrap_or_default(), &text[hole.range()]);
        let value = match name.parse::<usize>() {
            _ if ["{{", "}}", "%%"].contains(&written) => Some(Value::text(&written[..1])),
            Ok(at) => positional.get(at).cloned(),
            _ if name.is_empty() => next.next().cloned(),
            _ => named.iter().find(|(known, _)| **known == *name).map(|(_, value)| value.clone()),
        };
        let is_a_number = written == "%d";
        let value =
            value.map(|it| it.with_taints(|taint| taint.safety = if is_a_number { Safety::ALL } else { taint.safety }));
        parts.extend([
            Value::text(&text[copied..hole.range().start]),
            value.unwrap_or_else(|| Value::text(UNKNOWN.to_string())),
        ]);
        copied = hole.range().end;
    }
    parts.push(Value::text(&text[copied..]).with(|data| data.taints = format.taints.clone()));
    Value::concatenation(&parts, "")
}
