//! Declares config keys as the fields of a struct: see [`section!`].
//!
//! `hansa-config` reads the file against these declarations. They are a crate of their own so that
//! the crates below that one can declare keys too.

mod choice;
mod kind;
mod section;
mod setting;

pub use kind::{Field, Kind, POSITIVE, SECONDS, fold, list, map, one_or_list};
pub use setting::Setting;
