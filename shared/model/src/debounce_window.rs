//! A trailing debounce with a maximum wait.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// In each constructor, `current` is the window that is already open, if any.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DebounceWindow {
    #[serde(rename = "opened")]
    pub opened_at: Timestamp,
    #[serde(rename = "fires")]
    pub fires_at: Timestamp,
    /// Further changes do not postpone `fires_at`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_urgent: bool,
}

impl DebounceWindow {
    /// The window after one more change.
    pub fn extend(current: Option<Self>, debounce: Duration, max_wait: Duration, now: Timestamp) -> Self {
        if let Some(window) = current
            && window.is_urgent
        {
            return window;
        }
        let opened_at = current.map_or(now, |window| window.opened_at);
        Self { opened_at, fires_at: (now + debounce).min(opened_at + max_wait), is_urgent: false }
    }

    /// A window that fires at `now`, unless a further change extends it.
    pub fn flush(current: Option<Self>, now: Timestamp) -> Self {
        match current {
            Some(window) => Self { fires_at: now, ..window },
            None => Self { opened_at: now, fires_at: now, is_urgent: false },
        }
    }

    /// A window that fires at `now`, and that no further change extends.
    pub fn flush_urgently(current: Option<Self>, now: Timestamp) -> Self {
        Self { is_urgent: true, ..Self::flush(current, now) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extend_at(current: Option<DebounceWindow>, second: i64) -> DebounceWindow {
        DebounceWindow::extend(current, Duration::from_secs(5), Duration::from_secs(8), Timestamp::constant(second, 0))
    }

    #[test]
    fn changes_postpone_the_window_up_to_max_wait() {
        let first = extend_at(None, 0);
        let second = extend_at(Some(first), 2);
        let third = extend_at(Some(second), 6);
        assert_eq!([first, second, third].map(|window| window.fires_at.as_second()), [5, 7, 8]);
    }

    #[test]
    fn urgent_window_is_not_postponed() {
        let urgent = DebounceWindow::flush_urgently(Some(extend_at(None, 0)), Timestamp::constant(1, 0));
        assert_eq!(extend_at(Some(urgent), 2).fires_at.as_second(), 1);
    }
}
