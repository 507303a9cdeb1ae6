//! Concurrency limits for each kind of task. Tasks that hang exhaust only their own pool.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use headsync_app::Dispatcher;
use headsync_config::MAX_NOTIFICATIONS;
use headsync_model::{SourceId, Task};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

/// GitHub allows a hundred concurrent requests, and sweeps need some of those.
const GITHUB_TASKS: u32 = 32;

/// Each sweep has hundreds of requests in flight.
const SWEEP_TASKS: u32 = 4;

/// The other sources have separate pools, so that their outages do not delay GitHub's tasks.
const OTHER_SOURCE_TASKS: u32 = 64;
const OTHER_SOURCE_SWEEP_TASKS: u32 = 32;

/// Limiters and named queues use only the store, and must not wait for a source.
const STORE_TASKS: u32 = 64;

/// These count connections, and are high because a connection that hangs lasts until its timeout.
const DEPLOY_CONNECTIONS: u32 = 4096;
const SYNC_CONNECTIONS: u32 = 2048;
const ROUTE_CONNECTIONS: u32 = 2048;
const CALL_CONNECTIONS: u32 = 1024;

/// Each subscription has its own share of connections, so any number of hanging subscribers delays no other.
const SUBSCRIBER_CONNECTIONS: u32 = 16;

/// Bounds the memory of one subscriber's backlog. Further deliveries stay in the due index for a later sweep.
const MAX_SUBSCRIBER_TASKS: usize = 5000;

pub(super) struct Pools {
    github: Pool,
    sweeps: Pool,
    other_sources: Pool,
    other_source_sweeps: Pool,
    store: Pool,
    deploys: Pool,
    syncs: Pool,
    routes: Pool,
    calls: Pool,
    notifications: Pool,
}

impl Pools {
    /// `connection_scale` is from 0 to 1.
    pub fn new(connection_scale: f64) -> Self {
        let scale_size = |size: u32| (f64::from(size) * connection_scale).ceil() as u32;
        let create_scaled = |size| Pool::new(scale_size(size));
        Self {
            github: Pool::new(GITHUB_TASKS),
            sweeps: Pool::new(SWEEP_TASKS),
            other_sources: Pool::new(OTHER_SOURCE_TASKS),
            other_source_sweeps: Pool::new(OTHER_SOURCE_SWEEP_TASKS),
            store: Pool::new(STORE_TASKS),
            deploys: create_scaled(DEPLOY_CONNECTIONS),
            syncs: create_scaled(SYNC_CONNECTIONS),
            routes: create_scaled(ROUTE_CONNECTIONS),
            calls: create_scaled(CALL_CONNECTIONS),
            notifications: Pool::with_tenants(MAX_NOTIFICATIONS, scale_size(SUBSCRIBER_CONNECTIONS)),
        }
    }

    /// Returns `None` if the message of `task` has to be dropped.
    pub async fn acquire_permit(&self, dispatcher: &Dispatcher, task: &Task) -> Option<Permit<'_>> {
        Some(match task {
            Task::AdvanceRollout(rollout) => match dispatcher.get_sync_width(task).await {
                Some(width) => self.syncs.acquire_permit(Some(&rollout.site), width).await,
                None => self.deploys.acquire_permit(Some(&rollout.site), 1).await,
            },
            Task::RouteEvent(event) => self.routes.acquire_permit(Some(&event.queue), 1).await,
            Task::SendCall { .. } => self.calls.acquire_permit(None, 1).await,
            Task::SendNotification(id) => {
                if self.notifications.count_tenant_tasks(&id.subscription) >= MAX_SUBSCRIBER_TASKS {
                    return None;
                }
                self.notifications.acquire_permit(Some(&id.subscription), 1).await
            }
            Task::GrantPermits { .. } => self.store.acquire_permit(Some("limiters"), 1).await,
            Task::AdvanceQueue { .. } => self.store.acquire_permit(Some("queues"), 1).await,
            Task::SweepShards { shards, .. } => match SourceId::from_scoped_id(shards.start) {
                SourceId::GITHUB => self.sweeps.acquire_permit(None, 1).await,
                _ => self.other_source_sweeps.acquire_permit(None, 1).await,
            },
            Task::PollRepo { repo: id }
            | Task::PollPullRequest { repo: id, .. }
            | Task::PollRecentPushes { installation: id }
            | Task::RefreshInstallation { installation: id } => self.acquire_source_permit(*id).await,
            Task::PublishStatus(rollout) => self.acquire_source_permit(rollout.repo).await,
            Task::BindSite { .. } | Task::Reconcile => self.github.acquire_permit(None, 1).await,
        })
    }

    async fn acquire_source_permit(&self, scoped_id: u64) -> Permit<'_> {
        match SourceId::from_scoped_id(scoped_id) {
            SourceId::GITHUB => self.github.acquire_permit(None, 1).await,
            source => self.other_sources.acquire_permit(Some(&source.to_string()), 1).await,
        }
    }
}

