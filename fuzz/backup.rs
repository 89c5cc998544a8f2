//! Any file opens or is refused, and a backup with any change is refused.
#![no_main]

use std::io::{self, Read, Write};

use hansa_backup::{Reader, Writer};

/// Argon2 would take all the time, and sees only the salt.
const KEY: [u8; 32] = [1; 32];

fn open(file: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    Reader::new(file, |_| Ok(KEY))?.read_to_end(&mut plain).map(|_| plain)
}

fn seal(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut writer = Writer::new(Vec::new(), KEY, [2; 16], [3; 19])?;
    writer.write_all(plain).and_then(|()| writer.finish())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(open(bytes));
    let Some((&[times, a, b, c], pattern)) = bytes.split_first_chunk() else { return };
    let plain = pattern.repeat(times.into());
    let mut file = seal(&plain).unwrap_or_default();
    assert_eq!(open(&file).ok(), Some(plain));
    let place = u32::from_be_bytes([0, a, b, c]) as usize % file.len();
    assert!(open(file.split_at(place).0).is_err());
    file.iter_mut().skip(place).take(1).for_each(|byte| *byte ^= 1);
    // With a fixed key, a change of salt goes unseen.
    assert!(open(&file).is_err() || (15..31).contains(&place));
});
