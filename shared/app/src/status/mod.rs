//! Status queries: the rows of `headsync status`, the overview, and the data of a site's page.
//!
//! A request with a `limit`, a search or a restricted scope is bounded: the number of items that it reads does not
//! depend on the number of repos. It uses the directory (`search`), and the records that the tick maintains
//! (`fleet_count` and `backlog`).

mod backlog;
mod behind_page;
mod counts;
mod filter;
mod fleet_count;
mod overview;
mod page_builder;
mod purge;
mod queries;
mod rollout_groups;
mod scan;
mod search;
mod selection;
mod site_details;
mod system_health;

pub(crate) use backlog::update_backlog;
pub use counts::SiteCounts;
pub use filter::StatusFilter;
pub(crate) use fleet_count::advance_fleet_count;
pub(crate) use overview::count_rows;
pub use overview::{Headline, StatusOverview};
pub(crate) use purge::purge_directory_item;
pub(crate) use queries::MAX_HISTORY_LIMIT;
pub use queries::{DEFAULT_HISTORY_LIMIT, StatusQueries};
pub use site_details::{PipelineStage, SiteDetails};
pub use system_health::{SourceHealth, SweepHealth, SystemHealth, WorkerHealth};
