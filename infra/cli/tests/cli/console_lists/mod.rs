//! Dead letters, windows, events and the settings, through the command, the API and the console.

mod browser;
mod dead_letters;
mod events;
mod settings;
