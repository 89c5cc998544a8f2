//! A library to preload. It adds to the wall clock the seconds in the file that `CLOCK_OFFSET_FILE` names.
#![crate_type = "cdylib"]

use std::{
    env,
    ffi::{c_char, c_int, c_long, c_void},
    fs,
};

const CLOCK_REALTIME: c_int = 0;
const RTLD_NEXT: *mut c_void = -1_isize as _;

/// Seconds and nanoseconds.
type Timespec = [c_long; 2];
type ClockGettime = extern "C" fn(c_int, &mut Timespec) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> ClockGettime;
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int {
    // SAFETY: the C library has that function, with that signature.
    let real = unsafe { dlsym(RTLD_NEXT, c"clock_gettime".as_ptr()) };
    let status = real(clock, time);
    // Nothing is allocated for the other clocks, which jemalloc reads as it starts.
    if clock == CLOCK_REALTIME {
        let offset = fs::read_to_string(env::var_os("CLOCK_OFFSET_FILE").unwrap()).unwrap();
        time[0] += offset.parse::<c_long>().unwrap();
    }
    status
}
