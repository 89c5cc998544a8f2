//! What a step's calculations could cost at most, so that a turn can be ended before it stalls a thread.

use crate::{
    Spec,
    spec::{Flow, Method},
};

/// The most for one turn, in the time that copying a byte takes.
pub(crate) const MAX_WORK: u64 = 1 << 32;
const PARSING_A_BYTE: u64 = 1 << 10;
const COMPILING_A_PATTERN: u64 = 1 << 24;

impl Spec {
    /// Of one step in `flow`, if each byte of an expression were to read all `variable_bytes`.
    pub(crate) fn most_work(&self, flow: &Flow, variable_bytes: usize) -> u64 {
        // A junction calls no model, so it meets no interrupt and no hidden variable.
        let asks_model = !flow.is_junction();
        let entries = self.flows.iter().filter(|_| asks_model).flat_map(|it| &it.entry_condition);
        let conditions = (flow.exit_paths.iter().flat_map(|it| &it.condition).chain(entries))
            .filter(|it| it.method == Method::Calculation)
            .map(|it| (it.expression.as_str(), it.pattern.is_some()));
        let assigns = (flow.exit_paths.iter().flat_map(|it| &it.assigns))
            .filter(|(_, it)| it.method == Method::Calculation)
            .filter_map(|(_, it)| Some((it.value.as_str()?, it.pattern.is_some())));
        let gates = (self.declarations().filter(|_| asks_model))
            .filter_map(|(_, it)| Some((it.visible_when.as_deref()?, false)));
        let work = |(expression, has_pattern): (&str, bool)| {
            expression.len() as u64 * (PARSING_A_BYTE + variable_bytes as u64)
                + u64::from(has_pattern) * COMPILING_A_PATTERN
        };
        conditions.chain(assigns).chain(gates).map(work).sum()
    }
}
