//! The frame of the chaos phases that check the status after each action.

use fastrand::Rng;
use jiff::SignedDuration;

use crate::checker::Violation;
use crate::scenario::activity::wait_between_actions;
use crate::simulation::{Faults, Simulation};

pub trait Phase {
    fn get_rng(&mut self) -> &mut Rng;

    async fn perform_action(&mut self);

    async fn check_rows(&mut self) -> Option<Violation>;
}

/// Creates a simulation with three processes, whose clocks differ.
pub fn create_skewed_simulation(rng: &mut Rng) -> Simulation {
    let clock_skews = [(); 3].map(|()| SignedDuration::from_millis(rng.i64(-900..900)));
    Simulation::new(rng.u64(..), &clock_skews)
}

/// Performs `action_count` actions under random faults, and then stops the faults. Returns at the first violation.
pub async fn perform_actions(sim: Simulation, phase: &mut impl Phase, action_count: usize) -> Option<Violation> {
    sim.lock_state().faults = Faults::generate_random(phase.get_rng());
    for _ in 0..action_count {
        phase.perform_action().await;
        if let Some(violation) = phase.check_rows().await {
            return Some(violation);
        }
        wait_between_actions(phase.get_rng()).await;
    }
    sim.lock_state().faults = Faults::default();
    None
}
