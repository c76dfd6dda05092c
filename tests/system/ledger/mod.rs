//! The ledger, the leaderboard and `verify`.

mod booking;
mod exchange;
mod leaderboard;
mod reads;
mod redis_faults;
mod splits;
mod verify;
