//! The three ways in which a check comes out.

use hansa_api::{Check, Health};

use super::os_hints;

pub(super) fn ok(subject: impl ToString, finding: impl ToString) -> Check {
    let subject = subject.to_string();
    let finding = finding.to_string();
    Check { subject, health: Health::Ok, finding, next_step: None }
}

pub(super) fn warning(
    subject: impl ToString,
    finding: impl ToString,
    next_step: impl ToString,
) -> Check {
    let check = ok(subject, finding);
    let next_step = os_hints::with_local_network(&check.finding, next_step.to_string());
    Check { health: Health::Warning, next_step: Some(next_step), ..check }
}

pub(super) fn fault(
    subject: impl ToString,
    finding: impl ToString,
    next_step: impl ToString,
) -> Check {
    Check { health: Health::Fault, ..warning(subject, finding, next_step) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_connection_that_macos_may_have_denied_gets_a_hint() {
        let next_step = |finding| super::fault("peer gpu", finding, "start it").next_step.unwrap();
        let denied =
            next_step("it is offline; /ip4/10.0.0.2/tcp/1: No route to host (os error 65)");
        assert!(denied.starts_with("start it") && denied.contains("Local Network"), "{denied}");
        assert_eq!(next_step("No route to host (os error 113)"), "start it");
    }
}
