//! The main job: bars go in, strategies run on several workers, and fills come out.

mod bench;
mod broker;
mod disputes;
mod input;
mod results;
mod schema;

use picket_samples::SMA_CROSS;
