//! Reads the heads of branches and pull requests, and publishes them to the sites that subscribe to them.
//!
//! A webhook or a sweep only appends an event to the inbox of a [`RepoState`] or a [`PullState`].
//! [`RepositoryHandler`] then reads the source, stores the result, and sends each site a [`HeadUpdate`].

mod access_error;
mod binding;
mod branch_state;
mod candidate_observer;
mod candidate_reader;
mod candidate_trackers;
mod clients;
mod event;
mod handler;
mod head_consistency;
mod head_update;
mod health_sample;
mod health_samples;
mod identity;
mod loss_listener;
mod observer;
mod pending_actions;
mod pull_observer;
mod pull_state;
mod read_limiter;
mod repo_observer;
mod repo_state;
mod store;
mod subscribers;
#[cfg(test)]
mod tests;

pub use access_error::AccessError;
pub use binding::Binding;
pub(crate) use candidate_reader::CandidateReader;
pub use clients::RepoClients;
pub use event::{PolicyChanges, PollResult, PullEvent, RepoEvent, RepoLocator};
pub use handler::RepositoryHandler;
pub use head_update::{HeadUpdate, PreviewOffer};
pub use health_sample::HealthSample;
pub use health_samples::HealthSamples;
pub use loss_listener::WebhookLossListener;
pub use observer::UpdateSubscriber;
pub use pull_state::{PullId, PullState};
pub use repo_state::RepoState;
pub use store::RepositoryStore;
pub(crate) use subscribers::SubscriptionPlan;
