//! What `/proc` says about a process.

use std::fs;

/// The fields of `/proc/PID/stat` after the name, starting with the state.
pub fn stat(pid: u32) -> Option<Vec<String>> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit_once(") ")?.1.split(' ').map(String::from).collect())
}

/// False for a process that has exited, even if nobody has collected its status.
pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|fields| fields[0] != "Z")
}

/// Alive, and not stopped by a signal.
pub fn is_running(pid: u32) -> bool {
    stat(pid).is_some_and(|fields| !matches!(fields[0].as_str(), "Z" | "T" | "t"))
}

/// Each live process and its parent, at one moment.
pub struct Tree(Vec<(u32, u32)>);

impl Tree {
    pub fn read() -> Self {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let parents = entries.filter_map(|entry| {
            let child = entry.file_name().to_str()?.parse().ok()?;
            Some((child, stat(child).filter(|fields| fields[0] != "Z")?[1].parse().ok()?))
        });
        Self(parents.collect())
    }

    /// Children, their children, and so on.
    pub fn descendants(&self, pid: u32) -> Vec<u32> {
        let mut family = vec![pid];
        let mut next = 0;
        while let Some(&member) = family.get(next) {
            family.extend(self.0.iter().filter(|(_, parent)| *parent == member).map(|(child, _)| child));
            next += 1;
        }
        family.split_off(1)
    }
}

pub fn descendants(pid: u32) -> Vec<u32> {
    Tree::read().descendants(pid)
}

/// Resident memory that is not backed by a file, in bytes.
pub fn anonymous_memory(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status_bytes(&status, "RssAnon:")
}

/// A size from the text of `/proc/PID/status`.
pub fn status_bytes(status: &str, field: &str) -> Option<u64> {
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}
