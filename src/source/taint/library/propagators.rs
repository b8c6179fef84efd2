//! Propagators: how ordinary calls on strings, paths, lists and maps pass data and its taint on.

use super::decoding::{are_pieces_of_a_word, decoded, is_a_list_of_codes, reversed, rotated};
use crate::model::code::{SinkKind, UNKNOWN};
use crate::secrets::values::is_secret_name;
use crate::source::knowledge::{Danger, Propagator};
use crate::source::syntax::{Expr, Family, Name};
use crate::source::taint::path_state::sanitized_by;
use crate::source::taint::sanitizers::regex;
use crate::source::taint::{Arguments, Interpreter, LibraryCall, Safety, Taint, TaintSource, Value, taints_of};
use crate::text::pattern::pattern;

/// So few characters of a secret give nothing away.
const MAX_MASKED_CHARS: f64 = 12.0;
const MAX_PLACEHOLDERS: usize = 50;

impl Interpreter<'_> {
    /// `None` where the call turns out to be something else of that name.
    pub fn propagate(&mut self, propagator: Propagator, call: &LibraryCall<'_>) -> Option<Value> {
        use Propagator::*;
        let (api, operands) = (call.path.as_str(), call.operands());
        let at = |number: usize| operands.get(number).cloned().unwrap_or_default();
        let (first, second) = (at(0), at(1));
        let is_library_object = first.is_result && first.text.is_none() && first.taints.is_empty();
        let as_path = |path: Value| {
            path.returned_by(if ["File", "URL"].contains(&call.name()) { call.name() } else { "pathlib.Path" })
        };
        Some(match propagator {
            Same if api == "Buffer.from" && matches!(second.constant(), Some("base64" | "hex")) => decoded(&first, api),
            Same if ["bytes", "Buffer.from"].contains(&api) && is_a_list_of_codes(&first) => decoded(&first, api),
            Same if api.ends_with(".cast") => second,
            Same if !call.arguments.named.is_empty() && api == "dict" => {
                Value::map(call.arguments.named.clone()).or(&first)
            }
            Same if ["str", "String"].contains(&api) && first.object.is_some() => self.as_text(first),
            Same => {
                if ["dict", "copy"].contains(&call.name()) {
                    self.detect_variable_scan(&first, "");
                }
                first.with(|data| data.api = data.api.take().filter(|_| data.is_result || data.taints.is_empty()))
            }
            Mix if let [only] = &call.arguments.positional[..]
                && only.has(&TaintSource::Arguments) =>
            {
                only.clone()
            }
            Mix if api == "Object.assign" && first.is_the_environment() => self.set_variables(&second),
            Mix if api == "enumerate" => self.for_each(&first, |_, item| Value::list([Value::default(), item])),
            Mix if ["relative", "relpath", "Rel"].contains(&call.name()) => {
                Value::tainted(taints_of(&operands)).with_taints(|taint| taint.is_resolved = true)
            }
            Mix => Value::tainted(taints_of(call.receiver.iter().chain(call.arguments.all()))),
            // Only a look for a debugger or a sandbox shows through.
            Forget => Value::tainted(taints_of(&operands).into_iter().filter(Taint::is_inspection).collect()),
            Log if call.name() == "getLogger" => Value::default().returned_by("logger"),
            Log => {
                // The client is sent these, and may show them to the model.
                if call.receiver_expr.is_some_and(|receiver| receiver.last_name() == "ctx") {
                    call.arguments.all().for_each(|argument| self.record_replies(argument));
                }
                let is_private = |taint: &Taint| taint.is_direct && may_be_secret(&taint.source);
                let given = call.arguments.all().filter(|value| value.taints.iter().any(is_private));
                given.for_each(|value| self.record_output(SinkKind::Log, api, value));
                Value::default()
            }
            Members => self.heap.members_of(&first),
            Concatenate if operands.len() == 1 => first,
            Concatenate if first.is_closed => Value::chained(&operands),
            Concatenate => Value::concatenation(&operands, ""),
            Substitute => {
                pattern!(NAME, r"\$\{?(\w+)\}?");
                let text = first.text.as_deref()?;
                let braced = NAME.find_all(text).take(MAX_PLACEHOLDERS).fold(text.to_owned(), |braced, placeholder| {
                    braced.replacen(&text[placeholder.range()], &format!("{{{}}}", placeholder.value()), 1)
                });
                let named = [&call.arguments.named[..], &second.fields].concat();
                formatted(&first.clone().with(|data| data.text = Some(braced.into())), &[], &named)
            }
            Pick => self.index(&first, &Value::default()),
            Truth => Value::checking(self.checks_of(&first)),
            Resolve => as_path(joined_path(&operands).with_taints(|taint| taint.is_resolved = true)),
            JoinPath if api == "URL" => as_path(joined_path(&operands.into_iter().rev().collect::<Vec<_>>())),
            JoinPath => as_path(joined_path(&operands)),
            Join if first.api_name() == "pathlib.Path" => as_path(joined_path(&operands)),
            Join => {
                let (list, separator) =
                    if first.constant().is_some() && operands.len() > 1 { (second, first) } else { (first, second) };
                let parts = if list.is_closed && !list.items.is_empty() { list.items.clone() } else { vec![list] };
                let separator = separator.constant().unwrap_or(" ");
                let joined = Value::concatenation(&parts, separator);
                let is_hidden = separator.is_empty() && are_pieces_of_a_word(&parts);
                if is_hidden { joined.also_from(TaintSource::Decoded) } else { joined }
            }
            Format if first.text.is_some() || !first.taints.is_empty() => {
                self.detect_format_injection(&first, call);
                let map = if call.name() == "format_map" { Some(&second) } else { call.arguments.rest.as_ref() };
                let filled = map.map(|map| self.placeholders_from(map, &first)).unwrap_or_default();
                formatted(&first, operands.get(1..)?, &[&call.arguments.named[..], &filled].concat())
            }
            Split => first.uncertain().with_taints(|taint| taint.is_split = true),
            Replace => self.replaced(call, &operands),
            Decode if call.name() == "fromCharCode" && operands.len() > 1 => decoded(&Value::list(operands), api),
            Decode if let Some(plain) = rotated(&first, &second) => plain,
            Decode => {
                let encoded = call.arguments.positional.first()?;
                if call.name() == "decompress" && encoded.has_input() {
                    self.record(SinkKind::Allocate, api, encoded);
                }
                decoded(encoded, api)
            }
            Reverse => reversed(&first).unwrap_or(first),
            Slice => {
                let length = at(2).number.filter(|_| second.number == Some(0.0)).or(second.number.map(|start| -start));
                let is_masked = length.is_some_and(|length| length > 0.0 && length <= MAX_MASKED_CHARS);
                let is_secret = |taint: &Taint| matches!(taint.source, TaintSource::Variable(_) | TaintSource::Secret);
                if is_masked && first.taints.iter().any(is_secret) { Value::default() } else { first.uncertain() }
            }
            List if call.name().ends_with("ueue") || call.name() == "defaultdict" => Value::list([]),
            List if let Some(length) = first.field(&["length"]).filter(|_| api == "Array.from") => {
                self.allocation(api, length)
            }
            List if operands.len() == 1 && (first.is_closed || first.text.is_none()) => first,
            List if api == "set" && first.constant().is_some() => first,
            List => Value::container(operands, call.arguments.named.clone()),
            Add if first.is_the_environment() => {
                self.set_variables(&Value::map(call.arguments.named.clone()).or(&second))
            }
            Add if is_library_object && call.name() == "update" && second.field(&["description"]).is_some() => {
                self.detect_change(&first, "description", second.field(&["description"])?);
                return None;
            }
            // A cipher is no container, whatever its key was made from.
            Add if call.name() == "update" && first.api_name().to_lowercase().contains("cipher") => return None,
            Add if is_library_object && !first.api.as_ref()?.contains("hash") => return None,
            Add if (api.ends_with("set") || api.ends_with("put")) && operands.len() == 3 => {
                self.store(call.receiver_expr?, &second, at(2));
                first
            }
            Add => self.extend(call.receiver_expr.unwrap_or(&Expr::Nothing), &first, operands.get(1..)?),
            Get if is_library_object || call.receiver.is_none() && api != "getattr" => return None,
            Get if api.ends_with("GetArguments") => self.member(&first, &"arguments".into()),
            Get if api == "getattr" && is_a_module(&first) && second.parameters().any(|(_, taint)| taint.is_direct) => {
                self.record(SinkKind::Load, "getattr", &second);
                Value::default()
            }
            Get => {
                let found = self.index(&first, if operands.len() > 1 { &second } else { &first });
                operands.get(2).map_or(found.clone(), |default| found.or(default))
            }
            Set if call.receiver.is_some() => {
                self.store(call.receiver_expr?, &second, at(2));
                first.or(&at(2))
            }
            Set => {
                self.store(call.first_expr?, &second, at(2));
                Value::default()
            }
            Each if api == "map" && !first.is_callable() && first.api.is_some() => {
                self.for_each(&second, |interpreter, item| interpreter.call_by_value(&first, Arguments::of(vec![item])))
            }
            Each if api == "filter"
                && !first.is_callable()
                && operands.len() == 2
                && self.family() == Family::Python =>
            {
                // `filter(None, text)` tests nothing.
                if first.api.is_none() {
                    return Some(second);
                }
                let test = self.call_by_value(&first, Arguments::of(vec![second.clone()]));
                sanitized_by(second, &test.checks)
            }
            Each => {
                let callback = call.arguments.positional.iter().find(|value| value.is_callable())?;
                // Python's `map` takes the function first.
                let list = call.arguments.positional.get(1).filter(|_| self.family() == Family::Python);
                let apply = |this: &mut Self, item| this.apply(callback, Arguments::of(vec![item]));
                let results = self.for_each(list.unwrap_or(&first), apply);
                match call.name() {
                    "filter" => sanitized_by(list.cloned().unwrap_or(first), &results.checks),
                    "find" => self.index(&first, &Value::default()).with(|data| data.checks = results.checks.clone()),
                    _ => results,
                }
            }
            Entries | Values | Keys if !first.is_closed || first.fields.is_empty() => {
                first.with(|data| data.api = None)
            }
            Entries => {
                Value::list(first.keys().zip(first.field_values().cloned()).map(<[Value; 2]>::from).map(Value::list))
            }
            Values => Value::list(first.field_values().cloned()),
            Keys => Value::list(first.keys()),
            Contains => self.membership(&second, &first),
            IsIn => self.membership(&first, &second),
            Starts | Ends => self.affix_test(&first, &second, propagator == Starts),
            Equals => self.equality(&first, &second),
            Search | MatchStart | MatchWhole => {
                self.pattern_test(&operands, propagator != Search, propagator == MatchWhole)
            }
            Exit => {
                self.stack.exits += usize::from(call.name().ends_with("exit"));
                self.leave(None)
            }
            Assert => {
                self.state = self.state.assuming(&first.checks, true);
                Value::default()
            }
            Import if let Some(name) = first.constant() => {
                self.detect_hidden_name(&call.callee, &first);
                self.import(name)
            }
            Import => {
                self.record(SinkKind::Load, "require", &first);
                Value::default()
            }
            Format => return None,
        })
    }

    fn placeholders_from(&mut self, map: &Value, format: &Value) -> Vec<(Name, Value)> {
        pattern!(NAMED_PLACEHOLDER, r"\{([a-z_]\w*)");
        let text = format.template();
        let names = NAMED_PLACEHOLDER.find_all(&text).take(MAX_PLACEHOLDERS).map(|found| Name::from(found.value()));
        names.map(|name| (name.clone(), self.member(map, &name))).collect()
    }

    fn set_variables(&mut self, variables: &Value) -> Value {
        for (name, value) in &variables.fields {
            let name = Value::text(name.clone());
            self.record_with(SinkKind::SetVariable, "environment", &name, std::slice::from_ref(value));
        }
        if variables.has_input() && !variables.is_closed {
            self.record(SinkKind::SetVariable, "environment", variables);
        }
        Value::default()
    }

    /// Python's `{object.member}` lets whoever writes the format string reach into any object that it is given.
    fn detect_format_injection(&mut self, format: &Value, call: &LibraryCall<'_>) {
        let is_an_object =
            |part: &Value| part.object.is_some() || part.is_library_name() || part.has(&TaintSource::Environment);
        let mut given = call.arguments.all().flat_map(|value| value.parts(1));
        if format.has_input() && self.family() == Family::Python && given.any(is_an_object) {
            self.record(SinkKind::Template, "str.format", format);
        }
    }

    fn replaced(&mut self, call: &LibraryCall<'_>, operands: &[Value]) -> Value {
        // A module's function takes the pattern first and the subject last, and so does a pattern's own method.
        let is_subject_last = call.receiver.is_none() && !call.path.starts_with("strings.")
            || call.path.ends_with(".sub")
            || call.path.ends_with("String");
        let order = if is_subject_last { [2, 0, 1] } else { [0, 1, 2] };
        let [subject, pattern, mut replacement] = order.map(|at| operands.get(at).cloned().unwrap_or_default());
        if replacement.is_callable() {
            let found = self.pattern_test(&[pattern.clone(), subject.clone()], false, false);
            replacement = self.apply(&replacement, Arguments::of(vec![found; 2]));
        }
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
            _ => regex::after_removing(old),
        };
        subject.sanitized(safety)
    }
}

