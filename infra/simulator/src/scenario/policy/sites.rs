//! The sites of the policy phase.

use fastrand::Rng;
use jiff::Timestamp;

use crate::checker::{CheckRule, PolicySpec, SiteSpec, UPSTREAM_SITE};
use crate::simulation::{BUILD_TIMEOUT, JENKINS_TARGET, format_site};

pub const REPOS: [&str; 2] = ["acme/docs", "acme/shop"];
pub const CHECK_NAMES: [&str; 2] = ["build", "test"];

#[derive(Clone, Copy, PartialEq)]
enum Confirmation {
    Response,
    Callback,
    Run,
}

pub struct Site {
    pub name: &'static str,
    /// The site follows all of `REPOS`, and otherwise the first.
    pub is_pattern: bool,
    pub policy: PolicySpec,
    /// A reconfiguration switches these keys off and on.
    full_policy: PolicySpec,
    confirmation: Confirmation,
    debounce_seconds: u32,
}

pub fn generate_sites(rng: &mut Rng) -> Vec<Site> {
    let none = PolicySpec::default();
    let build_check = CheckRule::Named(&CHECK_NAMES[..1]);
    let staging = PolicySpec { checks: build_check, has_auto_rollback: rng.bool(), ..none };
    let production = PolicySpec {
        checks: if rng.bool() { CheckRule::Named(&CHECK_NAMES) } else { CheckRule::None },
        has_promotion: true,
        has_approval: rng.bool(),
        has_freeze: rng.bool(),
        has_auto_rollback: rng.bool(),
        ..none
    };
    let docs = PolicySpec {
        checks: CheckRule::All,
        has_skip_marker: true,
        has_freeze: rng.bool(),
        has_auto_rollback: true,
        ..none
    };
    let releases = PolicySpec {
        follows_tags: true,
        checks: if rng.bool() { build_check } else { CheckRule::None },
        has_auto_rollback: rng.bool(),
        ..none
    };
    let create_site = |(name, is_pattern, policy)| Site {
        name,
        is_pattern,
        policy,
        full_policy: policy,
        confirmation: [Confirmation::Response, Confirmation::Callback, Confirmation::Run][rng.usize(..3)],
        debounce_seconds: [0, 2, 20][rng.usize(..3)],
    };
    [
        (UPSTREAM_SITE, true, staging),
        ("production", true, production),
        ("docs", false, docs),
        ("releases", false, releases),
    ]
    .map(create_site)
    .into()
}

impl Site {
    /// Removes the whole policy, restores it, or switches one key.
    pub fn change_policy(&mut self, rng: &mut Rng) {
        let (policy, full) = (&mut self.policy, self.full_policy);
        match rng.u32(..8) {
            _ if *policy != full && rng.bool() => *policy = full,
            0..3 => *policy = PolicySpec { follows_tags: full.follows_tags, ..PolicySpec::default() },
            3 => policy.checks = if policy.checks == CheckRule::None { CheckRule::All } else { CheckRule::None },
            4 => policy.has_approval ^= true,
            5 => policy.has_auto_rollback ^= true,
            6 if full.has_promotion => policy.has_promotion ^= true,
            // A freeze of the required site would postpone the convergence of its dependent.
            _ if self.name != UPSTREAM_SITE => policy.has_freeze ^= true,
            _ => policy.has_skip_marker ^= true,
        }
    }

    pub fn format_table(&self, source: &str) -> String {
        let timeout = BUILD_TIMEOUT.as_secs();
        let confirmation = match self.confirmation {
            Confirmation::Response => String::new(),
            Confirmation::Callback => format!("confirm = {{ by = 'callback', timeout = '{timeout}s' }}"),
            Confirmation::Run => format!("{JENKINS_TARGET}\nconfirm = {{ by = 'run', timeout = '{timeout}s' }}"),
        };
        // The statuses of the required site are among the check results that every site reads.
        let report = if self.name == UPSTREAM_SITE { "report.as = 'status'" } else { "" };
        let keys = format!(
            "source = '{source}'\nfirst_sight = 'deploy'\ndebounce = '{}s'\nmax_wait = '40s'\n\
             retry = {{ attempts = 3, first_delay = '5s', max_delay = '1m' }}\n{confirmation}\n{report}\n{}",
            self.debounce_seconds,
            self.policy.format_keys()
        );
        format_site(self.name, if self.is_pattern { "acme/*" } else { REPOS[0] }, &keys)
    }

    /// `None` if builds are asynchronous: a build that outlasts its timeout overwrites a newer one for a while.
    pub fn build_spec(&self) -> Option<SiteSpec> {
        (self.confirmation == Confirmation::Response).then(|| SiteSpec {
            name: self.name.into(),
            host: "builder.invalid",
            prefixes: Vec::new(),
            has_entities: false,
            is_pattern: self.is_pattern,
            emptied_at: Timestamp::MIN,
            tracked_since: Timestamp::MIN,
        })
    }
}
