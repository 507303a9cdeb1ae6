//! The first screen: the headline, the health of sources and workers, and the sites.

mod chart;
mod filters;
mod health;
mod screen;

pub(super) use health::render_sweep_button;
pub(super) use screen::show_overview;
