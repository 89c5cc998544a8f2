//! An enum whose variants are the words that a key may hold.

use std::fmt;

use hansa_protocol::Trust;
use serde::de::{self, DeserializeOwned, value::StrDeserializer};

use crate::Kind;

/// Lets keys have these enums as their types. The words are those that each one's `Deserialize`
/// takes.
#[macro_export]
macro_rules! choice {
    ($($type:ty),+) => {$(
        impl $crate::Setting for $type {
            fn kind() -> $crate::Kind {
                $crate::Kind::variants_of::<Self>()
            }
        }
    )+};
}

choice!(Trust);

impl Kind {
    /// A choice among the variants of the enum `T`.
    pub fn variants_of<T: DeserializeOwned>() -> Self {
        // Serde lists an enum's variants only when it refuses a word.
        let refusal = T::deserialize(StrDeserializer::<Variants>::new("")).err();
        Self::Choice(refusal.unwrap_or_default().0)
    }
}

/// An error that keeps nothing but the expected variants.
#[derive(Debug, Default)]
struct Variants(&'static [&'static str]);

impl de::Error for Variants {
    fn custom<T>(_: T) -> Self {
        Self::default()
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self(expected)
    }
}

impl fmt::Display for Variants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected one of {}", self.0.join(", "))
    }
}

impl std::error::Error for Variants {}
