//! Conversation flows in flowstore's format: reading a spec, checking it, and the rules of a turn.
//!
//! Only [`Spec::load`] and [`Tests::load`] touch the disk. The [`Dispatcher`] is a state machine: it
//! says what is to be done next, and whoever drives it calls the model or the capability.

mod cases;
mod check;
mod dispatcher;
mod event;
mod expression;
mod files;
mod folder;
mod mistake;
mod prompt;
mod reply;
mod routing;
mod sheet;
mod spec;
mod state;
mod values;
mod variables;
mod work;

pub use cases::{Case, Outcome, Tests, UserTurn};
pub use dispatcher::{Action, Call, Dispatcher};
pub use event::Event;
pub use expression::Expression;
pub use mistake::{Mistake, Mistakes};
pub use reply::{Reply, ReplyReader};
pub use spec::{FlowOutline, Spec};
pub use state::State;
pub use values::Variables;
