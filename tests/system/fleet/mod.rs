//! The main job: bars go in, strategies run on several workers, and fills come out.

mod bench;
mod broker;
mod disputes;
mod input;
mod neighbours;
mod results;
mod schema;
mod stuck;

use picket_samples::SMA_CROSS;
