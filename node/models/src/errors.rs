//! Wording the errors of other libraries.

/// The innermost cause of an error, which is the one that a person can act on.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}
