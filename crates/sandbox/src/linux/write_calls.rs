//! The system calls that create or write a file by its name, and how to read those names from a waiting thread.

use std::cell::Cell;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::c_long;

use crate::paths::follow_links_with;

/// The flags with which `open` can create or change a file.
pub(super) const WRITE_FLAGS: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;

/// What a call does to a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Creates or writes the file, through a symlink if it is one.
    Write,
    /// Makes an empty folder, a pipe or a socket.
    Create,
    /// Moves it or makes it a symlink, and so changes all that is below it too.
    Replace,
}

/// Where a call has a path. The numbers are those of its arguments.
#[derive(Clone, Copy)]
enum Argument {
    Path(usize),
    /// The descriptor of a folder, and in the next argument a path from there.
    PathAt(usize),
    SocketAddress(usize),
}

pub(super) struct WriteCall {
    pub number: c_long,
    /// The argument that holds the flags of `open`. Without [`WRITE_FLAGS`] the call only reads.
    pub flags: Option<usize>,
    /// Empty for a call after which paths no longer mean what they seem to.
    paths: &'static [(Argument, Change)],
}

const fn call(number: c_long, flags: Option<usize>, paths: &'static [(Argument, Change)]) -> WriteCall {
    WriteCall { number, flags, paths }
}

pub(super) const WRITE_CALLS: &[WriteCall] = {
    use Argument::{Path, PathAt, SocketAddress};
    use Change::{Create, Replace, Write};
    &[
        call(libc::SYS_openat, Some(2), &[(PathAt(0), Write)]),
        call(libc::SYS_openat2, None, &[(PathAt(0), Write)]),
        call(libc::SYS_truncate, None, &[(Path(0), Write)]),
        call(libc::SYS_mkdirat, None, &[(PathAt(0), Create)]),
        call(libc::SYS_mknodat, None, &[(PathAt(0), Create)]),
        call(libc::SYS_bind, None, &[(SocketAddress(1), Create)]),
        call(libc::SYS_symlinkat, None, &[(PathAt(1), Replace)]),
        call(libc::SYS_linkat, None, &[(PathAt(0), Write), (PathAt(2), Replace)]),
        call(libc::SYS_renameat2, None, &[(PathAt(0), Replace), (PathAt(2), Replace)]),
        call(libc::SYS_chroot, None, &[]),
        call(libc::SYS_open_tree, None, &[]),
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        call(RENAMEAT, None, &[(PathAt(0), Replace), (PathAt(2), Replace)]),
        #[cfg(target_arch = "x86_64")]
        call(libc::SYS_open, Some(1), &[(Path(0), Write)]),
        #[cfg(target_arch = "x86_64")]
        call(libc::SYS_creat, None, &[(Path(0), Write)]),
        #[cfg(target_arch = "x86_64")]
        call(libc::SYS_mkdir, None, &[(Path(0), Create)]),
        #[cfg(target_arch = "x86_64")]
        call(libc::SYS_mknod, None, &[(Path(0), Create)]),
        #[cfg(target_arch = "x86_64")]
        call(libc::SYS_symlink, None, &[(Path(1), Replace)]),
        #[cfg(target_arch = "x86_64")]
        call(libc::SYS_link, None, &[(Path(0), Write), (Path(1), Replace)]),
        #[cfg(target_arch = "x86_64")]
        call(libc::SYS_rename, None, &[(Path(0), Replace), (Path(1), Replace)]),
    ]
};

#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = libc::SYS_renameat;
/// The `libc` crate does not name it for every C library of this processor.
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;

/// The paths that a call is about to change, resolved as its thread sees them. An error means that they cannot be
/// told.
pub(super) fn changed_paths(thread: u32, request: &libc::seccomp_data) -> io::Result<Vec<(PathBuf, Change)>> {
    let number = c_long::from(request.nr);
    let call = WRITE_CALLS.iter().find(|call| call.number == number && !call.paths.is_empty());
    let call = call.ok_or(ErrorKind::Unsupported)?;
    let thread = Thread::open(thread)?;
    let arguments = &request.args;
    if number == libc::SYS_openat2 && u64::from_ne_bytes(thread.read(arguments[2])?) as u32 & WRITE_FLAGS == 0
    {
        return Ok(Vec::new());
    }
    let mut changed = Vec::new();
    for &(argument, change) in call.paths {
        let (folder, address) = match argument {
            Argument::Path(index) => (libc::AT_FDCWD, arguments[index]),
            Argument::PathAt(index) => (arguments[index] as i32, arguments[index + 1]),
            Argument::SocketAddress(index) => {
                let family = thread.read(arguments[index])?;
                if i32::from(u16::from_ne_bytes(family)) != libc::AF_UNIX {
                    continue;
                }
                (libc::AT_FDCWD, arguments[index].wrapping_add(family.len() as u64))
            }
        };
        let written = thread.read_path(address)?;
        let start = if written.is_absolute() { PathBuf::from("/") } else { thread.path_of(folder)? };
        let path = start.join(written);
        let resolved = match path.parent().zip(path.file_name()).filter(|_| change != Change::Write) {
            Some((parent, name)) => thread.follow_links(parent, &start)?.join(name),
            None => thread.follow_links(&path, &start)?,
        };
        changed.push((resolved, change));
    }
    Ok(changed)
}

/// A command's thread, as `/proc` shows it.
struct Thread {
    entry: PathBuf,
    memory: File,
}

impl Thread {
    fn open(id: u32) -> io::Result<Self> {
        let entry = PathBuf::from(format!("/proc/{id}"));
        Ok(Self { memory: File::open(entry.join("mem"))?, entry })
    }

    fn read<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.memory.read_exact_at(&mut bytes, address)?;
        Ok(bytes)
    }

    fn read_path(&self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = self.memory.read_at(&mut bytes, address)?;
        let text = CStr::from_bytes_until_nul(&bytes[..length]).map_err(io::Error::other)?;
        Ok(OsStr::from_bytes(text.to_bytes()).into())
    }

    fn path_of(&self, descriptor: i32) -> io::Result<PathBuf> {
        let link = if descriptor == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{descriptor}") };
        fs::read_link(self.entry.join(link))
    }

    /// `start` is a part of `path` that is known to hold no symlink.
    fn follow_links(&self, path: &Path, start: &Path) -> io::Result<PathBuf> {
        let failure = Cell::new(None);
        let resolved = follow_links_with(path, &|path| {
            let link = if start.starts_with(path) { Ok(None) } else { self.read_link(path) };
            link.inspect_err(|error| failure.set(Some(error.kind()))).ok().flatten()
        });
        failure.get().map_or(Ok(resolved), |kind| Err(kind.into()))
    }

    /// The text of the symlink that the thread finds at this path, if it finds one.
    fn read_link(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        let from_outside = match path.strip_prefix("/proc/self") {
            Ok(rest) => self.entry.join(rest),
            Err(_) => self.entry.join("root").join(path.strip_prefix("/").unwrap_or(path)),
        };
        // There a descriptor may name no file, as `pipe:[7]` does, and the thread may see more than this process.
        let is_in_proc = path.starts_with("/proc");
        match fs::read_link(from_outside) {
            Ok(text) if is_in_proc && text.is_relative() && text.as_os_str().as_bytes().contains(&b':') => {
                Ok(None)
            }
            Ok(text) => Ok(Some(text)),
            Err(error) => match error.kind() {
                ErrorKind::InvalidInput => Ok(None),
                ErrorKind::NotFound | ErrorKind::NotADirectory if !is_in_proc => Ok(None),
                _ => Err(error),
            },
        }
    }
}
