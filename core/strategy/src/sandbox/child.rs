//! The sandbox process. It holds nothing but caches, so the parent can replace it at any time.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::rc::Rc;

use nix::sys::signal::{SigSet, Signal};
use picket_trading::{Columns, Listing, Moment, ScriptHash, StreamBar, StreamId};
use serde::de::DeserializeOwned;

use super::confine;
use super::wire::{self, CHILD_ARGUMENT, Reply, Request};
use crate::allowance::Meter;
use crate::language::{Scripts, load};
use crate::library::Ranges;
use crate::market::Market;
use crate::step::{Caches, step};
use crate::{Allowance, Library, LibraryError, Script, guard, script_hash};

/// The parser recurses, and a script of the largest size can be nothing but brackets.
const STACK_BYTES: usize = 256 << 20;
const FLUSH_BYTES: usize = 64 << 10;

/// Never returns in a process that was started as a sandbox. Call it first in `main`.
pub fn serve_if_sandbox() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != CHILD_ARGUMENT) {
        return;
    }
    std::panic::set_hook(Box::new(|panic| {
        guard::blame_script();
        give_up(panic.to_string())
    }));
    let served = confine::prepare().and_then(|()| {
        // Ctrl-C reaches the whole process group, but it is for the parent to say when work ends.
        SigSet::from_iter([Signal::SIGPROF, Signal::SIGINT]).thread_block()?;
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)?.join().unwrap_or(Ok(()))
    });
    give_up(served.err().map(|error| error.to_string()).unwrap_or_default())
}

fn give_up(reason: String) -> ! {
    let mut out = io::stdout();
    _ = guard::uninterrupted(|| {
        wire::send(&mut out, &mut Vec::new(), &Reply::Broken(reason)).and_then(|()| out.flush())
    });
    guard::exit()
}

/// Ends when the parent closes its end of the socket, or dies.
fn serve() -> io::Result<()> {
    let parent = Parent(Rc::new(io::stdin().as_fd().try_clone_to_owned()?.into()));
    guard::watch(wire::GUARDS_VOICE)?;
    confine::seal()?;
    let (scripts, market) = (Scripts::new(Box::new(parent.clone())), Market::new(Box::new(parent.clone())));
    let mut caches = Caches { scripts, market, chunks: Default::default() };
    let mut socket = &*parent.0;
    loop {
        let mut replies = Vec::new();
        match wire::receive(&mut socket)? {
            Request::Compile(source, params) => {
                guard::expect_rerun(false);
                let compiled = load(&source).map(|loaded| {
                    let (names, values): (Vec<_>, Vec<_>) =
                        params.unwrap_or_else(|| loaded.defaults.clone()).into_iter().unzip();
                    let (bars, is_compiled) = (loaded.needs(&names, &values).bars, loaded.routine.is_some());
                    let (defaults, obstacles) = (loaded.defaults, loaded.obstacles);
                    (Script { hash: script_hash(&source), defaults, is_compiled, obstacles }, bars)
                });
                wire::append(
                    &mut replies,
                    &Reply::Compiled(compiled.map_err(|failure| (failure.line, failure.reason))),
                );
            }
            Request::Run { jobs, mut rules, upcoming } => {
                guard::expect_rerun(!rules.options.judge);
                caches.market.history.expect(&upcoming);
                let mut meter = Meter::new(rules.options.allowance.unwrap_or(Allowance::UNLIMITED));
                for job in jobs {
                    let stepped = step(&job, &mut rules, &mut meter, &mut caches).map_err(|error| {
                        io::Error::other(format!("the state of chunk {} cannot be read: {error}", job.chunk))
                    })?;
                    // Work that was costly should not be lost to a later script that ends the process.
                    let costly = !stepped.strikes.is_empty();
                    wire::append(&mut replies, &Reply::Stepped(Box::new(stepped)));
                    if costly || replies.len() > FLUSH_BYTES {
                        socket.write_all(&replies)?;
                        replies.clear();
                    }
                    caches.scripts.trim();
                }
            }
        }
        socket.write_all(&replies)?;
    }
}

#[derive(Clone)]
struct Parent(Rc<File>);

impl Parent {
    fn ask<T: DeserializeOwned>(&self, need: &Reply) -> Result<T, LibraryError> {
        let mut socket = &*self.0;
        Ok(guard::uninterrupted(|| {
            wire::send(&mut socket, &mut Vec::new(), need).and_then(|()| wire::receive(&mut socket))
        })?)
    }
}

impl Library for Parent {
    fn script(&mut self, hash: ScriptHash) -> Result<String, LibraryError> {
        self.ask(&Reply::NeedScript(hash))
    }

    fn listings(&mut self, streams: &[StreamId]) -> Result<Vec<Vec<Listing>>, LibraryError> {
        self.ask(&Reply::NeedListings(streams.to_vec()))
    }

    fn moments(&mut self, wanted: &Ranges) -> Result<Vec<Vec<Moment>>, LibraryError> {
        self.ask(&Reply::NeedMoments(wanted.to_vec()))
    }

    fn columns(&mut self, wanted: &Ranges) -> Result<Vec<Vec<Columns>>, LibraryError> {
        self.ask(&Reply::NeedColumns(wanted.to_vec()))
    }

    fn bars(&mut self, wanted: &Ranges) -> Result<Vec<Vec<StreamBar>>, LibraryError> {
        self.ask(&Reply::NeedBars(wanted.to_vec()))
    }
}
