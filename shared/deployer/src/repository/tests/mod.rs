mod binding;
mod branch_state;
mod fixtures;
mod pull_state;
mod repo_state;
mod stored_format;
