//! Which models a typed name means.

/// A name without what its server takes as said: its letter case, `:latest`, and Google's `models/`.
pub fn plain(name: &str) -> String {
    name.to_lowercase().trim_start_matches("models/").trim_end_matches(":latest").into()
}

/// What to call the model that a server lists as `id`.
pub fn from_id(id: &str) -> String {
    let file = id.strip_suffix(".gguf").and_then(|path| path.rsplit(['/', '\\']).next());
    let name = file.unwrap_or(id).trim_start_matches("models/").trim_end_matches(":latest");
    name.trim_start_matches('/').replace('@', "-")
}

/// The least [`distance`] of a name that leaves out its group.
pub const WITHOUT_GROUP: u8 = 2;

/// How well `typed` names the model `GROUP/NAME`, if it does at all. Less is better.
pub fn distance(typed: &str, full: &str) -> Option<u8> {
    if typed == full {
        return Some(0);
    }
    let typed = plain(typed);
    let short = plain(full.split_once('/')?.1);
    let untagged = short.split(':').next().unwrap_or_default();
    (1..).zip([&plain(full), &short, untagged]).find(|(_, form)| *form == typed).map(|(it, _)| it)
}

/// One of the models that a name could mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Known<'a> {
    /// `GROUP/NAME`.
    pub name: &'a str,
    /// The same for models that are one.
    pub weights: Option<&'a str>,
}

/// The models that `typed` names best. It fails if they are not all one model.
pub fn meant<'a>(
    typed: &str,
    known: impl Iterator<Item = Known<'a>>,
) -> Result<Vec<Known<'a>>, String> {
    let named: Vec<_> = known.filter_map(|it| Some((distance(typed, it.name)?, it))).collect();
    let least = named.iter().map(|(distance, _)| *distance).min();
    let best: Vec<_> = named.iter().filter(|it| Some(it.0) == least).map(|it| it.1).collect();
    let Some(first) = best.first() else { return Ok(best) };
    let is_same = |other: &Known| {
        other.name == first.name || (other.weights.is_some() && other.weights == first.weights)
    };
    if best.iter().all(is_same) {
        return Ok(best);
    }
    let names = std::collections::BTreeSet::from_iter(best.iter().map(|it| it.name));
    Err(format!(
        "{typed:.200} could be any of {}; name one in full",
        Vec::from_iter(names).join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_works_when_it_means_one_model() {
        let all = [
            ("a/llama3.2", "1"),
            ("b/llama3.2:latest", "1"),
            ("a/llama3.2:1b", "2"),
            ("a/qwen3:8b", "3"),
            ("a/gemma:2b", "4"),
            ("b/gemma:9b", "5"),
            ("c/Org/Phi", "6"),
        ];
        let meant = |typed| {
            let known = all.iter().map(|&(name, weights)| Known { name, weights: Some(weights) });
            meant(typed, known).map(|all| Vec::from_iter(all.iter().map(|it| it.name)).join(" "))
        };
        assert_eq!(meant("Llama3.2").unwrap(), "a/llama3.2 b/llama3.2:latest");
        assert_eq!(meant("b/llama3.2").unwrap(), "b/llama3.2:latest");
        assert_eq!(meant("qwen3").unwrap(), "a/qwen3:8b");
        assert_eq!(meant("org/phi").unwrap(), "c/Org/Phi");
        assert_eq!(meant("a/qwen3").unwrap(), "");
        assert!(meant("gemma").unwrap_err().contains("a/gemma:2b, b/gemma:9b"));
    }

    #[test]
    fn a_model_is_called_after_its_id_or_its_file() {
        let ids = ["llama3.2:latest", "/srv/models/Phi-4.gguf", "qwen/qwen3@q4", "/srv/phi"];
        assert_eq!(ids.map(from_id), ["llama3.2", "Phi-4", "qwen/qwen3-q4", "srv/phi"]);
    }
}
