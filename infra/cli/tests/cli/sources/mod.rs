//! Sources other than GitHub: the real Gitea, the real `git http-backend` and the fake GitLab.

mod colliding_ids;
mod fast_polling;
mod lifecycle;
mod preview_comment;
pub mod remote;
pub mod scenario;
