//! The hansa command.
