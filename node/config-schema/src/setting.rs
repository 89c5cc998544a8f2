//! What a key's Rust type says about it.

use std::{collections::BTreeMap, path::PathBuf};

use hansa_api::Money;
use hansa_protocol::Credits;
use multiaddr::Multiaddr;

use crate::{Kind, list, map};

/// A type that a config key can have. [`section!`](crate::section) implements it for a struct, and
/// [`choice!`](crate::choice) for an enum.
pub trait Setting {
    /// What a key of this type is when it declares no default, in JSON5. A type for which this is
    /// `null` needs a default or an `Option`.
    const DEFAULT: &str = "null";

    /// What a key of this type may hold.
    fn kind() -> Kind;
}

macro_rules! scalars {
    ($($type:ty $(= $default:literal)? => $kind:expr,)*) => {$(
        impl Setting for $type {
            $(const DEFAULT: &str = stringify!($default);)?

            fn kind() -> Kind {
                $kind
            }
        }
    )*};
}

/// Also for the wider types, so that no count or time from the config can overflow.
const COUNT: Kind = Kind::Count(0, u32::MAX as u64);

scalars! {
    bool = false => Kind::Flag,
    String = "" => Kind::Text,
    PathBuf => Kind::Text,
    u16 => Kind::Count(0, u16::MAX.into()),
    u32 => COUNT,
    u64 => COUNT,
    usize => COUNT,
    f64 => Kind::Number,
    Credits => Kind::Amount,
    Money => Kind::Amount,
    Multiaddr => Kind::Listen,
}

impl<T: Setting> Setting for Option<T> {
    fn kind() -> Kind {
        T::kind()
    }
}

impl<T: Setting> Setting for Vec<T> {
    const DEFAULT: &str = "[]";

    fn kind() -> Kind {
        list(T::kind())
    }
}

impl<T: Setting> Setting for BTreeMap<String, T> {
    const DEFAULT: &str = "{}";

    fn kind() -> Kind {
        map(T::kind())
    }
}
