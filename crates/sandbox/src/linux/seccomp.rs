//! A system call filter for the escapes that neither namespaces nor Landlock prevent.

#![expect(unsafe_code)]

use std::io;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_int, sock_filter,
};

use crate::process::sys::check;

/// This processor's `AUDIT_ARCH` value.
pub(super) const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xC000_00B7)
} else if cfg!(target_arch = "riscv64") {
    Some(0xC000_00F3)
} else {
    None
};

// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const CALLING_CONVENTION: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
const SECOND_ARGUMENT: u32 = 24;

const FIRST_X32_CALL: u32 = 0x4000_0000;
const SOCKET_TYPE_MASK: u32 = 0xF;

pub(super) struct Filter(Vec<sock_filter>);

impl Filter {
    /// Without `unix_sockets`, a command can create only connected pairs of Unix sockets, which reach nothing
    /// else.
    pub(super) fn new(unix_sockets: bool) -> Self {
        let allow = statement(BPF_RET, libc::SECCOMP_RET_ALLOW);
        // Other calling conventions number their calls differently and would get past the filter, so they are
        // refused.
        let mut program = vec![
            load(CALLING_CONVENTION),
            jump(BPF_JEQ, ARCHITECTURE.unwrap_or(0), 1, 0),
            fail(libc::ENOSYS),
            load(NUMBER),
            jump(BPF_JGE, FIRST_X32_CALL, 0, 1),
            fail(libc::ENOSYS),
        ];
        // io_uring can open sockets without this filter, and the kernel's keyrings hold the person's
        // credentials.
        for call in [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key] {
            program.extend(when(call as u32, vec![fail(libc::ENOSYS)]));
        }
        let only = |mut checks: Vec<sock_filter>, values: &[c_int]| {
            checks.extend(values.iter().flat_map(|&value| when(value as u32, vec![allow])));
            checks.push(fail(libc::EACCES));
            checks
        };
        // Some other families, such as vsock, ignore network namespaces.
        let mut families = vec![libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        if unix_sockets {
            families.push(libc::AF_UNIX);
        }
        program.extend(when(libc::SYS_socket as u32, only(vec![load(FIRST_ARGUMENT)], &families)));
        if !unix_sockets {
            let kind = vec![load(SECOND_ARGUMENT), statement(BPF_ALU | BPF_AND, SOCKET_TYPE_MASK)];
            program.extend(when(
                libc::SYS_socketpair as u32,
                only(kind, &[libc::SOCK_STREAM, libc::SOCK_SEQPACKET]),
            ));
        }
        program.push(allow);
        Self(program)
    }

    pub(super) fn enforce(&self) -> io::Result<()> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // SAFETY: `program` describes the vector, which the kernel only reads.
        check(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) })
            .map(drop)
    }
}

/// Runs `body`, which must return, if the loaded word is `value`.
fn when(value: u32, mut body: Vec<sock_filter>) -> Vec<sock_filter> {
    body.insert(0, jump(BPF_JEQ, value, 0, body.len() as u8));
    body
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn fail(error: c_int) -> sock_filter {
    statement(BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32)
}

fn statement(code: u32, value: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: value }
}

fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { jt: if_true, jf: if_false, ..statement(BPF_JMP | test, value) }
}
