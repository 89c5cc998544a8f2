//! What a tool is.

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use hansa_models::{Caller, Content, Part};
use hansa_protocol::Trust;
use reqwest::Url;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{schema, text::is_named};

/// How a tool runs beside others, and how it is stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concurrency {
    /// It changes nothing, so it runs beside its like.
    Reads,
    /// It runs alone, in the order asked.
    Changes,
    /// The same, but it is cancelled and then awaited, so that it can say how far it came.
    Runs,
    /// It runs beside its like, for as long as the turn may last. It is cancelled and then
    /// awaited, never dropped, so that it can call off what it ordered.
    Delegates,
}

/// How a call could carry data out, or do lasting harm.
#[derive(Clone, Debug, PartialEq)]
pub enum Risk {
    /// It cannot.
    None,
    /// It asks for this address.
    Fetch(Url),
    /// It opens this address, and goes wherever that leads. So a listed site does not cover it.
    Visit(Url),
    /// It acts on the page at this address.
    Page(Url),
    /// It runs this.
    Command(String),
    /// It sends text to the member with this name.
    Peer(String),
    /// In some other way.
    Other,
}

impl Risk {
    pub(crate) fn site(&self) -> Option<&str> {
        if let Self::Fetch(url) | Self::Page(url) = self { url.host_str() } else { None }
    }
}

/// A result or an error, either of which goes to the model. A tool returns text, or a list of parts.
pub(crate) type Output<T = String> = Result<T, String>;

type Running = BoxFuture<'static, Output<Vec<Part>>>;

type Waits = dyn Fn(&Value) -> BoxFuture<'static, bool> + Send + Sync;

type Source = dyn Fn(&Value, &str) -> Option<String> + Send + Sync;

/// Something that a model can call.
pub struct Tool {
    pub(crate) name: String,
    /// Other names that the owner's rules may know it by.
    pub(crate) aliases: Vec<String>,
    description: String,
    schema: Value,
    pub(crate) needs: Trust,
    pub(crate) concurrency: Concurrency,
    /// From a call's arguments.
    pub(crate) risk: Box<dyn Fn(&Value) -> Risk + Send + Sync>,
    /// From a call's arguments and the text of its result.
    pub(crate) source: Box<Source>,
    /// Whether the addresses in its results come from outside, and not from the model.
    pub(crate) gives_links: bool,
    /// From a call's arguments: whether it needs approval, whatever the owner's rules say.
    pub(crate) waits: Box<Waits>,
    run: Box<dyn Fn(Value, Caller) -> Running + Send + Sync>,
}

impl Tool {
    /// A tool that [`Concurrency::Changes`] things, needs [`Trust::Full`] and has a [`Risk::Other`], until it is said otherwise.
    /// `A` gives both the schema and the check of its arguments; the doc comment of each field is
    /// what the model is told of it.
    pub fn new<
        A: DeserializeOwned + JsonSchema,
        T: Into<Content>,
        F: Future<Output = Output<T>> + Send + 'static,
    >(
        name: &str,
        description: &str,
        run: impl Fn(A, Caller) -> F + Send + Sync + 'static,
    ) -> Self {
        Self::with_schema(name, description, schema::of::<A>(), run)
    }

    /// For a tool whose schema is another program's.
    pub(crate) fn with_schema<
        A: DeserializeOwned,
        T: Into<Content>,
        F: Future<Output = Output<T>> + Send + 'static,
    >(
        name: &str,
        description: &str,
        schema: Value,
        run: impl Fn(A, Caller) -> F + Send + Sync + 'static,
    ) -> Self {
        let run = move |arguments, caller| match serde_json::from_value(arguments) {
            Ok(arguments) => {
                run(arguments, caller).map_ok(|result| result.into().into_parts()).boxed()
            }
            Err(error) => {
                std::future::ready(Err(format!("its arguments are wrong: {error}"))).boxed()
            }
        };
        Self {
            name: name.into(),
            aliases: Vec::new(),
            description: description.into(),
            schema,
            needs: Trust::Full,
            concurrency: Concurrency::Changes,
            risk: Box::new(|_| Risk::Other),
            source: Box::new(|_, _| None),
            gives_links: false,
            waits: Box::new(|_| std::future::ready(false).boxed()),
            run: Box::new(run),
        }
    }

    /// Stands for another program's tool when the owner's rules are applied.
    pub(crate) fn outside(name: &str) -> Self {
        let run = |_: Value, _| {
            std::future::ready(Output::<String>::Err("another program runs it".into()))
        };
        Self::with_schema(name, "", Value::Null, run)
    }

    /// Sets the least trust that may use it, and its concurrency.
    pub fn with(self, needs: Trust, concurrency: Concurrency) -> Self {
        Self { needs, concurrency, ..self }
    }

    /// Says how a call with certain arguments could carry data out or do lasting harm.
    pub fn risking(self, risk: impl Fn(&Value) -> Risk + Send + Sync + 'static) -> Self {
        Self { risk: Box::new(risk), ..self }
    }

    /// Says that no call can.
    pub fn harmless(self) -> Self {
        self.risking(|_| Risk::None)
    }

    /// Says where a result is from, if that is outside. `source` gets the arguments and its text.
    pub fn reading(
        self,
        source: impl Fn(&Value, &str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { source: Box::new(source), ..self }
    }

    /// Lets a task follow the addresses in its results.
    pub(crate) fn giving_links(self) -> Self {
        Self { gives_links: true, ..self }
    }

    /// Says which calls need approval, whatever the owner's rules say. It is asked once for each call.
    pub fn waiting_if<F: Future<Output = bool> + Send + 'static>(
        self,
        waits: impl Fn(&Value) -> F + Send + Sync + 'static,
    ) -> Self {
        Self { waits: Box::new(move |arguments| waits(arguments).boxed()), ..self }
    }

    /// Says that every call does.
    pub fn always_waiting(self) -> Self {
        self.waiting_if(|_| std::future::ready(true))
    }

    /// Makes the owner's rules for the tool `name` hold for this one too.
    pub fn also_named(mut self, name: &str) -> Self {
        self.aliases.push(name.into());
        self
    }

    /// Whether one of the `patterns` of the owner's rules names it.
    pub(crate) fn is_in(&self, patterns: &[String]) -> bool {
        let mut names = self.aliases.iter().chain([&self.name]);
        names.any(|name| patterns.iter().any(|pattern| is_named(name, pattern)))
    }

    pub(crate) fn definition(&self) -> Value {
        let Self { name, description, schema, .. } = self;
        let function = json!({ "name": name, "description": description, "parameters": schema });
        json!({ "type": "function", "function": function })
    }

    pub(crate) fn run(&self, arguments: Value, caller: Caller) -> Running {
        (self.run)(arguments, caller)
    }
}
