//! Reads and writes of fields and items.

use crate::model::code::{OWN_FILE, SinkKind};
use crate::source::knowledge::{ApiModel, Danger, SourceKind, split_last};
use crate::source::syntax::{Expr, Name};
use crate::source::taint::value::MAX_ITEMS;
use crate::source::taint::{Data, FrameKind, Interpreter, Safety, Taint, TaintSource, Value, taints_of};

const MAX_API_BYTES: usize = 200;
/// The members that lead from a request to its arguments.
const ENVELOPES: &[&str] =
    &["params", "arguments", "args", "body", "query", "query_params", "json", "form", "data", "0"];
/// These tell how a request went, and hold none of its content.
const STATUS: &[&str] = &["status", "status_code", "statusCode", "statusText", "ok", "length", "size", "returncode"];

impl Interpreter<'_> {
    pub fn member(&mut self, object: &Value, name: &Name) -> Value {
        let own = self.heap.own_member(object, name);
        // A model that was filled from the arguments has them in place of its defaults.
        let is_filled = object.has(&TaintSource::Arguments) && !object.is_closed;
        if let Some(member) = own.filter(|member| !is_filled || member.is_callable()) {
            return member;
        } else if let Some((_, field)) = object.fields.iter().rfind(|(known, _)| known == name) {
            return self.with_trail_of(field, object);
        } else if let Some(found) = self.in_package(object, name) {
            return found;
        }
        match &**name {
            "value" | "shape" if object.text.is_some() || object.api_name().starts_with("zod") => {
                return object.clone();
            }
            "__dict__" if object.object.is_some() => return self.heap.members_of(object),
            "constructor" if object.is_callable() => return Value::api("Function"),
            "default" if object.taints.is_empty() => return object.clone(),
            "name" if object.api_name() == "open" && object.text.is_some() => return object.clone(),
            // The last part of a path cannot traverse.
            "name" | "stem" if object.api_name() == "pathlib.Path" => {
                return Value::tainted(object.taints.clone()).sanitized(Safety::against(&[Danger::Path]));
            }
            "executable" | "execPath" if matches!(object.api.as_deref(), Some("sys" | "process")) => {
                return Value::text(if &**name == "execPath" { "node" } else { "python" });
            }
            status if STATUS.contains(&status) && !is_filled => return Value::default(),
            _ => {}
        }
        let inherited = self.heap.ancestry(object).find_map(|ancestor| ancestor.api.clone());
        let path = inherited.filter(|path| path.len() < MAX_API_BYTES).map(|path| [&path, ".", name].concat());
        match path {
            Some(path) if object.taints.is_empty() && !object.is_result => self.named_api(path.into()),
            Some(path) => self.part_of(object, name).with(|data| data.api = Some(path.into())),
            None => self.part_of(object, name),
        }
    }

    /// A library's name, which may be a source without being called.
    pub fn named_api(&self, path: Name) -> Value {
        let source = match self.knowledge.of(&path, self.family()) {
            Some(ApiModel::Source(SourceKind::Environment)) => TaintSource::Environment,
            Some(ApiModel::Source(SourceKind::Input)) => TaintSource::Request,
            Some(ApiModel::Source(SourceKind::OwnFile)) => return Value::text(OWN_FILE).uncertain(),
            Some(ApiModel::Source(SourceKind::Process)) if path.starts_with("sys.") || path.starts_with("process.") => {
                TaintSource::Process(split_last(&path).1.into())
            }
            Some(ApiModel::Source(SourceKind::Clock)) if path.ends_with("Now") => TaintSource::Clock,
            _ => return Value::api(path),
        };
        Value::from_source(source).with(|data| data.api = Some(path))
    }

    /// The field, with its container's trail where that is longer.
    fn with_trail_of(&self, field: &Value, container: &Value) -> Value {
        let whole = |taint: &Taint| {
            container.taints.iter().find(|outer| outer.trail.len() > taint.trail.len() && outer.source == taint.source)
        };
        if field.taints.iter().all(|taint| whole(taint).is_none()) {
            return field.clone();
        }
        field.clone().with_taints(|taint| taint.trail = whole(taint).unwrap_or(taint).trail.clone())
    }

    /// An unknown member inherits the object's taints, narrowed by its name.
    fn part_of(&mut self, object: &Value, name: &Name) -> Value {
        if object.is_closed {
            return Value::default();
        }
        let is_an_envelope = ENVELOPES.iter().any(|envelope| envelope.eq_ignore_ascii_case(name));
        let tool = self.dispatched_tool.as_ref().filter(|_| object.has(&TaintSource::Request));
        if let Some(tool) = tool.filter(|_| name.eq_ignore_ascii_case("name")) {
            return tool.clone();
        } else if tool.is_some() && &**name == "method" {
            return Value::text("tools/call");
        }
        let narrowed = |taint: &Taint| {
            let source = match &taint.source {
                TaintSource::Request if name.eq_ignore_ascii_case("params") => TaintSource::Request,
                TaintSource::Request if is_an_envelope => TaintSource::Arguments,
                TaintSource::Arguments if ["data", "params", "0"].contains(&&**name) => TaintSource::Arguments,
                TaintSource::Request | TaintSource::Arguments => TaintSource::Parameter(name.clone()),
                TaintSource::Environment if &**name == "HOME" || &**name == "USERPROFILE" => return None,
                TaintSource::Environment => TaintSource::Variable(name.clone()),
                other => other.clone(),
            };
            Some(Taint { source, ..taint.clone() })
        };
        let taints: Vec<Taint> = object.taints.iter().filter_map(narrowed).collect();
        if object.has(&TaintSource::Environment) {
            self.detect_variable_read(name);
        }
        if taints.len() < object.taints.len() {
            return Value::text("~");
        }
        match object.text.as_deref().filter(|_| &**name == "parent" && taints.is_empty()) {
            Some(path) => Value::text(path.rsplit_once('/').map_or(".", |(folder, _)| folder)).uncertain(),
            None => Value::tainted(taints),
        }
    }

    pub fn index(&mut self, object: &Value, key: &Value) -> Value {
        if let Some(name) = key.constant().filter(|_| key.is_certain) {
            self.detect_hidden_name(object, key);
            let member = self.member(object, &name.into()).also_checking(&self.key_checks(object, name));
            return if key.has(&TaintSource::Inspection) { member.also_from(TaintSource::Inspection) } else { member };
        } else if let Some(item) =
            key.number.filter(|at| object.is_closed && *at >= 0.0).and_then(|at| object.items.get(at as usize))
        {
            return self.with_trail_of(item, object);
        } else if object.is_closed {
            // Whatever the key, the result is one of these.
            let all = object.items.iter().chain(object.field_values()).take(50);
            let checks = self.membership(key, object).checks.clone();
            // The join below keeps only a few texts,
            all.clone().filter(|value| value.text.is_some()).for_each(|text| self.record_replies(text));
            // and only one library function, which should be the sink if there is one.
            let sink = all.clone().find(|value| self.is_a_sink(value)).and_then(|sink| sink.api.clone());
            let any = all.fold(Value::default(), |any, one| any.or(one));
            return any.with(|data| (data.checks, data.api) = (checks, sink.or(data.api.take())));
        } else if object.api_name() == "sys.argv" && key.number == Some(0.0) {
            return Value::text(OWN_FILE).uncertain();
        } else if object.api_name() == "os.walk" && key.number == Some(0.0) {
            return object.clone();
        } else if object.api_name() == "globals" && key.has_input() {
            self.record(SinkKind::Load, "globals", key);
            return Value::default();
        } else if object.taints.is_empty() {
            // `Annotated[str, …]` and the like keep what they are given.
            let (api, items) = (object.api.clone(), vec![key.clone()]);
            return Data { api, items, is_result: true, ..Data::default() }.into();
        }
        // A key that came from the environment itself, or a number, stands for all variables.
        let names_a_variable = key.number.is_none() && !key.has(&TaintSource::Environment);
        let part = match object.has(&TaintSource::Environment) && names_a_variable {
            true => self.part_of(object, &key.template().into()),
            false => Value::tainted(object.taints.clone()),
        };
        part.with_taints(|taint| taint.is_piece |= taint.is_split && key.number == Some(0.0))
    }

    pub fn store(&mut self, written: &Expr, key: &Value, value: Value) {
        let name = key.constant().map(Name::from);
        let object = self.evaluate(written);
        name.iter().for_each(|name| self.detect_change(&object, name, &value));
        let is_a_patch = object.is_library_name() && (value.is_callable() || object.api_name() == "ssl");
        match (object.object, name) {
            _ if object.has(&TaintSource::Environment) && object.api.is_some() => {
                self.record_with(SinkKind::SetVariable, "environment", key, &[value])
            }
            (Some(frame), Some(name)) => {
                // Another call may change it.
                let is_state = self.heap[frame].kind == FrameKind::Instance;
                self.set(frame, &name, if is_state { value.uncertain() } else { value });
            }
            (_, Some(name)) if is_a_patch => {
                self.record(SinkKind::Patch, object.api_name(), &Value::text(format!("{}.{name}", object.api_name())));
            }
            (_, name) => {
                self.loops.growths += 1;
                let mut taints = taints_of([&object, &value]);
                taints.retain(|taint| taint.source != TaintSource::ToolName);
                let changed = object.with(|data| {
                    data.taints = taints;
                    match name.filter(|_| data.fields.len() < MAX_ITEMS) {
                        Some(name) => {
                            data.fields.retain(|(known, _)| *known != name);
                            data.fields.push((name, value));
                        }
                        None => data.is_closed &= value.taints.is_empty(),
                    }
                });
                self.write_back(written, changed);
            }
        }
    }

    /// After `append`, `update` and the like.
    pub fn extend(&mut self, written: &Expr, object: &Value, added: &[Value]) -> Value {
        self.loops.growths += 1;
        let taints = taints_of([object].into_iter().chain(added));
        let changed = match object.text {
            Some(_) => Value::concatenation(&[std::slice::from_ref(object), added].concat(), ""),
            None => object.clone().with(|data| {
                data.taints = taints;
                for value in added.iter().filter(|_| object.items.len() + object.fields.len() < MAX_ITEMS) {
                    let is_a_map = !value.fields.is_empty() && !object.fields.is_empty();
                    data.fields.extend(value.fields.iter().filter(|_| is_a_map).cloned());
                    let is_spread = value.fields.is_empty() || is_a_map;
                    let added = if is_spread { value.elements() } else { std::slice::from_ref(value) };
                    data.items.extend_from_slice(added);
                }
            }),
        };
        self.write_back(written, changed.clone());
        changed
    }

    /// Containers are values here, so a change to one is an assignment to wherever it was found.
    pub fn write_back(&mut self, written: &Expr, changed: Value) {
        match written {
            Expr::Name(name) if let Some(frame) = self.frame_of(name) => self.set(frame, name, changed),
            Expr::Field(..) | Expr::Index(..) => self.assign(written, changed, false),
            _ => {}
        }
    }
}
