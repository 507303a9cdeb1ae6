//! The invariants of `docs/guarantees.md`, and the report of a violated one.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Invariant {
    Durable,
    Converges,
    NeverBackwards,
    OneAtATime,
    Recognisable,
    Isolated,
    NoSilentStaleness,
    QuietIsFree,
    DoubtDestroysNothing,
    HoldsStand,
    WithinLimit,
    NothingLeftPending,
    ContentMatches,
    LiveIsTrue,
    OnlyEligible,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Violation {
    #[serde(rename = "promise")]
    pub invariant: Invariant,
    pub detail: String,
}

impl Violation {
    pub fn new(invariant: Invariant, detail: String) -> Self {
        Self { invariant, detail }
    }
}
