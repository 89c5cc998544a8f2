//! The `hansa` command. Its source is in `node/cli`.

/// glibc keeps the memory of large requests for good. This gives it back, even when the host is idle.
/// It serves C's `malloc` too, or SQLite and zstd would fill one of glibc's arenas for each thread.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    hansa_cli::main()
}
