//! Counts the situations that runs reached, which shows that the checker was not satisfied vacuously.

use std::collections::BTreeMap;

use headsync_model::Gate;
use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum CoverageMark {
    HeadDeploy,
    DeployBelowHead,
    Promotion,
    TagDeploy,
    PinnedDeploy,
    OperatorRollback,
    AutomaticRollback,
    RebuildOfIneligibleCommit,
    StepBackAfterForcePush,
    StepBackFromWithdrawnCommit,
    LowerTagAfterDeletion,
    BlockedByRollback,
    BlockedBySkipMarker,
    BlockedByChecks,
    BlockedByPromotion,
    BlockedBySoak,
    BlockedByApproval,
    BlockedByFreeze,
    ConvergedLive,
    ConvergedBlocked,
}

impl From<Gate> for CoverageMark {
    fn from(gate: Gate) -> Self {
        match gate {
            Gate::RolledBack => Self::BlockedByRollback,
            Gate::SkipMarker => Self::BlockedBySkipMarker,
            Gate::Checks => Self::BlockedByChecks,
            Gate::Promotion => Self::BlockedByPromotion,
            Gate::Soak => Self::BlockedBySoak,
            Gate::Approval => Self::BlockedByApproval,
            Gate::Freeze => Self::BlockedByFreeze,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    counts: BTreeMap<CoverageMark, u64>,
}

impl Coverage {
    pub fn record_mark(&mut self, mark: CoverageMark) {
        *self.counts.entry(mark).or_default() += 1;
    }

    pub fn add_counts(&mut self, other: &Self) {
        for (mark, count) in &other.counts {
            *self.counts.entry(*mark).or_default() += count;
        }
    }

    pub fn list_unreached_marks(&self) -> Vec<CoverageMark> {
        CoverageMark::VARIANTS.iter().copied().filter(|mark| !self.counts.contains_key(mark)).collect()
    }
}
