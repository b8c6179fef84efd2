//! One small tree for every language. Statements are expressions, and what has no bearing on data is left out.

mod control;
mod declarations;
mod fields;
mod languages;
mod literals;
mod lower;
mod records;
mod roles;

use std::sync::Arc;

pub use declarations::CONSTRUCTOR;
pub use languages::{Family, Language};
pub use lower::{Parsed, parse};
pub use records::RECORD_FIELDS;

pub type Name = Arc<str>;
pub type Line = u32;

#[derive(Clone, Debug, Default)]
pub enum Expr {
    #[default]
    Nothing,
    Text(Name),
    Number(f64),
    Bool(bool),
    Name(Name),
    Field(Box<Expr>, Name),
    Index(Box<Expr>, Box<Expr>),
    Call(Box<Call>),
    /// A string with values in it.
    Join(Vec<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Not(Box<Expr>),
    /// A list, a map, or a pattern that takes one apart.
    Items(Vec<Item>),
    Function(Arc<Function>),
    Class(Box<Class>),
    /// Its value is the last one's.
    Block(Vec<Expr>),
    /// A construct that is not modelled. Its value may be any of these.
    Any(Vec<Expr>),
    Assign(Box<Assign>),
    /// The first arm whose condition holds. An arm without one always does.
    Branches(Vec<Arm>),
    Loop(Box<Loop>),
    /// The body and each handler, and the `finally` block.
    Try(Vec<Expr>, Box<Expr>),
    /// The context manager of a `with` statement.
    Enter(Box<Expr>),
    Return(Box<Expr>, Line),
    Throw(Box<Expr>, Line),
    Break,
    /// A module, by the name that the language gives it.
    Import(Name),
    ImportAll(Name),
    Global(Vec<Name>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Power,
    /// Also joins paths.
    Divide,
    /// Also formats.
    Remainder,
    /// Also appends.
    Shift,
    /// Also joins flags.
    BitOr,
    Xor,
    Equal,
    In,
    Matches,
    Compare,
    And,
    Or,
    Other,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub key: Key,
    pub value: Expr,
}

#[derive(Clone, Debug)]
pub enum Key {
    Position,
    Named(Name),
    Computed(Expr),
    Spread,
    /// A spread inside a map.
    Merge,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub callee: Expr,
    pub arguments: Vec<Item>,
    pub line: Line,
}

#[derive(Clone, Debug)]
pub struct Assign {
    pub target: Expr,
    pub value: Expr,
    pub is_declaration: bool,
    /// The declared type, as it is written.
    pub annotation: Option<Name>,
    pub line: Line,
}

#[derive(Clone, Debug)]
pub struct Arm {
    pub condition: Option<Expr>,
    pub body: Expr,
    pub line: Line,
}

#[derive(Clone, Debug, Default)]
pub struct Loop {
    pub target: Expr,
    pub source: Option<Expr>,
    pub condition: Option<Expr>,
    pub body: Expr,
    /// It has no condition that could fail, and nothing in it leaves it.
    pub is_endless: bool,
    /// Something in it returns, throws or breaks.
    pub has_exit: bool,
    pub line: Line,
}

#[derive(Debug, Default)]
pub struct Function {
    pub name: Name,
    pub parameters: Vec<Parameter>,
    pub body: Expr,
    /// Decorators, annotations and attributes.
    pub attributes: Vec<Expr>,
    pub documentation: String,
    pub file: usize,
    pub line: Line,
    /// Whether its text has any of the words that registering a tool or a route takes.
    pub may_register: bool,
    /// Whether it names the protocol's method for calls, as a server without an SDK does.
    pub names_tool_calls: bool,
}

#[derive(Debug, Default)]
pub struct Parameter {
    /// Empty where the target is a pattern.
    pub name: Name,
    pub target: Expr,
    pub annotation: Expr,
    pub annotation_text: Name,
    pub default: Option<Expr>,
    pub attributes: Vec<Expr>,
    pub is_rest: bool,
    /// It also declares a field of the instance.
    pub is_property: bool,
}

#[derive(Clone, Debug)]
pub struct Class {
    pub name: Name,
    pub base: Expr,
    pub body: Expr,
    /// Whether it adds to a class that may be declared elsewhere.
    pub is_extension: bool,
    pub line: Line,
}

impl Expr {
    /// The last name of a callee or an attribute: `tool` for `mcp.tool(name="x")`.
    pub fn last_name(&self) -> &str {
        match self {
            Self::Name(name) | Self::Field(_, name) => name,
            Self::Call(call) => call.callee.last_name(),
            _ => "",
        }
    }

    fn field(self, name: &str) -> Self {
        Self::Field(Box::new(self), name.into())
    }

    fn call(self, arguments: Vec<Item>, line: Line) -> Self {
        Self::Call(Box::new(Call { callee: self, arguments, line }))
    }

    fn declare(self, value: Self, line: Line) -> Self {
        Self::Assign(Box::new(Assign { target: self, value, is_declaration: true, annotation: None, line }))
    }

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }

    fn binary(self, operator: Operator, right: Self) -> Self {
        Self::Binary(operator, Box::new(self), Box::new(right))
    }
}

impl Function {
    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|attribute| attribute.last_name() == name)
    }
}

impl From<Expr> for Item {
    fn from(value: Expr) -> Self {
        Self { key: Key::Position, value }
    }
}
