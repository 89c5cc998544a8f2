//! The rules that test which model wrote an answer. No I/O: randomness comes in as an argument.
//!
//! A provider sends a [`Trace`] with each answer. The client makes a [`Challenge`] of it, a checker
//! gives a [`Reading`] at each of its positions, and the two sides' numbers make a [`Score`]. An
//! offer's [`Record`] adds up the misses, and gives the verdict.

mod challenge;
mod evidence;
mod probes;
mod record;
mod score;
mod trace;

pub use challenge::{Challenge, Reading};
pub use evidence::{Evidence, EvidenceError, Exhibit, ProvenTask};
pub use probes::probe;
pub use record::{Checker, Finding, Ground, Record};
pub use score::{Claim, Miss, Sampling, Score};
pub use trace::{Chance, Step, Trace};
