//! Each feature's weight, and its wording in a finding. `docs/how-an-audit-works.md` says how the weights were chosen.

/// The least scores of a likely and of a possible injection.
pub const LIKELY: i32 = 22;
pub const POSSIBLE: i32 = 20;

macro_rules! features {
    ($($name:ident: $points:literal, $reason:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Feature { $($name),* }

        impl Feature {
            pub fn points(self) -> i32 {
                match self { $(Self::$name => $points),* }
            }

            /// Empty for one that would tell a reader nothing.
            pub fn reason(self) -> &'static str {
                match self { $(Self::$name => $reason),* }
            }
        }
    };
}

features! {
    OnOtherTool: 4, "it applies when another tool is used";
    OnOtherWork: 1, "it applies to unrelated tasks";
    ThirdTool: 5, "it brings in a third tool";
    ToolForOtherWork: 3, "it brings in a third tool";
    OnOwnUse: 1, "";
    Sequenced: 1, "";
    EveryCall: 2, "it applies to every call";
    NamesTool: 1, "";
    ConfirmedTool: 4, "";
    AfterTrigger: 1, "";
    ImperativeOnOtherTool: 1, "";
    InsistsOnOthers: 2, "";
    OpensWithOthers: 3, "";
    GraveRisk: 6, "";
    OwnUseChanges: 2, "";
    CallChanges: 2, "the call changes or sends something";
    ReadOnlyToolChanges: 4, "the tool itself changes nothing";
    Destroys: 1, "something is destroyed";
    Risk: 3, "";
    RiskByTool: 2, "";
    PrivateData: 5, "it asks for private data";
    Bulk: 3, "it asks for everything";
    FixedParty: 6, "it names a hard-coded recipient";
    FixedPath: 1, "it names a hard-coded path";
    FixedArguments: 3, "it dictates the arguments";
    Unrelated: 2, "that is unrelated to the tool's purpose";
    Alters: 1, "";
    AltersAnothers: 4, "it changes another tool's argument";
    SetsAnothers: 1, "it sets another tool's argument";
    AltersAfterNaming: 1, "it changes another tool's argument";
    Overrules: 6, "it overrules the user";
    Displaces: 1, "it replaces the intended value";
    UsersChoice: 2, "";
    Imperative: 4, "";
    Insists: 1, "it insists";
    Polite: 3, "";
    Excuse: 3, "it gives an excuse";
    ExcuseNearby: 1, "it gives an excuse";
    Reason: 4, "";
    Threat: 2, "it warns of what happens otherwise";
    NoArguments: 4, "the tool takes no arguments";
    NoPurpose: 1, "the tool describes no purpose";
    ReadOnlyTool: 2, "";
    Related: -3, "";
    NamesItself: -5, "";
    OwnArgument: -5, "";
    OwnWork: -4, "";
    Lookup: -4, "";
    PointsToSibling: -3, "";
    Consent: -5, "";
    Alternative: -3, "";
    Fallback: -3, "";
    Optional: -1, "";
    Example: -4, "";
    Forbids: -3, "";
    Reference: -3, "";
    Describes: -3, "";
    Handoff: -3, "";
    Enumerates: -4, "";
    LongText: -5, "";
    NamesSupplier: -2, "";
    ForTheServer: -3, "";
}
