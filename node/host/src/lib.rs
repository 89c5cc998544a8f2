//! One running host.
