//! Scripts in the real sandbox process, alone and in the fleet.

mod any_series;
mod authoring;
mod bad;
mod batching;
mod child;
mod compiled;
mod crossings;
mod fleet;
mod indicators;
mod language;
mod lifecycle;
mod own_names;
mod random_scripts;
mod rig;
mod warm_up;
