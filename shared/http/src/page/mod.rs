//! The console: server-rendered HTML and forms, with no build step and no external resources. Its one script adds live
//! updates. Its links are relative, so it works under any path prefix.

mod action_form;
mod actions;
mod assets;
mod components;
mod context;
mod document;
mod error;
mod layout;
mod links;
mod lists;
mod message;
mod navigation;
mod outcome;
mod overview;
mod parameters;
mod router;
mod session;
mod sign_in;
mod site;
mod site_table;

pub(crate) use router::create_page_router;
