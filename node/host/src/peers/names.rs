//! Finds the member that a person means.

use hansa_api::{Error, Result};
use hansa_protocol::NodeId;

/// A whole name or node id wins over a prefix of one. Letter case does not count in names.
pub(super) fn find(typed: &str, hosts: &[(NodeId, String)]) -> Result<NodeId> {
    let lower = typed.trim().to_lowercase();
    let typed = typed.trim();
    let matching = |rule: &dyn Fn(&str, &str) -> bool| {
        let matches = |(id, name): &&(NodeId, String)| rule(&id.to_string(), &name.to_lowercase());
        hosts.iter().filter(matches).collect::<Vec<_>>()
    };
    let mut found = matching(&|id, name| id == typed || name == lower);
    if found.is_empty() && !typed.is_empty() {
        found = matching(&|id, name| id.starts_with(typed) || name.starts_with(&lower));
    }
    let list = |hosts: Vec<&(NodeId, String)>| {
        hosts.iter().map(|(_, name)| name.as_str()).collect::<Vec<_>>().join(", ")
    };
    match found.as_slice() {
        [(id, _)] => Ok(*id),
        [] => Err(Error::not_found(format!(
            "no member is called {typed:?}; there are {}",
            list(hosts.iter().collect())
        ))),
        _ => Err(Error::invalid(format!("{typed:?} could be any of {}", list(found)))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_name_beats_a_prefix_and_a_shared_prefix_is_refused() {
        let names = ["gpu", "gpu-2", "Laptop~aaaaaa", "laptop~bbbbbb"];
        let hosts: Vec<_> =
            (1..).zip(names).map(|(n, name)| (NodeId([n; 32]), name.into())).collect();
        assert_eq!(find("GPU", &hosts).unwrap(), hosts[0].0);
        assert_eq!(find("laptop~a", &hosts).unwrap(), hosts[2].0);
        assert_eq!(find(&hosts[1].0.to_string(), &hosts).unwrap(), hosts[1].0);
        let both = find("laptop", &hosts).unwrap_err().to_string();
        assert!(both.ends_with("any of Laptop~aaaaaa, laptop~bbbbbb"), "{both}");
        assert!(find("", &hosts).is_err() && find("server", &hosts).is_err());
    }
}
