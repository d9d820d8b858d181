//! Version 2 has no devices controller. A BPF program on the cgroup judges each `open` and `mknod`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::libc;

use crate::gpu::DeviceNode;

// From the kernel's `linux/bpf.h`.
const PROG_LOAD: i32 = 5;
const PROG_ATTACH: i32 = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_CGROUP_DEVICE: u32 = 6;
/// Programs on the cgroups above still have their say.
const ALLOW_MULTI: u32 = 2;
const CHARACTER_DEVICE: u32 = 2;

const LOAD_WORD: u8 = 0x61;
const AND: u8 = 0x57;
const MOVE: u8 = 0xb7;
const SKIP_UNLESS_EQUAL: u8 = 0x55;
const EXIT: u8 = 0x95;

#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    immediate: u32,
}

/// The only source register that the program needs is 1, which points to the request.
fn instruction(code: u8, destination: u8, offset: i16, immediate: u32) -> Instruction {
    let source = u8::from(code == LOAD_WORD);
    let registers =
        if cfg!(target_endian = "little") { source << 4 | destination } else { destination << 4 | source };
    Instruction { code, registers, offset, immediate }
}

fn program(denied: &BTreeSet<DeviceNode>) -> Vec<Instruction> {
    let (kind, major, minor) = (2, 3, 4);
    let verdict = |allowed| [instruction(MOVE, 0, 0, u32::from(allowed)), instruction(EXIT, 0, 0, 0)];
    let mut program = vec![
        instruction(LOAD_WORD, kind, 0, 0),
        instruction(AND, kind, 0, 0xffff),
        instruction(LOAD_WORD, major, 4, 0),
        instruction(LOAD_WORD, minor, 8, 0),
    ];
    for device in denied {
        program.push(instruction(SKIP_UNLESS_EQUAL, kind, 4, CHARACTER_DEVICE));
        program.push(instruction(SKIP_UNLESS_EQUAL, major, 3, device.major));
        program.push(instruction(SKIP_UNLESS_EQUAL, minor, 2, device.minor));
        program.extend(verdict(false));
    }
    program.extend(verdict(true));
    program
}

fn load(denied: &BTreeSet<DeviceNode>) -> io::Result<OwnedFd> {
    #[repr(C)]
    struct Load {
        kind: u32,
        length: u32,
        instructions: u64,
        license: u64,
    }
    let program = program(denied);
    let request = Load {
        kind: PROG_TYPE_CGROUP_DEVICE,
        length: program.len() as u32,
        instructions: program.as_ptr() as u64,
        license: c"Apache-2.0".as_ptr() as u64,
    };
    // SAFETY: the request is the start of `union bpf_attr`, and what it points to outlives the call.
    let loaded = unsafe { libc::syscall(libc::SYS_bpf, PROG_LOAD, &raw const request, size_of::<Load>()) };
    let descriptor = Errno::result(loaded)? as RawFd;
    // SAFETY: the kernel has just made this descriptor for us.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

pub fn is_available() -> bool {
    load(&BTreeSet::new()).is_ok()
}

/// The cgroup keeps the program for as long as it lives.
pub fn deny(cgroup: &File, denied: &BTreeSet<DeviceNode>) -> io::Result<()> {
    let program = load(denied)?;
    let request = [cgroup.as_raw_fd() as u32, program.as_raw_fd() as u32, ATTACH_CGROUP_DEVICE, ALLOW_MULTI];
    // SAFETY: the request is the start of `union bpf_attr`, and holds no pointer.
    let attached =
        unsafe { libc::syscall(libc::SYS_bpf, PROG_ATTACH, &raw const request, size_of_val(&request)) };
    Ok(Errno::result(attached).map(drop)?)
}
