//! Stands between the roles and PostgreSQL, as PgBouncer would, and lets one statement through at a time.
//!
//! A statement is over when it is answered or when it waits for a lock. Two waiters that woke together would
//! race, so only one really waits. A later one is taken back, as if still on its way, until a transaction ends.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::backend::Backend;
use super::clock;
use super::database::{self, Database};
use super::process::Name;
use super::requests::{Request, Requests};
use super::trace::Trace;

/// Signed in, and ready for a query.
const WELCOME: &[u8] = b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I";
/// In real time, before the server is asked whether a statement waits. No decision depends on it.
const PATIENCE: Duration = Duration::from_millis(2);

pub type LinkId = u32;

/// A role's connection.
struct Link {
    owner: Name,
    socket: UnixStream,
    welcomed: bool,
    requests: Requests,
    request: Option<Request>,
    /// A reply was lost, and so are all that follow it.
    silent: bool,
    /// While it has a statement or a transaction under way.
    backend: Option<Backend>,
    /// Those that hold what its request needs.
    blockers: Vec<LinkId>,
    answered_at: Duration,
}

/// A statement that may go next.
pub struct Pending {
    pub link: LinkId,
    pub owner: Name,
    pub commits: bool,
}

pub struct Pooler<'a> {
    pub database: &'a mut Database,
    listener: &'a UnixListener,
    links: BTreeMap<LinkId, Link>,
    last_link: LinkId,
    waiter: Option<LinkId>,
    /// The processes that have something new to read.
    pub stirred: BTreeSet<Name>,
}

impl<'a> Pooler<'a> {
    pub fn new(database: &'a mut Database, listener: &'a UnixListener) -> Self {
        while listener.accept().is_ok() {}
        Self { database, listener, links: BTreeMap::new(), last_link: 0, waiter: None, stirred: BTreeSet::new() }
    }

