//! Flags that this process shares with its forks, so that a supervisor can read them after Bowline has died.

#![expect(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

pub(super) struct SharedFlags {
    start: *mut AtomicBool,
    count: usize,
}

// SAFETY: the memory holds only atomics, and belongs to this value until it is dropped.
unsafe impl Send for SharedFlags {}
// SAFETY: as above.
unsafe impl Sync for SharedFlags {}

impl SharedFlags {
    /// `count` must not be zero. All flags start unset.
    pub fn new(count: usize) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let sharing = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        // SAFETY: the kernel picks the address, so nothing that is in use is replaced.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), count, access, sharing, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { start: start.cast(), count })
    }

    pub fn set(&self, index: usize) {
        if let Some(flag) = self.all().get(index) {
            flag.store(true, Ordering::SeqCst);
        }
    }

    pub fn is_set(&self, index: usize) -> bool {
        self.all().get(index).is_some_and(|flag| flag.load(Ordering::SeqCst))
    }

    fn all(&self) -> &[AtomicBool] {
        // SAFETY: the mapping has `count` bytes, each of which is zero or one.
        unsafe { std::slice::from_raw_parts(self.start, self.count) }
    }
}

impl Drop for SharedFlags {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no reference to it is left.
        unsafe { libc::munmap(self.start.cast(), self.count) };
    }
}
