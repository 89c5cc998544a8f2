//! The rules of a turn, with replies that are written out.
#![cfg(test)]

use std::sync::Arc;

use hansa_flow::{Action, Dispatcher, Reply, Spec};
use serde_json::{Value, json};

fn when(method: &str, expression: &str) -> Value {
    json!({ "method": method, "expression": expression })
}

fn flow(id: &str, kind: &str, exits: Value) -> Value {
    json!({ "id": id, "type": kind, "exit_paths": exits })
}

/// It starts in the flow `a`. Its capability `look` binds `ok`.
struct Talk {
    dispatcher: Dispatcher,
    prompts: Vec<String>,
    calls: Vec<Value>,
}

impl Talk {
    fn new(flows: Value, known: Value) -> Self {
        let look = json!({ "id": "look", "name": "look", "kind": "retrieval", "inputs": ["n"], "outputs": ["ok"] });
        let bye =
            json!({ "id": "bye", "name": "bye", "kind": "function", "ends_conversation": true });
        let variables = json!({ "n": { "type": "number" }, "who": {}, "ok": {}, "secret": { "visible_when": "ok" } });
        let agent = json!({ "id": "t", "entry_flow_id": "a", "capabilities": [look, bye], "variables": variables });
        let spec = Spec::parse(&json!({ "agent": agent, "flows": flows }).to_string()).unwrap();
        let dispatcher =
            Dispatcher::start(Arc::new(spec), None, known.as_object().unwrap().clone());
        Self { dispatcher, prompts: Vec::new(), calls: Vec::new() }
    }

    /// Takes a turn that must use exactly these replies, and returns the call stack after it.
    fn turn(&mut self, replies: &[&str]) -> String {
        let mut replies = replies.iter();
        self.dispatcher.hear("hi");
        while let Some(action) = self.dispatcher.next_action() {
            match action {
                Action::Think(prompt) => {
                    self.prompts.push(prompt);
                    self.dispatcher.replied(&Reply::from(*replies.next().expect("one more reply")));
                }
                Action::Call(call) => {
                    self.calls.push(json!(call.inputs));
                    self.dispatcher.returned(&call, Ok(json!({ "ok": true, "secret": "other" })));
                }
            }
        }
        assert_eq!(replies.next(), None);
        self.dispatcher.state().flows().join(" ")
    }

    fn variables(&self) -> Value {
        json!(self.dispatcher.state().variables())
    }
}

#[test]
fn an_interrupt_beats_a_calculated_exit_which_beats_the_models() {
    let exits = json!([{ "id": "m", "goto": "b", "condition": when("llm", "asked") }, { "id": "c", "goto": "c", "condition": when("calculation", "n > 5") }]);
    let mut help = flow("help", "interrupt", json!([{ "id": "r", "goto": "RETURN" }]));
    help["entry_condition"] = when("llm", "is lost");
    let flows = json!([
        flow("a", "happy", exits),
        flow("b", "happy", json!([])),
        flow("c", "happy", json!([])),
        help
    ]);
    let mut talk = Talk::new(flows.clone(), json!({}));
    assert_eq!(talk.turn(&["Hm <route exit='c'/><route interrupt='b'/>"]), "a");
    assert_eq!(talk.turn(&["Ok <route exit='m'/>"]), "b");
    let mut talk = Talk::new(flows, json!({}));
    assert_eq!(talk.turn(&["<set n='6'/><route exit='m' interrupt='help'/>", "Here."]), "a help");
    assert_eq!(talk.turn(&["More. <route interrupt='help'/>"]), "a help");
    assert_eq!(talk.turn(&["Bye. <route exit='r'/>", "So. <route exit='m'/>"]), "c");
}

#[test]
fn a_fallback_waits_for_the_users_answer_and_max_turns_for_its_count() {
    let asked = json!({ "id": "m", "goto": "END", "condition": when("llm", "asked") });
    let b = flow("b", "happy", json!([{ "id": "f", "goto": "c" }, asked]));
    let c = flow("c", "happy", json!([asked, { "id": "t", "goto": "RETURN", "max_turns": 2 }]));
    let mut talk = Talk::new(
        json!([flow("a", "happy", json!([{ "id": "x", "goto": "b" }])), b, c]),
        json!({}),
    );
    assert_eq!(talk.turn(&["", "Well?"]), "b");
    assert_eq!(talk.turn(&["Then on."]), "b c");
    assert_eq!(talk.turn(&["One."]), "b c");
    assert_eq!(talk.turn(&["Two.", "Back."]), "b");
}

