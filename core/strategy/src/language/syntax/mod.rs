//! What can be told of a script before it runs: the bars that it needs, and how to work out
//! the sides of its crossings at earlier bars.

mod constants;
mod guess;
mod rewrite;
mod slice;
mod sources;
mod symbols;
mod text;
pub mod tree;
mod warm_up;

pub use self::constants::operator_of;
pub use self::rewrite::with_pasts;
pub use self::text::EARLIER;
pub use self::tree::{may_take_field, statements};
pub use self::warm_up::needs;
