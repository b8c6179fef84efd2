//! What nearly every rule needs.

pub use super::findings::{Findings, UNDECLARED};
pub use super::owasp::Owasp;
pub use super::registry::{Family, Rule};
pub use crate::analysis::{Claims, Context, StepView};
pub use crate::model::code::{InputSource, SinkCall, SinkKind};
pub use crate::model::event::{Action, Event};
pub use crate::model::finding::Severity::{self, Critical, High, Info, Low, Medium};
pub use crate::model::finding::{Analyzer, Confidence, Evidence};
pub use crate::model::observation::Phase;
pub use crate::policy::Allowable;
pub(crate) use crate::text::pattern::pattern;
