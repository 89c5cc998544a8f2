//! The tool calls that a coding agent reports, and asks permission for.

use std::collections::HashMap;

use hansa_agent::{OutsideCall, OutsideTools};
use hansa_models::{Caller, Json};
use serde_json::{Map, Value, json};

/// More than any agent runs at once.
const MAX_OPEN: usize = 256;
/// Those that describe a call. An update holds only the ones that have changed.
const FIELDS: [&str; 5] = ["kind", "title", "rawInput", "content", "locations"];

pub(crate) struct ToolCalls<'a> {
    tools: &'a OutsideTools<'a>,
    caller: &'a Caller,
    open: HashMap<String, ToolCall>,
    pub(crate) has_any: bool,
}

#[derive(Default)]
struct ToolCall {
    fields: Map<String, Value>,
    /// Once its arguments are known.
    audited: Option<OutsideCall>,
    is_denied: bool,
}

impl ToolCall {
    /// Hansa's own tool of the same kind, so that the owner's rules hold for it.
    fn tool(&self) -> &'static str {
        match self.fields.get("kind").and_then(Value::as_str) {
            Some("edit" | "delete" | "move") => "edit_file",
            Some("execute") => "bash",
            Some("fetch") => "fetch_page",
            Some("read") => "read_file",
            Some("search") => "search_files",
            _ => "backend",
        }
    }

    /// All that it has said about what the call does. A diff says what `content` does, without the whole file.
    fn arguments(&self) -> Value {
        let has_diff = self.fields.get("rawInput").is_some_and(|input| input.get("diff").is_some());
        let mut said = self.fields.clone();
        said.retain(|name, value| {
            name != "kind"
                && !(name == "content" && has_diff)
                && ![json!({}), json!([])].contains(value)
        });
        said.into()
    }

    /// Keeps earlier fields, so that a permission request cannot hide one by leaving it out.
    fn merge(&mut self, update: &Value) {
        for name in FIELDS {
            match (name, self.fields.get_mut(name), update.get(name).cloned()) {
                (_, _, None | Some(Value::Null)) => {}
                ("kind", Some(_), Some(kind)) if kind == "other" => {}
                (_, Some(Value::Object(known)), Some(Value::Object(more))) => known.extend(more),
                (_, _, Some(value)) => drop(self.fields.insert(name.into(), value)),
            }
        }
    }
}

impl<'a> ToolCalls<'a> {
    pub(crate) fn new(tools: &'a OutsideTools<'a>, caller: &'a Caller) -> Self {
        Self { tools, caller, open: HashMap::new(), has_any: false }
    }

    fn merged(&mut self, update: &Value) -> Result<&mut ToolCall, String> {
        self.has_any = true;
        if self.open.len() > MAX_OPEN {
            return Err(format!("it has more than {MAX_OPEN} tool calls open"));
        }
        let call = self.open.entry(update.text("/toolCallId").into()).or_default();
        call.merge(update);
        Ok(call)
    }

    pub(crate) async fn update(&mut self, update: &Value) -> Result<(), String> {
        let Self { tools, caller, .. } = *self;
        let status = update.text("/status");
        let call = self.merged(update)?;
        if call.audited.is_none() && !["", "pending"].contains(&status) {
            call.audited = Some(tools.begin(call.tool(), &call.arguments(), caller).await?);
        }
        let outcome = match status {
            "completed" => "done",
            "failed" => "failed",
            _ => return Ok(()),
        };
        if let Some(call) = self.open.remove(update.text("/toolCallId")) {
            self.end(call, outcome).await;
        }
        Ok(())
    }

    /// Answers `session/request_permission`. A yes is for this one call, whatever else is offered.
    pub(crate) async fn decide(&mut self, request: &Value) -> Result<Value, String> {
        let Self { tools, caller, .. } = *self;
        let call = self.merged(request.at("/toolCall"))?;
        let tool = call.tool();
        let arguments = call.arguments();
        if call.audited.is_none() {
            call.audited = Some(tools.begin(tool, &arguments, caller).await?);
        }
        let permitted = tools.permit(tool, &arguments, caller).await;
        call.is_denied = permitted.is_err();
        if let Err(why) = &permitted {
            caller.notice(format!("{tool} did not run: {why}")).await;
        }
        let kind = if permitted.is_ok() { "allow_once" } else { "reject_once" };
        let mut options = request.items("/options").iter();
        let chosen = options.find(|it| it.text("/kind") == kind);
        let outcome = match chosen.filter(|_| !caller.cancel.is_cancelled()) {
            Some(option) => json!({ "outcome": "selected", "optionId": option.get("optionId") }),
            None => json!({ "outcome": "cancelled" }),
        };
        Ok(json!({ "outcome": outcome }))
    }

    /// Marks as failed the calls whose end it never reported.
    pub(crate) async fn end_all(&mut self) {
        for call in std::mem::take(&mut self.open).into_values() {
            self.end(call, "failed").await;
        }
    }

    async fn end(&self, call: ToolCall, outcome: &'static str) {
        if outcome == "done" && call.tool() == "fetch_page" {
            self.tools.has_read("a page that a coding agent fetched");
        }
        if let Some(audited) = call.audited {
            self.tools.end(audited, if call.is_denied { "denied" } else { outcome }).await;
        }
    }
}
