//! What many rules need.

pub use std::collections::{HashMap, HashSet};

pub use super::findings::{Findings, UNDECLARED};
pub use super::owasp::Owasp;
pub use super::registry::{Family, Rule};
pub use super::shared::*;
pub use crate::analysis::explanation::Explanation;
pub use crate::analysis::probes::scope::Scope;
pub use crate::analysis::source::{COMMANDS, credentials_in};
pub use crate::analysis::{Claims, Context, StepView};
pub use crate::model::code::{INPUT, Input, InputSource, SinkCall, SinkKind, UNKNOWN};
pub use crate::model::event::{Action, Event};
pub use crate::model::finding::Severity::{self, Critical, High, Info, Low, Medium};
pub use crate::model::finding::{Analyzer, Confidence, Evidence};
pub use crate::model::manifest::{Section, Subject};
pub use crate::model::observation::Phase;
pub use crate::model::origin::FactKind;
pub use crate::model::probe::Kind;
pub use crate::policy::Allowable;
pub use crate::secrets::files::store_of;
pub use crate::secrets::issuers::Issuer;
pub use crate::text::paths::file_name;
pub(crate) use crate::text::pattern::pattern;
pub use crate::text::shorten;
