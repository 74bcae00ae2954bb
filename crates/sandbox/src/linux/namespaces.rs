//! The user and network namespaces that all commands of a session share, so that one can reach a server that
//! another started.
//!
//! A short-lived child creates them. It shares this process's descriptors, so those that it opens keep the
//! namespaces alive after it has gone.

#![expect(unsafe_code)]

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::path::Path;

use libc::{c_int, pid_t};

use crate::process::sys::{self, check, open, prctl};

#[derive(Debug)]
pub(super) struct Namespaces {
    user: OwnedFd,
    /// `None` if commands share the machine's network.
    network: Option<OwnedFd>,
}

/// What the child opened, in the order of the fields above, and then an error number. -1 stands for none.
type Opened = [RawFd; 3];

impl Namespaces {
    pub(super) fn create(has_own_network: bool) -> io::Result<Self> {
        let failed = |error: io::Error| io::Error::new(error.kind(), format!("creating namespaces: {error}"));
        let (mut reader, mut writer) = io::pipe()?;
        let network = if has_own_network { libc::CLONE_NEWNET } else { 0 };
        let child = fork_into(libc::CLONE_NEWUSER | libc::CLONE_FILES | network).map_err(failed)?;
        if child == 0 {
            let mut opened = [-1; 3];
            if let Err(error) = open_inside(has_own_network, &mut opened) {
                opened[2] = error.raw_os_error().unwrap_or(libc::EINVAL);
            }
            if writer.write_all(opened.map(RawFd::to_ne_bytes).as_flattened()).is_ok() {
                // SAFETY: takes no pointers. The child must stay until its ids have been mapped.
                unsafe { libc::kill(libc::getpid(), libc::SIGSTOP) };
            }
            sys::exit();
        }
        wait_until_stopped(child).map_err(failed)?;
        let mut bytes = [[0; size_of::<RawFd>()]; 3];
        let read = reader.read_exact(bytes.as_flattened_mut());
        let mapped = map_ids(child);
        // SAFETY: takes no pointers. The child is not reaped yet, so its id names no other process.
        unsafe { libc::kill(child, libc::SIGKILL) };
        sys::reap(child);
        read?;
        let [descriptors @ .., error] = bytes.map(RawFd::from_ne_bytes);
        // SAFETY: the child opened these in the table that it shared, and nothing else owns them.
        let [user, network] = descriptors.map(|raw| (raw >= 0).then(|| unsafe { OwnedFd::from_raw_fd(raw) }));
        let user = user.filter(|_| error < 0).ok_or_else(|| failed(io::Error::from_raw_os_error(error)))?;
        mapped.map_err(|error| io::Error::new(error.kind(), format!("mapping user ids: {error}")))?;
        Ok(Self { user, network })
    }

    /// Opens a socket on the private loopback, whose connections Bowline can answer from outside.
    pub(super) fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        self.network.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let (mut reader, mut writer) = io::pipe()?;
        let child = fork_into(libc::CLONE_FILES)?;
        if child == 0 {
            let listener = self.enter().and_then(|()| TcpListener::bind(address));
            let error_number = |error: io::Error| -error.raw_os_error().unwrap_or(libc::EINVAL);
            // If this fails, the parent finds the pipe empty.
            _ = writer.write_all(&listener.map_or_else(error_number, IntoRawFd::into_raw_fd).to_ne_bytes());
            sys::exit();
        }
        sys::reap(child);
        drop(writer);
        let mut bytes = [0; size_of::<RawFd>()];
        reader.read_exact(&mut bytes)?;
        match RawFd::from_ne_bytes(bytes) {
            error @ ..0 => Err(io::Error::from_raw_os_error(-error)),
            // SAFETY: the child opened it in the table that it shared, and nothing else owns it.
            raw => Ok(unsafe { TcpListener::from_raw_fd(raw) }),
        }
    }

    /// Moves this process, which must have one thread, into the namespaces. It does not allocate.
    pub(super) fn enter(&self) -> io::Result<()> {
        for namespace in [&self.user].into_iter().chain(&self.network) {
            // SAFETY: takes no pointers.
            check(unsafe { libc::setns(namespace.as_raw_fd(), 0) })?;
        }
        Ok(())
    }
}

/// Forks, with these flags of `clone`. The child may only make system calls.
pub(super) fn fork_into(flags: c_int) -> io::Result<pid_t> {
    let flags = (flags | libc::SIGCHLD) as usize;
    // SAFETY: with no new stack and no shared memory this is `fork`.
    check(unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) })
        .map(|pid| pid as pid_t)
}

/// Runs in the child, and so does not allocate.
fn open_inside(has_own_network: bool, opened: &mut Opened) -> io::Result<()> {
    prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize)?;
    // The id maps of a process that is not dumpable belong to root.
    prctl(libc::PR_SET_DUMPABLE, 1)?;
    opened[0] = open(c"/proc/self/ns/user", libc::O_RDONLY)?.into_raw_fd();
    if has_own_network {
        opened[1] = open(c"/proc/self/ns/net", libc::O_RDONLY)?.into_raw_fd();
        start_loopback()?;
    }
    Ok(())
}

fn start_loopback() -> io::Result<()> {
    // SAFETY: the new descriptor has no other owner, and `request` is a valid `ifreq` on the stack.
    unsafe {
        let socket = OwnedFd::from_raw_fd(check(libc::socket(
            libc::AF_INET,
            libc::SOCK_DGRAM | libc::SOCK_CLOEXEC,
            0,
        ))?);
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

/// Fails if the child ends instead, and has then reaped it.
fn wait_until_stopped(child: pid_t) -> io::Result<()> {
    let mut status = 0;
    loop {
        // SAFETY: `status` outlives the call.
        match check(unsafe { libc::waitpid(child, &mut status, libc::WUNTRACED) }) {
            Ok(_) if libc::WIFSTOPPED(status) => return Ok(()),
            Ok(_) => return Err(io::Error::other("the process that creates them was killed")),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Maps user and group ids to the same numbers inside. Only a privileged process may map all of them, so any
/// other maps its own.
fn map_ids(child: pid_t) -> io::Result<()> {
    // SAFETY: neither call has preconditions.
    let own_ids = unsafe { [("uid_map", libc::geteuid()), ("gid_map", libc::getegid())] };
    let process = Path::new("/proc").join(child.to_string());
    for (file, own) in own_ids {
        let identity = |line: &str| {
            let mut fields = line.split_whitespace();
            let first = fields.next()?;
            let count = fields.nth(1)?;
            Some(format!("{first} {first} {count}\n"))
        };
        let all: String = std::fs::read_to_string(Path::new("/proc/self").join(file))?
            .lines()
            .filter_map(identity)
            .collect();
        if std::fs::write(process.join(file), all).is_err() {
            std::fs::write(process.join("setgroups"), "deny")?;
            std::fs::write(process.join(file), format!("{own} {own} 1\n"))?;
        }
    }
    Ok(())
}
