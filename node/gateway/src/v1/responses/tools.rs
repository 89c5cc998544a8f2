//! The tools of a response. A model knows only plain functions, so each other form becomes one, and
//! its calls go back in the form that the tool was declared in.

use std::collections::HashMap;

use hansa_models::{Adaptations, Json, ToolCall};
use hansa_protocol::Hash;
use serde_json::{Value, json};

/// The longest name of a function at OpenAI.
const MAX_NAME_BYTES: usize = 64;
const SEARCH: &str = "tool_search";

#[derive(Default)]
pub(super) struct Tools {
    /// In the shape of OpenAI's chat.
    functions: Vec<Value>,
    /// By the name that the model knows.
    declared: HashMap<String, Declared>,
    /// The types of the tools that only OpenAI can run.
    hosted: Vec<String>,
}

struct Declared {
    form: Form,
    namespace: Option<String>,
    name: String,
}

#[derive(Clone, Copy)]
enum Form {
    Function,
    /// Takes text, and not JSON.
    Custom,
    /// The client's own search among the tools that it has held back.
    Search,
}

/// The name under which a model knows a tool.
pub(super) fn flat_name(namespace: &str, name: &str) -> String {
    if matches!(namespace, "" | "functions") {
        return name.into();
    }
    let joined = format!("{}__{name}", namespace.trim_end_matches('_'));
    if joined.len() <= MAX_NAME_BYTES {
        return joined;
    }
    format!("{joined:.55}_{:.8}", Hash::of(&joined).to_string())
}

/// The name and the arguments of an earlier call, as the model wrote them.
pub(super) fn read_call(item: &Value) -> (String, Value) {
    let name = flat_name(item.text("/namespace"), item.text("/name"));
    match item.text("/type") {
        "custom_tool_call" => (name, json!({ "input": item.at("/input") })),
        "tool_search_call" => (SEARCH.into(), item.at("/arguments").clone()),
        _ => (name, ToolCall::arguments_from(item.text("/arguments"))),
    }
}

impl Tools {
    /// Returns the names under which the model knows them.
    pub(super) fn declare(&mut self, tools: &[Value]) -> Result<Vec<String>, String> {
        let mut names = Vec::new();
        for tool in tools {
            if tool.text("/type") != "namespace" {
                names.extend(self.declare_one(tool, None)?);
                continue;
            }
            for member in tool.items("/tools") {
                names.extend(self.declare_one(member, Some(tool.text("/name")))?);
            }
        }
        Ok(names)
    }

    fn declare_one(
        &mut self,
        tool: &Value,
        namespace: Option<&str>,
    ) -> Result<Option<String>, String> {
        let (form, name) = match tool.text("/type") {
            "function" => (Form::Function, tool.text("/name")),
            "custom" => (Form::Custom, tool.text("/name")),
            SEARCH if tool.text("/execution") == "client" => (Form::Search, SEARCH),
            "" => return Err("each tool has a type".into()),
            hosted => {
                self.hosted.push(format!("the tool {hosted}"));
                return Ok(None);
            }
        };
        let flat = flat_name(namespace.unwrap_or_default(), name);
        let declared = Declared { form, namespace: namespace.map(Into::into), name: name.into() };
        match self.declared.insert(flat.clone(), declared) {
            _ if name.is_empty() => return Err("each function has a name".into()),
            None => self.functions.push(function(&flat, form, tool)),
            // A search may find a tool again.
            Some(earlier) if earlier.name == name => {}
            Some(_) => return Err(format!("two tools would both be called {flat:.64}")),
        }
        Ok(Some(flat))
    }

    /// `tool_choice` in the shape of OpenAI's chat. It may narrow the tools.
    pub(super) fn choose(&mut self, choice: Value) -> Result<Value, String> {
        let name_of = |tool: &Value| flat_name(tool.text("/namespace"), tool.text("/name"));
        match choice.text("/type") {
            "" if choice == "required" && self.functions.is_empty() => {
                Err("it demands a call, and no tool is one that Hansa can offer a model".into())
            }
            "" => Ok(choice),
            "function" | "custom" => {
                Ok(json!({ "type": "function", "function": { "name": name_of(&choice) } }))
            }
            "allowed_tools" => {
                let allowed: std::collections::HashSet<_> =
                    choice.items("/tools").iter().map(name_of).collect();
                self.functions.retain(|tool| allowed.contains(tool.text("/function/name")));
                self.choose(choice.at("/mode").as_str().unwrap_or("auto").into())
            }
            hosted => Err(format!("it demands the tool {hosted:.40}, which only OpenAI can run")),
        }
    }

    pub(super) fn take_functions(&mut self, adapted: &mut Adaptations) -> Vec<Value> {
        adapted.left_out(&self.hosted, "only OpenAI can run that");
        std::mem::take(&mut self.functions)
    }

    /// A call as an item, without its id and status.
    pub(super) fn item(&self, ToolCall { id, name, arguments, .. }: &ToolCall) -> Value {
        let declared = self.declared.get(name);
        let name = declared.map_or(name, |tool| &tool.name);
        let mut item = match declared.map_or(Form::Function, |tool| tool.form) {
            Form::Function => {
                json!({ "type": "function_call", "name": name, "arguments": arguments.to_string() })
            }
            Form::Custom => {
                let input = arguments.at("/input").as_str();
                let input = input.map_or_else(|| arguments.to_string(), Into::into);
                json!({ "type": "custom_tool_call", "name": name, "input": input })
            }
            Form::Search => {
                json!({ "type": "tool_search_call", "execution": "client", "arguments": arguments })
            }
        };
        if let Some(item) = item.as_object_mut() {
            item.insert("call_id".into(), id.as_str().into());
            let namespace = declared.and_then(|tool| tool.namespace.as_deref());
            item.extend(namespace.map(|namespace| ("namespace".into(), namespace.into())));
        }
        item
    }
}

fn function(name: &str, form: Form, tool: &Value) -> Value {
    let mut function = serde_json::Map::from_iter([("name".into(), name.into())]);
    let given = ["description", "parameters", "strict"].into_iter();
    let given = given.filter_map(|field| Some((field.into(), tool.get(field)?.clone())));
    function.extend(given.filter(|(_, value)| !value.is_null()));
    if let Form::Custom = form {
        let about = match tool.at("/format/definition").as_str() {
            Some(grammar) => {
                format!("The tool's whole input as plain text, by this grammar:\n{grammar}")
            }
            None => "The tool's whole input as plain text.".into(),
        };
        let properties = json!({ "input": { "type": "string", "description": about } });
        let schema = json!({ "type": "object", "properties": properties, "required": ["input"] });
        function.insert("parameters".into(), schema);
    }
    json!({ "type": "function", "function": function })
}
