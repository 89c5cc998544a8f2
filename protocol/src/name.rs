//! The names of hosts and federations.

use std::{fmt, str::FromStr};

use bincode::{Decode, Encode, de::Decoder, error::DecodeError};

const MAX_CHARS: usize = 40;

/// Text that cannot be a name.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} cannot be a name: use 1 to {MAX_CHARS} letters, digits, spaces, dots, hyphens, \
     apostrophes or underscores, starting with a letter or digit"
)]
pub struct NameError(String);

/// A name that is safe to show and to type. Decoding checks it too, since peers choose names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode)]
pub struct Name(String);

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let name = text.trim();
        // Marks and letters outside ASCII vary with the Unicode version, and hosts must agree on
        // which records decode. So the rule names what is refused.
        let allowed = |c: char| match c {
            ' ' | '.' | '-' | '_' | '\'' => true,
            '\0'..='\u{bf}' => c.is_ascii_alphanumeric(),
            '\u{2000}'..='\u{206f}' | '\u{61c}' | '\u{feff}' => false,
            _ => true,
        };
        let starts_well = name.starts_with(|c: char| !c.is_ascii_punctuation());
        if starts_well && name.chars().count() <= MAX_CHARS && name.chars().all(allowed) {
            Ok(Self(name.to_owned()))
        } else {
            Err(NameError(text.to_owned()))
        }
    }
}

impl<Context> Decode<Context> for Name {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        String::decode(decoder)?.parse().map_err(|_| DecodeError::Other("not a name"))
    }
}
bincode::impl_borrow_decode!(Name);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec;

    #[test]
    fn names_in_any_script_pass_and_control_text_does_not() {
        for good in ["gpu-box", "Ana's laptop", "家の箱", "घर", "a.b_c"] {
            assert_eq!(good.parse::<Name>().unwrap().as_str(), good);
        }
        for bad in
            ["", " ", "-x", "a\nb", "a\u{1b}[2J", "a\u{202e}b", "a@b", "a~b", &"x".repeat(41)]
        {
            assert!(bad.parse::<Name>().is_err(), "{bad:?}");
            assert!(codec::decode::<Name>(&codec::encode(&bad)).is_err(), "{bad:?}");
        }
    }
}
