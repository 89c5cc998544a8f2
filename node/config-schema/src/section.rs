//! A struct whose fields are the keys of one object in the config.

use crate::{Field, Setting};

/// Declares a struct, and one config key for each of its fields.
///
/// ```
/// hansa_config_schema::section! {
///     /// The keys under `printer`.
///     pub struct Printer {
///         /// How often a job is tried.
///         pub max_tries: u32 = 3 as Count(1, 10),
///         /// What the printer asks for.
///         pub password: Option<String> as Secret,
///         /// The trays to take paper from.
///         pub trays: Vec<String>,
///     }
/// }
/// ```
///
/// - The key is the field's name in camelCase. Each field needs a doc comment.
/// - `= DEFAULT` is written as in the config file. Without it, a key that is not set is `None`,
///   `false` or empty, and a nested section has its own defaults.
/// - `as KIND` gives a [`Kind`](crate::Kind) in place of the one that the field's type implies. Its
///   variants, [`POSITIVE`](crate::POSITIVE), [`SECONDS`](crate::SECONDS),
///   [`list`](crate::list), [`one_or_list`](crate::one_or_list) and [`map`](crate::map) need no
///   import.
/// - `#[serde(flatten)]` on a nested section puts its keys beside the others.
///
/// The calling crate must depend on `serde`.
#[macro_export]
macro_rules! section {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $section:ident {$(
            $(#[doc = $doc:literal])+
            $(#[serde($flatten:ident)])?
            $field_visibility:vis $field:ident: $type:ty $(= $default:tt)? $(as $kind:expr)?,
        )*}
    ) => {
        $(#[$attribute])*
        #[derive(::serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        $visibility struct $section {$(
            $(#[doc = $doc])+
            $(#[serde($flatten)])?
            $field_visibility $field: $type,
        )*}

        impl $crate::Setting for $section {
            const DEFAULT: &str = "{}";

            fn kind() -> $crate::Kind {
                #[allow(unused_imports)]
                use $crate::{Kind::*, POSITIVE, SECONDS, list, map, one_or_list};
                let mut fields = Vec::new();
                $(
                    let field = $crate::Field::of::<$type>(stringify!($field));
                    let field = $crate::Field { about: concat!($($doc),+).trim(), ..field };
                    $(let field = $crate::Field { default: stringify!($default), ..field };)?
                    $(let field = $crate::Field { kind: $kind, ..field };)?
                    let keys = [field];
                    $(let keys = keys.into_iter().flat_map($crate::Field::$flatten);)?
                    fields.extend(keys);
                )*
                Object(fields)
            }
        }
    };
}

impl Field {
    /// The key for a struct's field of this name and of type `T`.
    pub fn of<T: Setting>(name: &str) -> Self {
        let name = camel_case(name);
        Self { key: name.clone(), name, kind: T::kind(), default: T::DEFAULT, about: "" }
    }

    /// The keys within this one.
    pub fn flatten(self) -> Vec<Self> {
        self.kind.into_fields()
    }
}

/// As serde renames a field.
fn camel_case(name: &str) -> String {
    let mut words = name.trim_start_matches("r#").split('_');
    let mut key = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        key.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        key.extend(letters);
    }
    key
}
