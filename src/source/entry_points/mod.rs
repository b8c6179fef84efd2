//! Finds the tools, resources, prompts and routes that a program registers, and runs the taint analysis from each.

mod analysis;
mod attributes;
mod by_name;
mod registrations;
mod registry;
mod schema;

use std::cell::RefCell;

use serde_json::Value as Json;

pub use self::analysis::{Analysis, analyse};
use self::registrations::TOOL_CALLS;
pub use self::registry::Registry;
use crate::model::code::{INPUT, UNKNOWN};
use crate::model::manifest::{Subject, SubjectKind};
use crate::source::taint::{Closure, Event, Interpreter, Registrar, Span, Value};

/// How a handler is given its arguments.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ArgumentStyle {
    /// Each in a parameter of its own.
    Separate,
    #[default]
    OneObject,
}

#[derive(Clone)]
pub struct EntryPoint {
    pub kind: SubjectKind,
    pub name: String,
    pub description: Option<String>,
    pub properties: serde_json::Map<String, Json>,
    pub handler: Option<Closure>,
    pub style: ArgumentStyle,
    pub span: Span,
}

impl EntryPoint {
    fn new(kind: SubjectKind, name: String, span: Span) -> Self {
        let (description, properties, handler, style) = Default::default();
        Self { kind, name, description, properties, handler, style, span }
    }

    fn subject(&self) -> Subject {
        Subject { kind: self.kind, name: self.name.clone() }
    }
}

/// Reads one event for what it registers. The registry is never borrowed while the interpreter runs.
struct Finder<'f, 'p> {
    interpreter: &'f mut Interpreter<'p>,
    registry: &'f RefCell<Registry>,
}

impl Registrar for RefCell<Registry> {
    fn observe(&self, interpreter: &mut Interpreter<'_>, event: Event<'_>) {
        let mut finder = Finder { interpreter, registry: self };
        match event {
            Event::Function(function) => finder.read_function(function),
            Event::Class(name, frame) => finder.read_class(name, frame),
            Event::Object(object) => {
                self.borrow_mut().note_table(object);
                finder.read_object(object)
            }
            Event::Call(name, callee, arguments) => finder.read_call(name, callee, arguments),
        }
    }

    fn is_handler(&self, function: &Value) -> bool {
        function.closures.iter().any(|closure| self.borrow().handlers.contains(&closure.id()))
    }

    fn registers_a_tool(&self, function: &str) -> bool {
        TOOL_CALLS.contains(&function)
    }
}

fn text_of(value: Option<&Value>) -> Option<String> {
    Some(value?.text.as_deref()?.replace([INPUT, UNKNOWN], "…"))
}

fn is_a_tool_name(name: &str) -> bool {
    (1..=128).contains(&name.len()) && !name.contains(char::is_whitespace)
}
