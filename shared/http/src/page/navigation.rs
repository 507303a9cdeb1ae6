//! The links to the console's sections. A link is shown only if the token may use its screen.

use maud::Markup;

use super::components::render_tabs;
use super::context::PageContext;
use super::links::HOME_URL;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Sites,
    DeadLetters,
    Windows,
    Events,
    Sources,
    Audit,
    Settings,
}

pub(super) fn render_navigation(page: &PageContext, current: Section) -> Markup {
    let links = [
        (Section::Sites, "Sites", HOME_URL, true),
        (Section::DeadLetters, "Dead letters", "dead-letters", page.is_permitted("list_dead_letters")),
        (Section::Windows, "Windows", "windows", page.is_permitted("list_windows")),
        (Section::Events, "Events", "events", page.is_permitted("list_events")),
        (Section::Sources, "Sources", "sources", page.is_permitted("list_installations")),
        (Section::Audit, "Audit log", "audit", page.is_permitted("list_audit_entries")),
        (Section::Settings, "Settings", "settings", page.session.principal.scope.is_unrestricted()),
    ];
    let allowed_links = links.into_iter().filter(|(.., is_allowed)| *is_allowed);
    let tabs = allowed_links.map(|(section, label, url, _)| (label.into(), url.into(), section == current));
    render_tabs("Sections", &tabs.collect::<Vec<_>>())
}
