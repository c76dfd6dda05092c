//! The HTTP API and the commands that use it.

pub mod caller;
mod commands;
mod connections;
mod document;
pub mod events;
mod exits;
mod marks;
mod orders;
mod outages;
mod races;
mod refusals;
mod tokens;
