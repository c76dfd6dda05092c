//! What the operating system denies the child, should a script ever get past the interpreter.
#![allow(unsafe_code)]

use std::io;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Holds the stack, the caches and one script at its worst.
const ADDRESS_SPACE_BYTES: u64 = 2 << 30;

/// Must come before the first thread.
pub fn prepare() -> io::Result<()> {
    // Libraries in the parent may have opened sockets that outlive an exec.
    let names = std::fs::read_dir("/dev/fd")?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    for descriptor in names.iter().filter_map(|name| name.to_str()?.parse().ok()).filter(|number| *number > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    // Every call takes and frees a megabyte, which must not go back to the kernel each time.
    #[cfg(target_env = "gnu")]
    for (setting, value) in
        [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 8 << 20)]
    {
        // SAFETY: there is only one thread.
        unsafe { libc::mallopt(setting, value) };
    }
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    if cfg!(target_os = "linux") {
        let bytes = getrlimit(Resource::RLIMIT_AS)?.0.min(ADDRESS_SPACE_BYTES);
        setrlimit(Resource::RLIMIT_AS, bytes, bytes)?;
    }
    Ok(())
}

/// From here on the process can use its memory and the descriptors it has, and nothing else.
pub fn seal() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    filter().and_then(|filter| seccompiler::apply_filter_all_threads(&filter)).map_err(io::Error::other)?;
    Ok(())
}

#[cfg(target_os = "linux")]
fn filter() -> seccompiler::Result<seccompiler::BpfProgram> {
    use seccompiler::{SeccompAction, SeccompFilter};

    let allowed = [
        libc::SYS_read,
        libc::SYS_write,
        libc::SYS_brk,
        libc::SYS_mmap,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_mprotect,
        libc::SYS_madvise,
        libc::SYS_futex,
        libc::SYS_sched_yield,
        libc::SYS_rt_sigreturn,
        libc::SYS_rt_sigprocmask,
        libc::SYS_sigaltstack,
        libc::SYS_restart_syscall,
        // The interpreter times its compiler and seeds its hash tables. No script sees either.
        libc::SYS_clock_gettime,
        libc::SYS_getrandom,
        libc::SYS_exit,
        libc::SYS_exit_group,
    ];
    let rules = allowed.into_iter().map(|call| (call, Vec::new())).collect();
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    Ok(SeccompFilter::new(rules, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::File;
    use std::io::ErrorKind::PermissionDenied;
    use std::net::TcpListener;
    use std::os::unix::net::UnixStream;

    #[test]
    fn the_filter_refuses_files_and_sockets() {
        let attempts = || {
            let file = File::open("Cargo.toml");
            [file.err(), TcpListener::bind("127.0.0.1:0").err(), UnixStream::pair().err()]
                .map(|error| error.map(|error| error.kind()))
        };
        assert_eq!(attempts(), [None; 3]);
        let confined = std::thread::spawn(move || {
            seccompiler::apply_filter(&super::filter().unwrap()).unwrap();
            attempts()
        });
        assert_eq!(confined.join().unwrap(), [Some(PermissionDenied); 3]);
    }
}
