//! What can be done in one tab.

use std::{fmt::Write, time::Duration};

use anyhow::{Result, bail};
use hansa_agent::one_line;
use hansa_models::Json;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::chromium::Chromium;

const SCRIPT: &str = include_str!("page.js");
/// A long page is read in parts of this size.
const PART_CHARS: usize = 8000;
const PART_CONTROLS: usize = 80;
/// A page's scripts get this long to react.
const SETTLE_POLL: Duration = Duration::from_millis(300);
/// After this, a page is read as far as it has loaded.
const LOAD_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Tab {
    target: String,
    session: String,
}

/// One part of a page.
#[derive(Deserialize)]
pub(super) struct PagePart {
    pub(super) url: String,
    title: String,
    text: String,
    controls: Vec<(usize, String)>,
    parts: usize,
}

impl PagePart {
    pub(super) fn written(&self) -> String {
        let Self { url, title, text, controls, parts } = self;
        let mut all = format!("{}\n{url:.2000}\n\n{text}\n", one_line(title, 200));
        for (number, control) in controls {
            _ = write!(all, "\n[{number}] {}", one_line(control, 300));
        }
        if *parts > 1 { format!("{all}\n[the page has {parts} parts]") } else { all }
    }
}

impl Tab {
    pub(super) async fn new(chromium: &mut Chromium) -> Result<Self> {
        let made =
            chromium.call(None, "Target.createTarget", json!({ "url": "about:blank" })).await?;
        let target = made.text("/targetId").to_owned();
        let attached = chromium
            .call(None, "Target.attachToTarget", json!({ "targetId": target, "flatten": true }))
            .await?;
        let tab = Self { target, session: attached.text("/sessionId").into() };
        tab.call(chromium, "Page.enable", json!({})).await.map(|_| tab)
    }

    pub(super) async fn close(self, chromium: &mut Chromium) {
        _ = chromium.call(None, "Target.closeTarget", json!({ "targetId": self.target })).await;
    }

    async fn call(&self, chromium: &mut Chromium, method: &str, params: Value) -> Result<Value> {
        chromium.call(Some(&self.session), method, params).await
    }

    async fn evaluate(&self, chromium: &mut Chromium, code: &str) -> Result<Value> {
        let world = json!({ "frameId": self.target, "worldName": "hansa" });
        let world = self.call(chromium, "Page.createIsolatedWorld", world).await?;
        let params = json!({
            "expression": format!("{SCRIPT}\n{code}"),
            "contextId": world.at("/executionContextId"),
            "returnByValue": true,
            "userGesture": true,
        });
        let outcome = self.call(chromium, "Runtime.evaluate", params).await?;
        match outcome.pointer("/exceptionDetails/exception") {
            Some(thrown) => bail!("{}{:.200}", thrown.text("/value"), thrown.text("/description")),
            None => Ok(outcome.at("/result/value").clone()),
        }
    }

    /// Calls a method of `page.js`.
    async fn run(&self, chromium: &mut Chromium, method: &str, arguments: Value) -> Result<Value> {
        self.evaluate(chromium, &format!("hansa.{method}(...{arguments})")).await
    }

    async fn settle(&self, chromium: &mut Chromium) {
        let deadline = Instant::now() + LOAD_PATIENCE;
        while Instant::now() < deadline {
            sleep(SETTLE_POLL).await;
            // It fails while one document gives way to the next.
            if self
                .evaluate(chromium, "document.readyState")
                .await
                .is_ok_and(|state| state == "complete")
            {
                return;
            }
        }
    }

    pub(super) async fn open(&self, chromium: &mut Chromium, url: &Url) -> Result<()> {
        let opened = self.call(chromium, "Page.navigate", json!({ "url": url.as_str() })).await?;
        match opened.text("/errorText") {
            "" => self.settle(chromium).await,
            "net::ERR_ABORTED" => bail!("that is a download, and not a page"),
            why if why.contains("SOCKS") => {
                bail!(failure(chromium.proxy.take_refusal().as_deref().unwrap_or(why)))
            }
            why => bail!(failure(why)),
        }
        Ok(())
    }

    /// `part` counts from 0.
    pub(super) async fn read(&self, chromium: &mut Chromium, part: u16) -> Result<PagePart> {
        let reading = PagePart::deserialize(
            self.run(chromium, "read", json!([part, PART_CHARS, PART_CONTROLS])).await?,
        )?;
        if reading.url.starts_with("chrome-error:") {
            bail!(failure(
                chromium.proxy.take_refusal().as_deref().unwrap_or("its server sent none")
            ));
        }
        Ok(reading)
    }

    pub(super) async fn click(
        &self,
        chromium: &mut Chromium,
        control: u32,
        origin: &str,
    ) -> Result<()> {
        self.run(chromium, "click", json!([control, origin])).await?;
        self.settle(chromium).await;
        Ok(())
    }

    pub(super) async fn fill(
        &self,
        chromium: &mut Chromium,
        control: u32,
        origin: &str,
        text: &str,
        enter: bool,
    ) -> Result<()> {
        if self.run(chromium, "focus", json!([control, origin, text])).await? == true {
            self.call(chromium, "Input.insertText", json!({ "text": text })).await?;
        }
        for kind in ["keyDown", "keyUp"].into_iter().filter(|_| enter) {
            let key = json!({ "type": kind, "key": "Enter", "code": "Enter", "text": "\r", "windowsVirtualKeyCode": 13 });
            self.call(chromium, "Input.dispatchKeyEvent", key).await?;
        }
        self.settle(chromium).await;
        Ok(())
    }

    /// A JPEG, in base64.
    pub(super) async fn picture(&self, chromium: &mut Chromium) -> Result<String> {
        self.call(chromium, "Page.bringToFront", json!({})).await?;
        let picture = self
            .call(chromium, "Page.captureScreenshot", json!({ "format": "jpeg", "quality": 70 }))
            .await?;
        Ok(picture.text("/data").into())
    }
}

fn failure(why: &str) -> String {
    format!("the page cannot be loaded: {why}")
}
