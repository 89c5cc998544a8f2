//! How many requests the gateway has answered, and how fast.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::face::Face;

pub(crate) type Labels = Vec<(&'static str, String)>;

/// What the gateway counts. The rest is read from the host at each scrape.
pub(crate) struct RequestMetrics {
    requests: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
}

impl Default for RequestMetrics {
    fn default() -> Self {
        let seconds = Family::<_, _>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.001, 4.0, 9))
        });
        Self { requests: Family::default(), seconds }
    }
}

impl RequestMetrics {
    pub(crate) fn record(&self, face: Face, status: StatusCode, time_to_head: Duration) {
        let face = ("face", format!("{face:?}").to_lowercase());
        self.seconds.get_or_create(&vec![face.clone()]).observe(time_to_head.as_secs_f64());
        self.requests.get_or_create(&vec![face, ("status", status.as_str().into())]).inc();
    }

    pub(crate) fn add_to(&self, registry: &mut Registry) {
        registry.register("http_requests", "Requests that were answered", self.requests.clone());
        registry.register("http_head_seconds", "Time to the head of a reply", self.seconds.clone());
    }
}
