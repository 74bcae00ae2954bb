//! Has the kernel show Bowline each call by which a command creates or writes a file, before it takes effect.
//!
//! The command's first process installs a seccomp filter, and sends Bowline the descriptor on which the filter asks.
//! A thread answers there until the command's last process has ended.

#![expect(unsafe_code)]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::{io, mem};

use super::authorship::Authorship;
use super::seccomp::Filter;
use super::write_calls::changed_paths;
use crate::process::sys::check;

// The requests of `seccomp_unotify(2)`.
const RECEIVE: u32 = 0xC050_2100;
const SEND: u32 = 0xC018_2101;
const IS_VALID: u32 = 0x4008_2102;
const SET_FLAGS: u32 = 0x4008_2104;
const WAKE_ON_SAME_PROCESSOR: usize = 1;

/// The command's side.
pub(super) struct WriteListener {
    filter: Filter,
    channel: UnixStream,
    pub authorship: Arc<Authorship>,
}

impl WriteListener {
    /// Starts the thread that will answer. It ends by itself, also if no command starts.
    pub fn start(authorship: Arc<Authorship>) -> io::Result<Self> {
        let (channel, own_end) = UnixStream::pair()?;
        let recorded = authorship.clone();
        std::thread::Builder::new().name("command-writes".into()).spawn(move || {
            // Once the descriptor is closed, the command's writes fail, so none goes unseen.
            if let Err(error) = answer_all(&own_end, &recorded) {
                tracing::warn!(%error, "could not follow a command's writes");
            }
        })?;
        Ok(Self { filter: Filter::for_writes(), channel, authorship })
    }

    /// Runs in the command's process after `fork`, and does not allocate.
    pub fn install(&self) -> io::Result<()> {
        let Ok(listener) = self.filter.enforce_with_listener() else {
            // A process can have only one listener, and some containers have taken it.
            self.authorship.lose_track();
            return Ok(());
        };
        let mut message = DescriptorMessage::holding(listener.as_raw_fd());
        // SAFETY: the header describes `message`, which outlives the call.
        message
            .transfer(|header| check(unsafe { libc::sendmsg(self.channel.as_raw_fd(), header, 0) }))
            .map(drop)
    }
}

fn answer_all(channel: &UnixStream, authorship: &Authorship) -> io::Result<()> {
    let mut message = DescriptorMessage::holding(-1);
    // SAFETY: the header describes `message`, which outlives the call.
    let receive =
        |header: &mut _| unsafe { libc::recvmsg(channel.as_raw_fd(), header, libc::MSG_CMSG_CLOEXEC) };
    message.transfer(|header| until_uninterrupted(|| check(receive(header))))?;
    if message.descriptor < 0 {
        return Ok(());
    }
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    let listener = unsafe { OwnedFd::from_raw_fd(message.descriptor) };
    // SAFETY: takes no pointers. It only saves time, and kernels before 6.6 refuse it.
    unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS as _, WAKE_ON_SAME_PROCESSOR) };
    while wait_for_call(&listener)? {
        match answer_one(&listener, authorship) {
            // The calling thread was interrupted or killed meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            other => other?,
        }
    }
    Ok(())
}

/// Returns false once the command has no process left.
fn wait_for_call(listener: &OwnedFd) -> io::Result<bool> {
    let mut waiting = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // The kernel reports an error if a signal interrupts it as it looks for a call.
    while waiting.revents & !libc::POLLERR == 0 {
        // SAFETY: the pointer is to one `pollfd`.
        until_uninterrupted(|| check(unsafe { libc::poll(&mut waiting, 1, -1) }))?;
    }
    Ok(waiting.revents & libc::POLLIN != 0)
}

fn answer_one(listener: &OwnedFd, authorship: &Authorship) -> io::Result<()> {
    let listener = listener.as_raw_fd();
    // SAFETY: all zeros is a valid `seccomp_notif`.
    let mut call: libc::seccomp_notif = unsafe { mem::zeroed() };
    // SAFETY: the request takes a pointer to this structure.
    until_uninterrupted(|| check(unsafe { libc::ioctl(listener, RECEIVE as _, &raw mut call) }))?;
    let changed = changed_paths(call.pid, &call.data);
    let is_allowed = match changed {
        Ok(changed) => changed.into_iter().all(|(path, change)| authorship.admit(&path, change)),
        Err(error) => {
            until_uninterrupted(|| {
                // SAFETY: the request takes a pointer to a call's id.
                check(unsafe { libc::ioctl(listener, IS_VALID as _, &raw const call.id) })
            })?;
            tracing::debug!(%error, "could not tell which file a command writes");
            authorship.lose_track();
            true
        }
    };
    let answer = libc::seccomp_notif_resp {
        id: call.id,
        val: 0,
        error: if is_allowed { 0 } else { -libc::EROFS },
        flags: if is_allowed { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 },
    };
    // SAFETY: the request takes a pointer to this structure.
    until_uninterrupted(|| check(unsafe { libc::ioctl(listener, SEND as _, &raw const answer) })).map(drop)
}

fn until_uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            other => return other,
        }
    }
}

/// A control message that carries one descriptor over a Unix socket.
#[repr(C)]
struct DescriptorMessage {
    alignment: [usize; 0],
    header: libc::cmsghdr,
    descriptor: RawFd,
}

impl DescriptorMessage {
    fn holding(descriptor: RawFd) -> Self {
        // SAFETY: all zeros is a valid `cmsghdr`.
        let mut header: libc::cmsghdr = unsafe { mem::zeroed() };
        header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<RawFd>()) as _;
        header.cmsg_level = libc::SOL_SOCKET;
        header.cmsg_type = libc::SCM_RIGHTS;
        Self { alignment: [], header, descriptor }
    }

    /// Gives `call` the header with which to send or receive this message, along with one byte.
    fn transfer<T>(&mut self, call: impl FnOnce(&mut libc::msghdr) -> T) -> T {
        let mut byte = 0_u8;
        let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        // SAFETY: all zeros is a valid `msghdr`.
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        header.msg_iov = &raw mut data;
        header.msg_iovlen = 1;
        header.msg_control = std::ptr::from_mut(self).cast();
        header.msg_controllen = size_of::<Self>() as _;
        call(&mut header)
    }
}
