//! The sandbox's filter of system calls. A read-only mount does not stop a `connect`, so a socket
//! in a shared folder would be a way out. Other calls would take disk or memory past the quotas.

#[cfg(target_os = "linux")]
pub(super) use linux::filter;

#[cfg(not(target_os = "linux"))]
pub(super) fn filter() -> std::io::Result<Vec<u8>> {
    Err(std::io::ErrorKind::Unsupported.into())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io;

    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen::Dword, SeccompCmpOp, SeccompCondition,
        SeccompFilter, SeccompRule, sock_filter,
    };

    type Compiled = Result<BpfProgram, Box<dyn std::error::Error + Send + Sync>>;

    /// The same calls have a second number on x86-64.
    const X32: i64 = 1 << 30;
    const BPF_RETURN: u16 = 0x06;
    const BPF_JUMP: u16 = 0x05;

    /// The filter, as bubblewrap reads it.
    pub(crate) fn filter() -> io::Result<Vec<u8>> {
        let first = no_unix_sockets().map_err(io::Error::other)?;
        let second = no_unmeasured_space().map_err(io::Error::other)?;
        let bytes = |step: &sock_filter| {
            [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
        };
        Ok(chain(first, second).iter().flat_map(bytes).collect())
    }

    fn no_unix_sockets() -> Compiled {
        let when = |argument, test, value: i32| {
            let value = value.cast_unsigned().into();
            SeccompRule::new(vec![SeccompCondition::new(argument, Dword, test, value)?])
        };
        // A pair of datagram sockets can still send to a path, and io_uring opens sockets unseen.
        let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW]
            .map(|kind| when(1, SeccompCmpOp::MaskedEq(0xf), kind));
        let calls = vec![
            (libc::SYS_socket, vec![when(0, SeccompCmpOp::Eq, libc::AF_UNIX)?]),
            (libc::SYS_socketpair, datagrams.into_iter().collect::<Result<_, _>>()?),
            (libc::SYS_io_uring_setup, Vec::new()),
        ];
        refuse(calls, libc::EACCES)
    }

    /// `fallocate` fills a disk at once, and the rest hold memory that no process is charged for.
    /// Told that a call is not supported, programs use plain files and writes.
    fn no_unmeasured_space() -> Compiled {
        let calls = [
            libc::SYS_fallocate,
            libc::SYS_memfd_create,
            libc::SYS_shmget,
            libc::SYS_msgget,
            libc::SYS_mount,
            libc::SYS_fsopen,
        ];
        refuse(calls.map(|call| (call, Vec::new())).into(), libc::EOPNOTSUPP)
    }

    fn refuse(calls: Vec<(i64, Vec<SeccompRule>)>, error: i32) -> Compiled {
        let rules = calls
            .into_iter()
            .flat_map(|(call, rules)| [(call, rules.clone()), (call | X32, rules)]);
        let refusal = SeccompAction::Errno(error.cast_unsigned());
        let machine = std::env::consts::ARCH.try_into()?;
        Ok(SeccompFilter::new(rules.collect(), SeccompAction::Allow, refusal, machine)?
            .try_into()?)
    }

    /// A compiled filter has one error, and bubblewrap is given one filter. So where `first` would
    /// allow a call, it jumps to `second`.
    fn chain(mut first: BpfProgram, second: BpfProgram) -> BpfProgram {
        for (steps_after, step) in (0..).zip(first.iter_mut().rev()) {
            if step.code == BPF_RETURN && step.k == libc::SECCOMP_RET_ALLOW {
                *step = sock_filter { code: BPF_JUMP, jt: 0, jf: 0, k: steps_after };
            }
        }
        first.extend(second);
        first
    }
}
