//! Limits the requests of one sweep, so that the quota lasts until it resets.

use std::time::Duration;

use headsync_model::get_duration_between;
use jiff::Timestamp;

use crate::response::{Api, Quota};

/// Sweeps leave one part in this many of the REST quota to the workers, which read live pushes.
const RESERVE_DIVISOR: u32 = 5;

const QUOTA_WINDOW: Duration = Duration::from_hours(1);

/// What one sweep may use.
#[derive(Clone, Copy, Debug)]
pub struct RequestBudget {
    pub request_limit: u32,
    pub deadline: Timestamp,
    /// Determines how many sweeps share the remaining quota.
    pub sweep_interval: Duration,
}

impl RequestBudget {
    /// Half of the requests, and half of the time from `now` to the deadline.
    pub fn to_half(self, now: Timestamp) -> Self {
        Self {
            request_limit: self.request_limit.div_ceil(2),
            deadline: now + self.deadline.duration_since(now) / 2,
            ..self
        }
    }

    /// How many more requests to `api` a client may send after `request_count`.
    pub(crate) fn count_remaining_requests(
        self,
        api: Api,
        request_count: u32,
        usage: Option<QuotaUsage>,
        now: Timestamp,
    ) -> u32 {
        let remaining_count = self.request_limit.saturating_sub(request_count);
        let Some(QuotaUsage { first, latest }) = usage.filter(|usage| now < usage.latest.resets_at) else {
            return remaining_count;
        };

        // The first quarter of the quota may be used in a burst. The rest is shared evenly among the sweeps before
        // the reset. A 304 response does not lower `remaining`, so it does not count towards the share.
        let burst_count = latest.remaining.saturating_sub(latest.limit - latest.limit / 4);
        let reserved_count = if api == Api::Rest { latest.limit / RESERVE_DIVISOR } else { 0 };
        let time_to_reset = get_duration_between(now, latest.resets_at);
        let sweep_count = time_to_reset.div_duration_f64(self.sweep_interval).ceil().max(1.0) as u32;
        let share = first.remaining.saturating_sub(reserved_count).div_ceil(sweep_count);
        let used_count = first.remaining.saturating_sub(latest.remaining);
        remaining_count.min(burst_count.max(share.saturating_sub(used_count)))
    }
}

/// Optional requests may use only the first half of the quota.
pub(crate) fn has_spare_requests(quota: Quota, now: Timestamp) -> bool {
    quota.resets_at <= now || quota.remaining > quota.limit / 2
}

/// Whether `quota` lasts until it resets at its average rate of use, and has its reserve. A credential may be a tenth
/// ahead of that pace, because a sweep uses its share at once.
pub(crate) fn is_on_pace(quota: Quota, now: Timestamp) -> bool {
    let time_share = get_duration_between(now, quota.resets_at).div_duration_f64(QUOTA_WINDOW);
    let min_share = (0.9 * time_share).max(1.0 / f64::from(RESERVE_DIVISOR));
    quota.resets_at <= now || f64::from(quota.remaining) >= min_share * f64::from(quota.limit)
}

/// The quota in a client's first and latest responses since the quota last reset.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QuotaUsage {
    first: Quota,
    pub latest: Quota,
}

impl QuotaUsage {
    pub fn new(quota: Quota) -> Self {
        Self { first: quota, latest: quota }
    }

    pub fn record_quota(&mut self, quota: Quota) {
        if self.latest.resets_at != quota.resets_at {
            self.first = quota;
        }
        self.latest = quota;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const BUDGET: RequestBudget =
        RequestBudget { request_limit: 2000, deadline: Timestamp::MAX, sweep_interval: Duration::from_mins(1) };

    fn build_quota(remaining: u32, reset_minutes: u64) -> Quota {
        Quota { limit: 5000, remaining, resets_at: NOW + Duration::from_mins(reset_minutes) }
    }

    #[test]
    fn request_limit_applies_without_a_current_quota() {
        let expired_usage = QuotaUsage::new(build_quota(0, 0));
        assert_eq!(BUDGET.count_remaining_requests(Api::Rest, 30, None, NOW), 1970);
        assert_eq!(BUDGET.count_remaining_requests(Api::Rest, 30, Some(expired_usage), NOW), 1970);
    }

    #[test]
    fn first_quarter_of_the_quota_is_available_in_a_burst() {
        let usage = QuotaUsage::new(build_quota(5000, 60));
        assert_eq!(BUDGET.count_remaining_requests(Api::Rest, 0, Some(usage), NOW), 1250);
    }

    #[test]
    fn sweeps_share_the_quota_and_only_rest_has_a_reserve() {
        let mut usage = QuotaUsage::new(build_quota(3000, 10));
        usage.record_quota(build_quota(2950, 10));
        assert_eq!(BUDGET.count_remaining_requests(Api::Rest, 50, Some(usage), NOW), 150);
        assert_eq!(BUDGET.count_remaining_requests(Api::Graphql, 50, Some(usage), NOW), 250);
    }

    #[test]
    fn quota_is_on_pace_while_it_outlasts_the_window_and_has_its_reserve() {
        for (remaining, reset_minutes, expected) in
            [(4600, 60, true), (4000, 60, false), (2500, 30, true), (900, 1, false), (0, 0, true)]
        {
            assert_eq!(is_on_pace(build_quota(remaining, reset_minutes), NOW), expected, "{remaining}");
        }
    }

    #[test]
    fn usage_restarts_when_the_quota_resets() {
        let mut usage = QuotaUsage::new(build_quota(1000, 1));
        usage.record_quota(build_quota(3000, 10));
        assert_eq!(BUDGET.count_remaining_requests(Api::Rest, 0, Some(usage), NOW), 200);
    }
}