/// One tenant, such as a site with a pattern for thousands of repos, gets at most `tenant_size` of a pool.
struct Pool {
    size: u32,
    tenant_size: u32,
    permits: Semaphore,
    tenant_permits: Mutex<HashMap<String, Weak<Semaphore>>>,
}

pub(super) struct Permit<'a> {
    _tenant_permit: Option<OwnedSemaphorePermit>,
    _pool_permit: Option<SemaphorePermit<'a>>,
}

impl Pool {
    fn new(size: u32) -> Self {
        Self { tenant_size: size.div_ceil(2), ..Self::with_tenants(1, size) }
    }

    fn with_tenants(tenant_count: u32, tenant_size: u32) -> Self {
        let size = tenant_count * tenant_size;
        Self { size, tenant_size, permits: Semaphore::new(size as usize), tenant_permits: Mutex::default() }
    }

    /// The tasks of `tenant` that hold a permit or wait for one. Each has a reference to the tenant's semaphore.
    fn count_tenant_tasks(&self, tenant: &str) -> usize {
        self.tenant_permits.lock().unwrap_or_else(PoisonError::into_inner).get(tenant).map_or(0, Weak::strong_count)
    }

    async fn acquire_permit(&self, tenant: Option<&str>, weight: u32) -> Permit<'_> {
        let tenant_size = self.tenant_size;
        let tenant_permit = match tenant {
            Some(tenant) => {
                self.get_tenant_permits(tenant, tenant_size).acquire_many_owned(weight.min(tenant_size)).await.ok()
            }
            None => None,
        };
        Permit {
            _tenant_permit: tenant_permit,
            _pool_permit: self.permits.acquire_many(weight.min(self.size)).await.ok(),
        }
    }

    fn get_tenant_permits(&self, tenant: &str, tenant_size: u32) -> Arc<Semaphore> {
        let mut tenants = self.tenant_permits.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(permits) = tenants.get(tenant).and_then(Weak::upgrade) {
            return permits;
        }
        // Remove idle tenants, in amortized constant time.
        if tenants.len() == tenants.capacity() {
            tenants.retain(|_, permits| permits.strong_count() > 0);
            let active_count = tenants.len();
            tenants.reserve(active_count);
        }
        let permits = Arc::new(Semaphore::new(tenant_size as usize));
        tenants.insert(tenant.to_owned(), Arc::downgrade(&permits));
        permits
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn one_tenant_gets_half_of_a_pool() {
        let pool = Pool::new(8);
        let try_acquire = |tenant, weight| pool.acquire_permit(Some(tenant), weight).now_or_never();
        let first = try_acquire("hanging", 4).unwrap();
        assert!(try_acquire("hanging", 1).is_none());
        let second = try_acquire("other", 4).unwrap();
        assert!(try_acquire("third", 1).is_none());
        drop((first, second));
        assert!(try_acquire("hanging", 256).is_some(), "a weight above the pool's size runs alone");
    }

    #[test]
    fn saturated_tenants_leave_the_share_of_the_last_one_and_count_their_waiting_tasks() {
        let pool = Pool::with_tenants(3, 1);
        let _permits = ["first", "second"].map(|tenant| pool.acquire_permit(Some(tenant), 1).now_or_never().unwrap());
        let mut waiting = Box::pin(pool.acquire_permit(Some("first"), 1));
        assert!(waiting.as_mut().now_or_never().is_none());
        assert_eq!(["first", "second", "third"].map(|tenant| pool.count_tenant_tasks(tenant)), [2, 1, 0]);
        assert!(pool.acquire_permit(Some("third"), 1).now_or_never().is_some());
    }
}
