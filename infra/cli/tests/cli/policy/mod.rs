//! Deploy policy through the built command: on the real Gitea, on the real `git http-backend` and on the fake GitHub.

mod gates;
mod github;
mod hosts;
mod promotion;
mod releases;
