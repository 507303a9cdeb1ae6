//! A random choice that several scenarios make.

use fastrand::Rng;
use headsync_app::TriggerTiming;

pub(super) fn draw_trigger_timing(rng: &mut Rng) -> TriggerTiming {
    if rng.bool() { TriggerTiming::Immediate } else { TriggerTiming::Debounced }
}