    /// Call it after a process has run: whatever is new is that one's.
    pub fn hear(&mut self, owner: Name, trace: &mut Trace) -> Result<()> {
        while let Ok((socket, _)) = self.listener.accept() {
            socket.set_nonblocking(true)?;
            let (welcomed, requests, request, silent, backend, blockers, answered_at) = Default::default();
            self.last_link += 1;
            let link = Link { owner, socket, welcomed, requests, request, silent, backend, blockers, answered_at };
            self.links.insert(self.last_link, link);
            self.stirred.insert(owner);
        }
        for id in self.links_of(owner) {
            let link = self.link(id);
            let read = link.socket.read_to_end(&mut link.requests.received);
            if !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                self.cut(id, trace)?;
            } else if !link.welcomed && !std::mem::take(&mut link.requests.received).is_empty() {
                link.welcomed = true;
                link.socket.write_all(WELCOME)?;
                self.stirred.insert(owner);
            } else if link.request.is_none() {
                link.request = link.requests.take();
            }
        }
        Ok(())
    }

    pub fn pending(&self) -> impl Iterator<Item = Pending> {
        self.links.iter().filter(|(_, link)| link.blockers.is_empty()).filter_map(|(&id, link)| {
            Some(Pending { link: id, owner: link.owner, commits: link.request.as_ref()?.sql.ends_with("COMMIT") })
        })
    }

    /// Unless `answered`, the statement takes effect and its reply is lost.
    pub fn execute(&mut self, id: LinkId, answered: bool, trace: &mut Trace) -> Result<()> {
        self.database.catch_up_with_clock()?;
        let evicts = self.link(id).request.as_ref().is_some_and(|request| request.sql.contains("pg_stat_activity"));
        if evicts {
            self.show_activity()?;
        }
        let mut backend = self.link(id).backend.take().map_or_else(|| self.database.take(), Ok)?;
        if self.waiter.is_some() && backend.in_transaction && !backend.aborted {
            backend.query("SAVEPOINT unsent")?;
        }
        let link = self.link(id);
        backend.send(&link.request.as_ref().expect("it was pending").bytes)?;
        link.backend = Some(backend);
        if self.follow(id, answered, trace)? {
            self.wake_those_behind(id, trace)?;
        }
        if evicts {
            for victim in
                self.database.query("SELECT pid FROM simulated.pg_stat_activity WHERE terminated ORDER BY 1")?
            {
                trace.note(self.link(victim.parse()?).owner, "is evicted", &victim);
                self.cut(victim.parse()?, trace)?;
            }
        }
        Ok(())
    }

    /// Closes a connection, and rolls its transaction back.
    pub fn cut(&mut self, id: LinkId, trace: &mut Trace) -> Result<()> {
        let Some(link) = self.links.remove(&id) else { return Ok(()) };
        self.stirred.insert(link.owner);
        let Some(mut backend) = link.backend else { return Ok(()) };
        self.database.catch_up_with_clock()?;
        if self.waiter.take_if(|waiter| *waiter == id).is_some() {
            self.database.cancel(&mut backend)?;
        }
        self.database.give_back(backend)?;
        self.wake_those_behind(id, trace)
    }

    pub fn cut_off(&mut self, owner: Name, trace: &mut Trace) -> Result<()> {
        self.links_of(owner).into_iter().try_for_each(|id| self.cut(id, trace))
    }

    /// Ends every connection, and lets no further statement through.
    pub fn close(mut self, trace: &mut Trace) -> Result<()> {
        let ids: Vec<_> = self.waiter.into_iter().chain(self.links.keys().copied()).collect();
        ids.into_iter().try_for_each(|id| self.cut(id, trace))
    }

    fn link(&mut self, id: LinkId) -> &mut Link {
        self.links.get_mut(&id).expect("it is open")
    }

    fn links_of(&self, owner: Name) -> Vec<LinkId> {
        self.links.iter().filter(|(_, link)| link.owner == owner).map(|(id, _)| *id).collect()
    }

    /// Follows a statement until it is answered or waits. Returns whether that may have freed locks.
    fn follow(&mut self, id: LinkId, answered: bool, trace: &mut Trace) -> Result<bool> {
        let mut backend = self.link(id).backend.take().expect("it was sent on one");
        let others = self.links.iter().filter_map(|(id, link)| Some((link.backend.as_ref()?.pid.clone(), *id)));
        let others: BTreeMap<_, _> = others.collect();
        let reply = loop {
            if let Some(reply) = backend.reply((!others.is_empty()).then_some(PATIENCE))? {
                break reply;
            }
            let pids = self.database.query(&format!("SELECT unnest(pg_catalog.pg_blocking_pids({}))", backend.pid))?;
            let blockers: BTreeSet<_> = pids.iter().filter_map(|pid| others.get(pid).copied()).collect();
            if !blockers.is_empty() {
                return self.block(id, backend, Vec::from_iter(blockers), trace).map(|()| false);
            }
        };
        self.waiter.take_if(|waiter| *waiter == id);
        let link = self.link(id);
        let (owner, request) = (link.owner, link.request.take().expect("it was sent"));
        trace.note(owner, "runs", format_args!("on {id}: {} ({} bytes back)", request.summary(), reply.len()));
        (link.answered_at, link.blockers) = (clock::now(), Vec::new());
        // What was sent behind it is on its way, whether or not its sender hears of this one.
        (link.request, link.silent) = (link.requests.take(), link.silent || !answered);
        if !link.silent {
            // A waiter can be woken by the end of its own process.
            link.socket
                .write_all(request.answer(&reply))
                .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
            self.stirred.insert(owner);
        }
        let freed = !backend.in_transaction || backend.aborted || request.sql.contains("COMMIT AND CHAIN");
        self.keep(id, backend)?;
        Ok(freed)
    }

    fn keep(&mut self, id: LinkId, backend: Backend) -> Result<()> {
        if !backend.in_transaction && self.waiter != Some(id) {
            return self.database.give_back(backend);
        }
        self.link(id).backend = Some(backend);
        Ok(())
    }

    fn block(&mut self, id: LinkId, mut backend: Backend, blockers: Vec<LinkId>, trace: &mut Trace) -> Result<()> {
        if *self.waiter.get_or_insert(id) != id {
            self.database.cancel(&mut backend)?;
            if backend.in_transaction {
                backend.query("ROLLBACK TO unsent")?;
            }
        }
        self.keep(id, backend)?;
        let link = self.link(id);
        let sql = link.request.as_ref().expect("it was sent").summary();
        if link.blockers != blockers {
            trace.note(link.owner, "waits for a lock", format_args!("on {id}, behind {blockers:?}: {sql}"));
        }
        link.blockers.clone_from(&blockers);
        // There was no cycle before, so any that there is now passes through this link.
        let mut ahead = blockers;
        while let Some(other) = ahead.pop() {
            ensure!(other != id, "a deadlock closes with: {sql}");
            ahead.extend(self.links.get(&other).into_iter().flat_map(|link| &link.blockers));
        }
        Ok(())
    }

    fn wake_those_behind(&mut self, freed: LinkId, trace: &mut Trace) -> Result<()> {
        let woken = self.waiter.filter(|waiter| self.links[waiter].blockers.contains(&freed));
        // The waiter's place in the queue for a row may have been all that was in another's way.
        for link in self.links.values_mut().filter(|link| woken.is_some() || link.blockers.contains(&freed)) {
            link.blockers.clear();
        }
        woken.map_or(Ok(()), |waiter| self.follow(waiter, true, trace).map(drop))
    }

    fn show_activity(&mut self) -> Result<()> {
        let row = |(id, link): (&LinkId, &Link)| {
            let wait = if link.blockers.is_empty() { "Client" } else { "Lock" };
            let since = database::micros(link.answered_at);
            format!("({id}, '{wait}', to_timestamp({since} / 1e6), ARRAY{:?}::integer[])", link.blockers)
        };
        let rows = Vec::from_iter(self.links.iter().map(row)).join(", ");
        let show =
            format!("DELETE FROM simulated.pg_stat_activity; INSERT INTO simulated.pg_stat_activity VALUES {rows}");
        self.database.query(&show).map(drop)
    }
}
