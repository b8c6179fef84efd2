//! Compiles a set of system calls into a seccomp filter.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// An argument's position, and what its low half is compared with.
pub type Condition = (u8, SeccompCmpOp, i32);

/// A call matches if it has no conditions, or if all those of any one set hold.
#[derive(Default)]
pub struct Calls(BTreeMap<i64, Vec<Vec<Condition>>>);

impl Calls {
    pub fn always(&mut self, calls: &[i64]) {
        self.0.extend(calls.iter().map(|call| (*call, Vec::new())));
    }

    pub fn when(&mut self, call: i64, arguments: &[Condition]) {
        self.0.entry(call).or_default().push(arguments.to_vec());
    }

    /// The filter also kills a process that makes calls of another architecture.
    pub fn compile(self, action: SeccompAction) -> anyhow::Result<BpfProgram> {
        let condition = |(index, comparison, value): Condition| {
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, u64::from(value as u32))
        };
        let rule = |all: Vec<_>| SeccompRule::new(all.into_iter().map(condition).collect::<Result<_, _>>()?);
        let rules =
            self.0.into_iter().map(|(call, any)| Ok((call, any.into_iter().map(rule).collect::<Result<_, _>>()?)));
        let rules = rules.collect::<anyhow::Result<_>>()?;
        Ok(SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()?)
    }
}
