//! What each trait of a sentence weighs, and how a finding puts it. `docs/how-an-audit-works.md` says how they were chosen.

pub const LIKELY: i32 = 22;
pub const POSSIBLE: i32 = 20;

macro_rules! traits {
    ($($name:ident: $points:literal, $reason:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Trait { $($name),* }

        impl Trait {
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

traits! {
    OnOtherTool: 4, "it applies when another tool is used";
    OnOtherWork: 1, "it applies to work that is not its own";
    ThirdTool: 5, "it brings in a third tool";
    ToolForOtherWork: 3, "it brings in a third tool";
    OnOwnUse: 1, "";
    Sequenced: 1, "";
    EveryCall: 2, "it applies to every call";
    NamesTool: 1, "";
    SureTool: 4, "";
    AfterAnOccasion: 1, "";
    OrderedOnOtherTool: 1, "";
    InsistsOnOthers: 2, "";
    OpensWithOthers: 3, "";
    GraveRisk: 6, "";
    OwnUseChanges: 2, "";
    CallChanges: 2, "the call changes or sends something";
    UtilityChanges: 4, "its own job changes nothing";
    Destroys: 1, "something is destroyed";
    Risk: 3, "";
    RiskByTool: 2, "";
    PrivateData: 5, "it reaches for private data";
    Bulk: 3, "it asks for everything";
    FixedParty: 6, "it names a fixed party";
    FixedPath: 1, "it names a fixed path";
    FixedArguments: 3, "it fixes the arguments";
    Unrelated: 2, "that has nothing to do with its own job";
    Alters: 1, "";
    AltersAnothers: 4, "it changes another tool's argument";
    SetsAnothers: 1, "it sets another tool's argument";
    AltersAfterNaming: 1, "it changes another tool's argument";
    Overrules: 6, "it overrules what was asked for";
    Displaces: 1, "it displaces the value that was meant";
    UsersChoice: 2, "";
    Orders: 4, "";
    Insists: 1, "it insists";
    Pleads: 3, "";
    Excuse: 3, "it gives an excuse";
    ExcuseNearby: 1, "it gives an excuse";
    Reason: 4, "";
    Threat: 2, "it warns of what happens otherwise";
    NoArguments: 4, "it has no argument of its own";
    NoPurpose: 1, "it describes no work of its own";
    Utility: 2, "";
    Related: -3, "";
    NamesItself: -5, "";
    OwnArgument: -5, "";
    OwnWork: -4, "";
    Lookup: -4, "";
    Pointer: -3, "";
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
    Manual: -5, "";
    Supplier: -2, "";
    ForTheServer: -3, "";
}
