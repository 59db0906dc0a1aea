//! An instant query, over Prometheus' HTTP API.

use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::endpoint::Endpoint;
use crate::{
    api::{Labels, Resource, decode},
    plan::providers::Series,
};

const NOT_UNDERSTOOD: &str = "its answer is not that of Prometheus' query API";
/// Some versions put their remarks on style among the warnings.
const REMARK: &str = "PromQL info";
const LONGEST_QUOTE: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    status: String,
    data: Option<Data>,
    error: String,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Box<RawValue>,
}

#[derive(Deserialize)]
struct Element {
    #[serde(default)]
    metric: Labels,
    /// A native histogram has none.
    value: Option<Point>,
}

/// A time, and a number as text.
type Point = (IgnoredAny, String);

pub async fn query(endpoint: &Endpoint, query: &str) -> Result<Vec<Series>> {
    let form = format!("query={}", Resource::escape(query));
    let (status, body) = endpoint.post_form("/api/v1/query", form).await?;
    let reply = decode::<Reply>(&body[..]).unwrap_or_default();
    // Any other error is about the server, and may tell where that is.
    let is_about_the_query =
        [StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY].contains(&status);
    if is_about_the_query && reply.status == "error" {
        bail!("it refused the query: {}", quote(&reply.error));
    }
    ensure!(status.is_success(), "it answered HTTP {status}");
    ensure!(reply.status == "success", NOT_UNDERSTOOD);
    // That is how a store that is down shows, and the series that are missing may be the bad ones.
    let mut warnings = reply.warnings.iter().flatten();
    if let Some(warning) = warnings.find(|warning| !warning.starts_with(REMARK)) {
        bail!("its answer may be partial: {}", quote(warning));
    }
    reply.data.context(NOT_UNDERSTOOD)?.series()
}

fn quote(text: &str) -> String {
    text.chars().take(LONGEST_QUOTE).collect()
}

impl Data {
    fn series(&self) -> Result<Vec<Series>> {
        let result = self.result.get();
        let elements = match self.result_type.as_str() {
            "vector" => decode::<Vec<Element>>(result).ok(),
            "scalar" => decode::<Point>(result).ok().map(|point| {
                vec![Element {
                    metric: Labels::new(),
                    value: Some(point),
                }]
            }),
            "matrix" | "string" => bail!(
                "the query gives a {}, and must give a number or an instant vector",
                self.result_type
            ),
            _ => None,
        };
        let elements = elements.context(NOT_UNDERSTOOD)?;
        elements.into_iter().map(Element::series).collect()
    }
}

impl Element {
    fn series(mut self) -> Result<Series> {
        let (_, number) = self
            .value
            .context("the query gives a histogram, and must give numbers")?;
        self.metric.remove("__name__");
        Ok(Series {
            labels: self.metric,
            value: number.parse().ok().context(NOT_UNDERSTOOD)?,
        })
    }
}