#[test]
fn assigns_run_in_order_before_actions_on_a_return_too() {
    let calculated = |value| json!({ "method": "calculation", "value": value });
    let assigns = json!({ "z": { "method": "direct", "value": 1 }, "n": calculated("z + 1"), "said": { "method": "llm" } });
    let exit = json!({ "id": "r", "goto": "RETURN", "assigns": assigns, "actions": [{ "capability_id": "look" }] });
    let mut talk = Talk::new(json!([flow("a", "happy", json!([exit]))]), json!({}));
    assert_eq!(talk.turn(&["Bye <route exit='r' said='yes'/>"]), "");
    assert_eq!(talk.calls, [json!({ "n": 2 })]);
    assert_eq!(talk.variables(), json!({ "z": 1, "n": 2, "said": "yes", "ok": true }));
}

#[test]
fn a_model_can_neither_see_a_hidden_variable_nor_open_its_gate() {
    let mut a = flow("a", "happy", json!([]));
    a["instructions"] = json!("Tell {WHO} {{secret}} and {unset}.");
    a["tools"] = json!(["look"]);
    let mut talk = Talk::new(json!([a]), json!({ "who": "{secret}", "secret": "s3" }));
    talk.turn(&["No. <set ok='true' who='Eve' secret='x' n='many' other='1'/>"]);
    assert_eq!(talk.variables(), json!({ "who": "{secret}", "secret": "s3" }));
    talk.turn(&["<call capability='look'/>", "Here. <call capability='look'/>"]);
    assert!(
        talk.prompts[1].contains("Tell {secret} {{secret}} and {unset}.")
            && !talk.prompts[1].contains("s3")
    );
    assert!(talk.prompts[2].contains("Tell {secret} s3 and"));
    assert_eq!(talk.calls.len(), 1);
}

#[test]
fn a_retrieval_comes_before_each_reply() {
    let mut a = flow("a", "happy", json!([]));
    a["retrieve_on_turn"] = json!(["look"]);
    let mut talk = Talk::new(json!([a]), json!({ "n": "7" }));
    talk.turn(&["One."]);
    talk.turn(&["Two."]);
    assert_eq!(talk.calls, [json!({ "n": 7 }), json!({ "n": 7 })]);
    assert!(talk.prompts[0].contains("Retrieved context:\n- true"));
}

#[test]
fn every_turn_ends_however_the_flows_go_round() {
    let round = |kind| json!([flow("a", kind, json!([{ "id": "x", "goto": "a" }]))]);
    assert_eq!(Talk::new(round("happy"), json!({})).turn(&[""; 4]), "a");
    let mut talk = Talk::new(round("utility"), json!({}));
    assert_eq!(talk.turn(&[]), "");
    assert!(json!(talk.dispatcher.take_events()).to_string().contains("go round in a circle"));
}

#[test]
fn a_capability_can_end_the_conversation_from_an_exit_or_as_a_tool() {
    let exit = json!({ "id": "x", "goto": "a", "condition": when("llm", "asked"), "actions": [{ "capability_id": "bye" }] });
    let mut a = flow("a", "happy", json!([exit]));
    a["tools"] = json!(["bye"]);
    for reply in ["<route exit='x'/>", "<call capability='bye'/>"] {
        let mut talk = Talk::new(json!([a]), json!({}));
        assert_eq!((talk.turn(&[reply]).as_str(), talk.calls.len()), ("", 1));
    }
}

#[test]
fn a_turn_cannot_call_or_copy_without_end() {
    let mut a = flow("a", "happy", json!([]));
    a["retrieve_on_turn"] = json!(vec!["look"; 40]);
    let mut talk = Talk::new(json!([a]), json!({}));
    assert_eq!((talk.turn(&[]).as_str(), talk.calls.len()), ("", 32));
    let copy = |number| (format!("v{number}"), json!({ "method": "calculation", "value": "who" }));
    let exit = json!({ "id": "x", "goto": "a", "assigns": serde_json::Map::from_iter((0..100).map(copy)) });
    let mut talk = Talk::new(
        json!([flow("a", "happy", json!([exit]))]),
        json!({ "who": "x".repeat(200_000) }),
    );
    assert_eq!(talk.turn(&["Hi"]), "");
    assert!(talk.variables().to_string().len() < 2 << 20);
}

#[test]
fn a_turn_cannot_calculate_without_end() {
    let long = when("calculation", &format!("{}0", "who==".repeat(300)));
    let exits =
        (0..20).map(|number| json!({ "id": format!("x{number}"), "goto": "a", "condition": long }));
    let flows = json!([flow("a", "happy", exits.collect())]);
    assert_eq!(Talk::new(flows.clone(), json!({ "who": "Sam" })).turn(&["Hi"]), "a");
    assert_eq!(Talk::new(flows, json!({ "who": "x".repeat(200_000) })).turn(&[]), "");
}
