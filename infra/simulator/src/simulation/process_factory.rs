//! Creates the application's processes from the simulated services.

use std::sync::Arc;

use headsync_app::{App, Ports, Receiver};
use headsync_model::Metrics;
use headsync_source::SourceRegistry;
use headsync_storage::{Queue, RecordStore, Scheduler, Store};
use jiff::SignedDuration;

use crate::simulation::environment::{Environment, SkewedClock};
use crate::simulation::keyring::PlaintextKeyring;
use crate::simulation::lambda::Function;
use crate::simulation::targets::api::SimulatedTargets;
use crate::simulation::usage::LambdaFunction;

#[derive(Clone)]
pub(super) struct ProcessFactory {
    pub environment: Environment,
    pub clock_skew: SignedDuration,
    pub store: Arc<dyn Store>,
    pub queue: Arc<dyn Queue>,
    pub metrics: Arc<dyn Metrics>,
    pub sources: SourceRegistry,
    pub targets: Arc<SimulatedTargets>,
    pub public_url: Option<String>,
}

impl ProcessFactory {
    pub fn create_app(&self) -> App {
        App::new(Ports {
            scheduler: self.create_scheduler(),
            metrics: self.metrics.clone(),
            sources: self.sources.clone(),
            targets: self.targets.clone(),
            public_url: self.public_url.clone(),
            archive_url: None,
        })
    }

    pub fn create_receiver(&self) -> Receiver {
        Receiver::new(self.create_scheduler(), self.metrics.clone())
    }

    /// Each cold start of the function calls `create_services`.
    pub fn create_function<T: 'static>(
        &self,
        kind: LambdaFunction,
        shared_services: Vec<Arc<T>>,
        create_services: fn(&Self) -> T,
    ) -> Function<T> {
        let factory = self.clone();
        Function::new(&self.environment, kind, shared_services, move || create_services(&factory))
    }

    fn create_scheduler(&self) -> Scheduler {
        let clock = Arc::new(SkewedClock { environment: self.environment.clone(), skew: self.clock_skew });
        let random = Arc::new(self.environment.clone());
        let records = RecordStore::new(self.store.clone(), Arc::new(PlaintextKeyring), clock, random);
        Scheduler::new(records, self.queue.clone())
    }
}