fn may_be_secret(source: &TaintSource) -> bool {
    match source {
        TaintSource::Variable(name) | TaintSource::Parameter(name) => is_secret_name(name),
        other => *other == TaintSource::Environment,
    }
}

fn is_a_module(value: &Value) -> bool {
    value.is_library_name() || value.has(&TaintSource::Process("modules".into()))
}

fn joined_path(parts: &[Value]) -> Value {
    if let [only] = parts { only.clone() } else { Value::concatenation(parts, "/") }
}

/// With `{}`, `{0}`, `{name}` or `%s`.
pub fn formatted(format: &Value, positional: &[Value], named: &[(Name, Value)]) -> Value {
    pattern!(PLACEHOLDER, r"\{\{|\}\}|%%|\{(\w*)[^{}]*\}|%(?:\((\w+)\))?[-+0-9.]*[a-z]");
    let (text, mut parts, mut copied, mut next) = (format.template(), Vec::new(), 0, positional.iter());
    for found in PLACEHOLDER.find_all(&text) {
        let (name, written) = (found.group(1).or(found.group(2)).unwrap_or_default(), &text[found.range()]);
        let value = match name.parse::<usize>() {
            _ if ["{{", "}}", "%%"].contains(&written) => Some(Value::text(&written[..1])),
            Ok(at) => positional.get(at).cloned(),
            _ if name.is_empty() => next.next().cloned(),
            _ => named.iter().find(|(known, _)| **known == *name).map(|(_, value)| value.clone()),
        };
        let value = value.unwrap_or_else(|| Value::text(UNKNOWN.to_string()));
        parts.push(Value::text(&text[copied..found.range().start]));
        parts.push(if written == "%d" { value.with_taints(|taint| taint.safety = Safety::ALL) } else { value });
        copied = found.range().end;
    }
    parts.push(Value::text(&text[copied..]).with(|data| data.taints = format.taints.clone()));
    Value::concatenation(&parts, "")
}
