//! A backup opens whole, or says what is wrong with it.
#![cfg(test)]

use std::io::{Read, Write};

use hansa_backup::{Reader, Writer, derive_key};

const START: usize = 15 + 16 + 19 + 16;
const CHUNK: usize = 65_536;

fn seal(plain: &[u8], key: [u8; 32]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), key, [2; 16], [3; 19]).unwrap();
    writer.write_all(plain).unwrap();
    writer.finish().unwrap()
}

fn open(file: &[u8], key: [u8; 32]) -> Result<Vec<u8>, String> {
    let mut plain = Vec::new();
    let read = Reader::new(file, |_| Ok(key)).and_then(|mut file| file.read_to_end(&mut plain));
    read.map(|_| plain).map_err(|error| error.to_string())
}

#[test]
fn any_length_comes_back_and_no_cut_or_addition_passes() {
    for length in [0, 1, CHUNK - 1, CHUNK, 2 * CHUNK + 7] {
        let plain: Vec<u8> = (0..=250).cycle().take(length).collect();
        let file = seal(&plain, [1; 32]);
        assert_eq!(open(&file, [1; 32]), Ok(plain));
        let cuts = [0, 5, 20, START, START + CHUNK + 16, file.len() - 16, file.len() - 1];
        for cut in cuts.into_iter().filter(|cut| *cut < file.len()) {
            assert!(open(&file[..cut], [1; 32]).unwrap_err().contains("cut short"), "{cut}");
        }
        assert!(open(&[&file[..], b"x"].concat(), [1; 32]).is_err());
        assert!(open(&file, [9; 32]).unwrap_err().contains("passphrase is wrong"));
    }
    assert!(open(b"SQLite format 3", [1; 32]).unwrap_err().contains("not a Hansa backup"));
}

/// Backups that users hold depend on these bytes.
#[test]
fn the_format_is_golden() {
    let file = seal(b"yes", derive_key("correct horse", &[2; 16]).unwrap());
    let chunks: String = file[START - 16..].iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(chunks, "d3624bec47fb883d9e0e880168e982c36eefca83e5601573636a3ddb4d04baa14a6bdf");
}
