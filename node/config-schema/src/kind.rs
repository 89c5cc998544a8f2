//! What a key may hold, and how the keys within it are found.

/// What a key may hold.
pub enum Kind {
    /// The version of the file's format.
    Version,
    /// `true` or `false`.
    Flag,
    /// A whole number in this range.
    Count(u64, u64),
    /// More than zero.
    Number,
    /// From 0 to 1.
    Fraction,
    /// FC or money, read exactly.
    Amount,
    /// Any text.
    Text,
    /// Text that `config show` hides, and that is kept from models, peers and logs.
    Secret,
    /// Text that `config show` hides. It is a [`Self::Secret`] only if its key is named like one:
    /// an MCP server's `env` holds plain settings too, which must not vanish from prompts.
    Hidden,
    /// A name or a number, as chat services use for ids.
    Id,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// A multiaddr to listen on.
    Listen,
    /// `host`, `host:port`, a multiaddr, or `{ host, port }`.
    Peer,
    /// Items of one kind.
    List(Box<Kind>),
    /// The same, where one item may stand without its brackets.
    OneOrList(Box<Kind>),
    /// An object with these keys.
    Object(Vec<Field>),
    /// An object that is often pasted from another program, so an unknown key is only a warning.
    Pasted(Vec<Field>),
    /// An object whose keys the user chooses.
    Map(Box<Kind>),
}

/// One key of an object.
pub struct Field {
    /// Its proper spelling in the file.
    pub key: String,
    /// What serde calls the field. It is `key`, unless that has been changed.
    pub name: String,
    /// What it may hold.
    pub kind: Kind,
    /// What it is when the file leaves it out, in JSON5.
    pub default: &'static str,
    /// Its doc comment, which a form shows.
    pub about: &'static str,
}

/// A whole number from 1.
pub const POSITIVE: Kind = Kind::Count(1, u32::MAX as u64);
/// From a second to a week.
pub const SECONDS: Kind = Kind::Count(1, 7 * 24 * 60 * 60);
/// A key this many slips of the finger from a known one is taken for it.
const MAX_TYPOS: usize = 2;

/// A [`Kind::List`] of `item`.
pub fn list(item: Kind) -> Kind {
    Kind::List(item.into())
}

/// A [`Kind::OneOrList`] of `item`.
pub fn one_or_list(item: Kind) -> Kind {
    Kind::OneOrList(item.into())
}

/// A [`Kind::Map`] of `entry`.
pub fn map(entry: Kind) -> Kind {
    Kind::Map(entry.into())
}

/// Letter case, hyphens and underscores do not tell keys or choices apart.
pub fn fold(word: &str) -> String {
    word.trim().replace(['-', '_'], "").to_lowercase()
}

impl Kind {
    /// The keys of an object. Other kinds have none.
    pub fn into_fields(self) -> Vec<Field> {
        match self {
            Self::Object(fields) | Self::Pasted(fields) => fields,
            _ => Vec::new(),
        }
    }

    /// The proper spelling of `key` within this kind, and what it holds.
    pub fn child<'a>(&'a self, key: &'a str) -> Option<(&'a str, &'a Kind)> {
        match self {
            Self::Object(fields) | Self::Pasted(fields) => {
                let folded = fold(key);
                let field = fields.iter().find(|field| field.key.eq_ignore_ascii_case(&folded));
                field.map(|field| (field.key.as_str(), &field.kind))
            }
            Self::Map(kind) => Some((key, kind)),
            Self::List(kind) | Self::OneOrList(kind) => {
                key.parse::<usize>().ok().map(|_| (key, &**kind))
            }
            _ => None,
        }
    }

    /// Why `key` is not within this kind.
    pub fn unknown(&self, key: &str) -> String {
        let fields = match self {
            Self::Object(fields) | Self::Pasted(fields) => fields,
            Self::List(_) | Self::OneOrList(_) => {
                return "this is a list, so a position such as 0 comes next".into();
            }
            _ => return "the key before it holds one value, not more keys".into(),
        };
        let names = fields.iter().map(|field| field.key.as_str());
        let key = format!("{:.40}", fold(key));
        let typos = |name| (strsim::damerau_levenshtein(&fold(name), &key), name);
        match names.clone().map(typos).min() {
            Some((..=MAX_TYPOS, name)) => format!("unknown key; did you mean \"{name}\"?"),
            _ => format!("unknown key; those here are {}", names.collect::<Vec<_>>().join(", ")),
        }
    }

    /// Whether a value typed without quotes is meant as text.
    pub fn is_text(&self) -> bool {
        self.is_hidden() || matches!(self, Self::Text | Self::Choice(..) | Self::Listen)
    }

    /// Whether `config show` hides the value.
    pub fn is_hidden(&self) -> bool {
        matches!(self, Self::Secret | Self::Hidden)
    }

    /// Whether it is one value, and no secret.
    pub fn is_plain(&self) -> bool {
        !self.is_hidden()
            && !matches!(
                self,
                Self::List(_)
                    | Self::OneOrList(_)
                    | Self::Object(_)
                    | Self::Pasted(_)
                    | Self::Map(_)
            )
    }

    /// The dotted path of every key that holds a value, with `*` for a name or a position that the
    /// user chooses.
    pub fn paths(&self) -> Vec<String> {
        let within = |key: &str, kind: &Kind| match kind.paths().as_slice() {
            [] => vec![key.to_owned()],
            paths => paths.iter().map(|path| format!("{key}.{path}")).collect(),
        };
        match self {
            Self::Object(fields) | Self::Pasted(fields) => {
                fields.iter().flat_map(|field| within(&field.key, &field.kind)).collect()
            }
            Self::List(kind) | Self::Map(kind) => {
                kind.paths().iter().map(|path| format!("*.{path}")).collect()
            }
            _ => Vec::new(),
        }
    }
}
