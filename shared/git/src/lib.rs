//! Any git remote as a [`headsync_source::Source`], through protocol v2 over HTTP.
//!
//! Heads and tags come from `ls-refs`. Commits, trees and archives come from a shallow `fetch` that is decoded in
//! memory, so neither a git binary nor a disk is needed. Start at [`Client`].

mod advertisement;
mod archive;
mod batch;
mod client;
mod error;
mod fetch;
mod history;
mod ls_refs;
mod pack;
mod packet;
mod remote;
mod tree;

pub use client::Client;

/// For the fuzzer: passes `body` to the parser of each response, and returns whether any accepted it.
#[doc(hidden)]
pub fn parse_response(body: &[u8]) -> bool {
    let is_pack_valid = |data| pack::Pack::parse(data, gix_hash::Kind::Sha1).is_ok();
    advertisement::Advertisement::parse(body).is_ok()
        | ls_refs::RefListing::parse(body, &[ls_refs::format_branch_ref("main")]).is_ok()
        | fetch::extract_pack(body).is_ok_and(|pack| pack.is_none_or(is_pack_valid))
}
