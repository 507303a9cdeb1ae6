//! A warm checkout of a one-file change, and `git clone --depth 1` of the same commit from the same server.

use std::time::Instant;

use headsync_checkout::{CacheKey, CacheLimits, CheckoutCache, Revision, SubmoduleScope};
use headsync_fakes::{GitServer, format_file_change};
use headsync_source::CloneAccess;
use tokio::process::Command;

use crate::measurement::compute_percentile;

const REPO: &str = "acme/docs";
const FILE_COUNT: usize = 10_000;
const FILE_BYTES: usize = 1000;
const ROUND_COUNT: usize = 7;

pub async fn measure_checkout() {
    let server = GitServer::start().await.unwrap();
    server.create_repo(REPO).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut format_change = |index: usize| {
        let text: String = (0..FILE_BYTES).map(|_| random.alphanumeric()).collect();
        format_file_change(&format!("{}/{index}.md", index / 100), &text)
    };
    let first_commit = server.push(REPO, "main", &(0..FILE_COUNT).map(&mut format_change).collect::<String>()).unwrap();

    let directory = tempfile::tempdir().unwrap();
    let cache = CheckoutCache::new(&directory.path().join("cache"), CacheLimits::default());
    // The time includes the cleanup after the command.
    let time_checkout = async |commit: String| {
        let access = CloneAccess::new(&server.url.parse().unwrap(), REPO, None);
        let revision = Revision { access, commit: commit.try_into().unwrap(), submodules: SubmoduleScope::SameSource };
        let start = Instant::now();
        cache.check_out(CacheKey { name: REPO.into(), owner: None }, Some(revision)).await.unwrap().release().await;
        start.elapsed()
    };
    let cold_time = time_checkout(first_commit).await;

    let (mut warm_times, mut clone_times) = (Vec::new(), Vec::new());
    for round in 0..ROUND_COUNT {
        warm_times.push(time_checkout(server.push(REPO, "main", &format_change(round)).unwrap()).await);
        let mut clone = Command::new("git");
        clone.args(["clone", "--quiet", "--depth", "1", &server.get_repo_url(REPO), &round.to_string()]);
        clone.current_dir(directory.path()).env("GIT_CONFIG_GLOBAL", "/dev/null").env("no_proxy", "*");
        let start = Instant::now();
        assert!(clone.status().await.unwrap().success());
        clone_times.push(start.elapsed());
    }
    let [warm_time, clone_time] = [warm_times, clone_times].map(|mut times| compute_percentile(&mut times, 50));
    let speedup = clone_time.div_duration_f64(warm_time);
    println!("  {FILE_COUNT} files: cold checkout {cold_time:.2?}, warm {warm_time:.2?}, clone {clone_time:.2?}");
    println!("  a warm checkout is {speedup:.1} times as fast as `git clone --depth 1`");
    assert!(speedup >= 2.0, "a warm checkout must be at least twice as fast as a clone");
}
