//! Reading and writing what is inside a value.

use std::collections::BTreeMap;

use super::value::{Data, MOST_ITEMS, taints_of};
use super::{FrameKind, Machine, Safety, Source, Taint, Value};
use crate::model::code::{OWN_FILE, SinkKind};
use crate::source::knowledge::{Danger, Meaning, Origin, split_last};
use crate::source::syntax::{Expr, Name};

const MOST_BASES: usize = 16;
const LONGEST_API: usize = 200;
/// On the way from a request to its arguments.
const ENVELOPES: &[&str] =
    &["params", "arguments", "args", "body", "query", "query_params", "json", "form", "data", "0"];
/// They say how a request went, and nothing that it said.
const STATUS: &[&str] = &["status", "status_code", "statusCode", "statusText", "ok", "length", "size", "returncode"];

impl Machine<'_> {
    /// Of an instance, a class or a module of the program's own.
    pub fn own_member(&self, object: &Value, name: &str) -> Option<Value> {
        let chain = std::iter::successors(object.object, |frame| self.frames[*frame].base.object).take(MOST_BASES);
        let (frame, member) =
            chain.into_iter().find_map(|frame| Some((frame, self.frames[frame].variables.get(name)?)))?;
        Some(match self.frames[frame].kind {
            FrameKind::Class if !member.closures.is_empty() => {
                member.clone().with(|data| data.closures.iter_mut().for_each(|it| it.receiver = Some(object.clone())))
            }
            _ => member.clone(),
        })
    }

    pub fn member(&mut self, object: &Value, name: &Name) -> Value {
        let own = self.own_member(object, name);
        // A model that was filled from the arguments has them in place of its defaults.
        let is_filled = object.has(&Source::Arguments) && !object.is_closed;
        if let Some(member) = own.filter(|it| !is_filled || !it.closures.is_empty()) {
            return member;
        } else if let Some((_, field)) = object.fields.iter().rfind(|(known, _)| known == name) {
            return self.along(field, object);
        } else if let Some(found) = self.in_package(object, name) {
            return found;
        }
        match &**name {
            "value" | "shape"
                if object.text.is_some() || object.api.as_ref().is_some_and(|it| it.starts_with("zod")) =>
            {
                return object.clone();
            }
            "__dict__" if object.object.is_some() => return self.members_of(object),
            "constructor" if !object.closures.is_empty() => return Value::api("Function"),
            "default" if object.taints.is_empty() => return object.clone(),
            "name" if object.api.as_deref() == Some("open") && object.text.is_some() => return object.clone(),
            // The last part of a path leads nowhere else.
            "name" | "stem" if object.api.as_deref() == Some("pathlib.Path") => {
                let safety = Safety::against(&[Danger::Path]);
                return Value::tainted(object.taints.clone())
                    .with_taints(|taint| taint.safety = taint.safety.and(safety));
            }
            "executable" | "execPath" if matches!(object.api.as_deref(), Some("sys" | "process")) => {
                return Value::text(if &**name == "execPath" { "node" } else { "python" });
            }
            status if STATUS.contains(&status) && !is_filled => return Value::default(),
            _ => {}
        }
        let inherited = std::iter::successors(Some(object), |it| Some(&self.frames[it.object?].base))
            .take(MOST_BASES)
            .find_map(|it| it.api.clone());
        let path = inherited.filter(|path| path.len() < LONGEST_API).map(|path| [&path, ".", name].concat());
        match path {
            Some(path) if object.taints.is_empty() && !object.is_made => self.named_api(path.into()),
            Some(path) => self.part_of(object, name).with(|data| data.api = Some(path.into())),
            None => self.part_of(object, name),
        }
    }

    pub(super) fn members_of(&self, object: &Value) -> Value {
        let Some(frame) = object.object else { return object.clone() };
        // A record's defaults are in its class.
        let defaults = self.frames[frame].base.object.filter(|_| self.frames[frame].kind == FrameKind::Instance);
        let all = defaults.into_iter().chain([frame]).flat_map(|it| self.frames[it].variables.clone());
        let fields: BTreeMap<Name, Value> = all.filter(|(_, value)| value.closures.is_empty()).collect();
        let members = Value::container(Vec::new(), fields.into_iter().collect());
        if object.has(&Source::Arguments) { members.or(object) } else { members }
    }

    /// A name of a library's, which may be a source by itself.
    pub(super) fn named_api(&self, path: Name) -> Value {
        let source = match self.knowledge.of(&path, self.family()) {
            Some(Meaning::Source(Origin::Environment)) => Source::Environment,
            Some(Meaning::Source(Origin::Input)) => Source::Request,
            Some(Meaning::Source(Origin::OwnFile)) => return Value::text(OWN_FILE).uncertain(),
            Some(Meaning::Source(Origin::Process)) if path.starts_with("sys.") || path.starts_with("process.") => {
                Source::Process(split_last(&path).1.into())
            }
            Some(Meaning::Source(Origin::Clock)) if path.ends_with("Now") => Source::Clock,
            _ => return Value::api(path),
        };
        Value::from_source(source).with(|data| data.api = Some(path))
    }

    /// A field, with the lines that its container has passed.
    fn along(&self, field: &Value, container: &Value) -> Value {
        let whole = |taint: &Taint| {
            container.taints.iter().find(|it| it.trail.len() > taint.trail.len() && it.source == taint.source)
        };
        if field.taints.iter().all(|it| whole(it).is_none()) {
            return field.clone();
        }
        field.clone().with_taints(|taint| taint.trail = whole(taint).unwrap_or(taint).trail.clone())
    }

    /// What a part that nothing names inherits from the whole.
    fn part_of(&mut self, object: &Value, name: &Name) -> Value {
        if object.is_closed {
            return Value::default();
        }
        let is_an_envelope = ENVELOPES.iter().any(|it| it.eq_ignore_ascii_case(name));
        if object.has(&Source::Request)
            && name.eq_ignore_ascii_case("name")
            && let Some(tool) = self.registry.dispatching.clone()
        {
            return tool;
        } else if object.has(&Source::Request) && &**name == "method" && self.registry.dispatching.is_some() {
            return Value::text("tools/call");
        }
        let narrowed = |taint: &Taint| {
            let source = match &taint.source {
                Source::Request if name.eq_ignore_ascii_case("params") => Source::Request,
                Source::Request if is_an_envelope => Source::Arguments,
                Source::Arguments if ["data", "params", "0"].contains(&&**name) => Source::Arguments,
                Source::Request | Source::Arguments => Source::Parameter(name.clone()),
                Source::Environment if &**name == "HOME" || &**name == "USERPROFILE" => return None,
                Source::Environment => Source::Variable(name.clone()),
                other => other.clone(),
            };
            Some(Taint { source, ..taint.clone() })
        };
        let taints: Vec<Taint> = object.taints.iter().filter_map(narrowed).collect();
        if object.has(&Source::Environment) {
            self.note_variable(name);
        }
        if taints.len() < object.taints.len() {
            return Value::text("~");
        }
        match object.text.as_deref().filter(|_| &**name == "parent" && taints.is_empty()) {
            Some(path) => Value::text(path.rsplit_once('/').map_or(".", |(folder, _)| folder)).uncertain(),
            None => Value::tainted(taints),
        }
    }

    pub(super) fn index(&mut self, object: &Value, key: &Value) -> Value {
        if let Some(name) = key.constant().filter(|_| key.is_certain) {
            self.note_hidden_name(object, key);
            let member = self.member(object, &name.into()).also_checking(&self.key_checks(object, name));
            return if key.has(&Source::Inspection) { member.also_from(Source::Inspection) } else { member };
        } else if let Some(item) =
            key.number.filter(|at| object.is_closed && *at >= 0.0).and_then(|at| object.items.get(at as usize))
        {
            return self.along(item, object);
        } else if object.is_closed {
            // Whatever the key, the result is one of these.
            let all = object.items.iter().chain(object.fields.iter().map(|(_, value)| value)).take(50);
            let checks = self.membership(key, object).checks.clone();
            // Only the longest of several texts is kept.
            all.clone().filter(|it| it.text.is_some()).for_each(|it| self.note_replies(it));
            // And of several functions of a library's, only one name.
            let sink = all.clone().find(|it| self.is_a_sink(it)).and_then(|it| it.api.clone());
            let any = all.fold(Value::default(), |any, one| any.or(one));
            return any.with(|data| (data.checks, data.api) = (checks, sink.or(data.api.take())));
        } else if object.api.as_deref() == Some("sys.argv") && key.number == Some(0.0) {
            return Value::text(OWN_FILE).uncertain();
        } else if object.api.as_deref() == Some("os.walk") && key.number == Some(0.0) {
            return object.clone();
        } else if object.api.as_deref() == Some("globals") && key.has_input() {
            self.kind(SinkKind::Load, "globals", key, &[]);
            return Value::default();
        } else if object.taints.is_empty() {
            // `Annotated[str, …]` and the like keep what they are given.
            return Data { api: object.api.clone(), is_made: true, items: vec![key.clone()], ..Data::default() }.into();
        }
        // A name that the environment itself gave, or an entry of it, stands for all of them.
        let part = if object.has(&Source::Environment) && key.number.is_none() && !key.has(&Source::Environment) {
            self.part_of(object, &key.template().into())
        } else {
            Value::tainted(object.taints.clone())
        };
        part.with_taints(|taint| taint.is_piece |= taint.is_split && key.number == Some(0.0))
    }

    /// `name` is the key's text, if that is known.
    pub(super) fn store(&mut self, written: &Expr, name: Option<Name>, key: &Value, value: Value) {
        let object = self.evaluate(written);
        name.iter().for_each(|name| self.note_change(&object, name, &value));
        match (object.object, name) {
            _ if object.has(&Source::Environment) && object.api.is_some() => {
                self.kind(SinkKind::SetVariable, "environment", key, &[value])
            }
            (Some(frame), Some(name)) => {
                // Another call may change it.
                let is_state = self.frames[frame].kind == FrameKind::Instance;
                self.set(frame, &name, if is_state { value.uncertain() } else { value });
            }
            (_, Some(name))
                if !object.is_made
                    && (!value.closures.is_empty() || object.api.as_deref() == Some("ssl"))
                    && let Some(api) = &object.api =>
            {
                self.kind(SinkKind::Patch, api, &Value::text(format!("{api}.{name}")), &[]);
            }
            (_, name) => {
                self.growths += 1;
                let mut taints = taints_of([&object, &value]);
                taints.retain(|it| it.source != Source::ToolName);
                let changed = object.with(|data| {
                    data.taints = taints;
                    match name.filter(|_| data.fields.len() < MOST_ITEMS) {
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
    pub(super) fn extend(&mut self, written: &Expr, object: &Value, added: &[Value]) -> Value {
        self.growths += 1;
        let taints = taints_of([object].into_iter().chain(added));
        let changed = match object.text {
            Some(_) => Value::concatenation(&[std::slice::from_ref(object), added].concat(), ""),
            None => object.clone().with(|data| {
                data.taints = taints;
                for value in added.iter().filter(|_| object.items.len() + object.fields.len() < MOST_ITEMS) {
                    let is_a_map = !value.fields.is_empty() && !object.fields.is_empty();
                    data.fields.extend(value.fields.iter().filter(|_| is_a_map).cloned());
                    data.items.extend(if value.is_closed && (value.fields.is_empty() || is_a_map) {
                        value.items.clone()
                    } else {
                        vec![value.clone()]
                    });
                }
            }),
        };
        self.write_back(written, changed.clone());
        changed
    }

    /// Containers are values here, so a change to one is an assignment to wherever it was found.
    pub(super) fn write_back(&mut self, written: &Expr, changed: Value) {
        match written {
            Expr::Name(name) if let Some(frame) = self.frame_of(name) => self.set(frame, name, changed),
            Expr::Field(..) | Expr::Index(..) => self.assign(written, changed, false),
            _ => {}
        }
    }
}
