//! The scanned program's own functions: which there are, and which are being interpreted.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Closure, PathState, Value};
use crate::source::syntax::{Function, Name};

/// A shorter name is too common to tell whose method it is.
const MIN_UNIQUE_METHOD_BYTES: usize = 8;

pub struct Activation {
    pub function: Arc<Function>,
    pub returns: Vec<(Value, PathState)>,
    /// How often it has called itself.
    pub recursions: usize,
    /// The context managers that its `with` statements have entered.
    pub managers: Vec<Value>,
}

#[derive(Default)]
pub struct CallStack {
    pub calls: Vec<Activation>,
    /// Whether no path returned from the call that ended last.
    pub has_only_thrown: bool,
    /// What the promise under construction was resolved with.
    pub resolved: Option<Value>,
    /// How many calls that end the process have been met.
    pub exits: usize,
}

impl CallStack {
    pub fn push(&mut self, function: Arc<Function>) {
        self.calls.push(Activation { function, returns: Vec::new(), recursions: 0, managers: Vec::new() });
    }

    pub fn contains(&self, function: &Arc<Function>) -> bool {
        self.calls.iter().any(|call| Arc::ptr_eq(&call.function, function))
    }
}

#[derive(Default)]
pub struct Functions {
    /// Those that were declared outside any other.
    pub declared: Vec<Closure>,
    pub called: HashSet<*const Function>,
    /// Those that each file hands to a thread or a timer at startup.
    pub background: HashMap<usize, Vec<Value>>,
    /// `None` where several methods have the name.
    methods: HashMap<Name, Option<Value>>,
}

impl Functions {
    pub fn declare(&mut self, closure: &Closure, is_a_method: bool) {
        self.declared.push(closure.clone());
        if is_a_method {
            let entry = self.methods.entry(closure.function.name.clone());
            entry.and_modify(|method| *method = None).or_insert_with(|| Some(Value::function(closure.clone())));
        }
    }

    /// Resolves a call on an object of which nothing is known.
    pub fn only_method_named(&self, name: &str) -> Option<Value> {
        self.methods.get(name).filter(|_| name.len() >= MIN_UNIQUE_METHOD_BYTES)?.clone()
    }
}
